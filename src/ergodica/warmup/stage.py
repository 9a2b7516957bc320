"""A run is a sequence of stages: pilots that measure, and a last one whose draws are kept."""

from dataclasses import dataclass

import numpy as np

from ergodica.chains.setup import Setup
from ergodica.diagnostics.modes import Modes
from ergodica.geometry.preconditioner import Frame
from ergodica.samplers.schedules import Cyclical

PILOT_DRAWS = 256


@dataclass(frozen=True, kw_only=True)
class Stage:
    """Chains under one setup, with a draw every `thin` steps after step `first`."""

    setup: Setup
    first: int = 0
    thin: int = 1
    pilot_steps: int = 0
    """How long the stage lasts if it is a pilot, and 0 if its draws are kept."""
    pilot_draws: int = PILOT_DRAWS
    pilots: int = 0
    """How many pilots came before it."""
    shape: Frame | None = None
    """The posterior's estimated centre and spread, if the sampler is tuned."""
    modes: Modes | None = None
    caution: int = 0
    """How often steps have been made smaller after a failure."""
    growth: float = 1.0
    """Roughly how much more work repairs have made of an attempt."""
    repairs: tuple[str, ...] = ()
    starts: np.ndarray | None = None
    """Where a network's chains began it, and go back to if one fails."""

    @property
    def whitens(self) -> bool:
        frame, shape = self.setup.frame, self.shape
        return bool(frame and shape and np.array_equal(frame.sds, shape.sds))

    def draws_at(self, draws: int) -> np.ndarray:
        """The step counts at which a chain is recorded, if `draws` are to be kept."""
        if self.pilot_steps:
            thin = -(-self.pilot_steps // self.pilot_draws)
            return self.first + np.arange(self.pilot_steps, 0, -thin)[::-1]
        offsets = self.thin * np.arange(1, draws + 1)
        schedule = getattr(self.setup.sampler.step_size, "func", None)
        if not isinstance(schedule, Cyclical):
            return self.first + offsets
        period, exploring = schedule.period, schedule.exploring_steps
        cycles, within = divmod(self.first, period)
        more, phases = np.divmod(max(0, within - exploring) + offsets - 1, period - exploring)
        return (cycles + more) * period + exploring + phases + 1
