"""A run is a sequence of stages: pilots that measure, and a last one whose draws are kept.

A strategy decides each stage from the request, the seed and the stage before, and from nothing
else, so that a run can be resumed from any stage.
"""

import logging
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from ergodica.chains.chains import Chains
from ergodica.chains.setup import Draws, Setup
from ergodica.diagnostics.verdict import Finding, Sample, Verdict
from ergodica.errors import SettingError
from ergodica.posterior.protocol import Posterior
from ergodica.samplers.base import Sampler
from ergodica.samplers.schedules import Cyclical
from ergodica.warmup.newton import Mode

State = TypeVar("State")
Stored: TypeAlias = dict[str, Any]
"""Arrays by name, or further such dicts."""

PILOT_DRAWS = 256


@dataclass(frozen=True)
class Request:
    """What the user asked for.

    Attributes:
        mode: the mode that the start leads to, if it has been found already.
        report: called with each phase's name, and the share of it that is done if that is known.
        announce: called with each change of plan, its reason and its cost, before the work.
        starts: theta for each chain, if `init` differs by chain. The first is the run's start.
    """

    posterior: Posterior
    sampler: Sampler | None = None
    chains: int = 4
    draws: int = 1000
    warmup: int | None = None
    thin: int | None = None
    seed: int = 0
    keep_draws: bool = True
    report: Callable[[str, float | None], None] = lambda phase, share: None
    mode: Mode | None = None
    announce: Callable[[str], None] = logging.getLogger("ergodica").info
    starts: np.ndarray | None = None

    def __post_init__(self) -> None:
        rows, sampler = self.posterior.table.size, self.sampler
        if sampler and sampler.exact and not sampler.batches_per_step and self.is_noisy:
            raise SettingError(f"eg.{sampler.name} is exact, so it refuses a gradient_noise.")
        if sampler and (sampler.batch_size or 0) > rows:
            raise SettingError(
                f"batch_size is {sampler.batch_size}, but the data has {rows} rows."
                if self.posterior.target.log_likelihood
                else "An eg.Density has no rows, so batch_size does not apply."
            )

    @property
    def tunes(self) -> bool:
        return self.sampler is None or self.sampler.step_size is None

    @property
    def temperature(self) -> float:
        return 1.0 if self.sampler is None else float(np.asarray(self.sampler.temperature))

    @property
    def is_noisy(self) -> bool:
        return self.posterior.target.gradient_noise is not None

    def chain_starts(self, start: np.ndarray) -> np.ndarray:
        """Theta for each chain: its own if it was given one, and otherwise `start`."""
        return np.tile(start, (self.chains, 1)) if self.starts is None else self.starts

    def pilot_steps(self, first: int, length: int) -> int:
        """The steps of a pilot that begins at step `first`: `length`, or all that is left of a
        given `warmup` if that is less than three times as much."""
        if self.warmup is None:
            return length
        left = max(0, self.warmup - first)
        return length if 0 < 3 * length <= left else left

    def rng(self, step: int, use: int = 0) -> np.random.Generator:
        """A generator that depends only on the seed, the step and a number for its `use`."""
        return np.random.default_rng([self.seed, 2, step, use])


@dataclass(frozen=True, kw_only=True)
class Stage(Generic[State]):
    """Walkers under one setup, with a draw every `thin` steps after step `first`.

    Attributes:
        state: what the strategy has learnt, which only it reads.
        pilot_steps: how long the stage lasts if it is a pilot, and 0 if its draws are kept.
        pilots: how many pilots came before it.
        caution: how often steps have been made smaller after a failure.
        repairs: what was changed after each earlier attempt, and why.
    """

    setup: Setup
    state: State
    first: int = 0
    thin: int = 1
    pilot_steps: int = 0
    pilot_draws: int = PILOT_DRAWS
    pilots: int = 0
    caution: int = 0
    repairs: tuple[str, ...] = ()

    def draws_at(self, draws: int) -> np.ndarray:
        """The step counts at which a walker is recorded, if `draws` of each are to be kept."""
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


class Plan(NamedTuple):
    """The next stage, and where its walkers start."""

    stage: Stage
    theta: np.ndarray | None
    """Where new walkers start, or None for the old ones to go on."""


class Unaffordable(NamedTuple):
    """In place of a repair that would pass a bound on work: a note for the verdict."""

    note: str


class Strategy(Protocol[State]):
    """A way to warm up, judge and repair a run. By default it has no pilots and no repairs."""

    request: Request

    @abstractmethod
    def first(self, start: np.ndarray) -> Plan:
        """The first stage of a run that begins at `start`."""

    def after_pilot(self, stage: Stage[State], chains: Chains, draws: Draws) -> Plan:
        """The stage that follows a pilot, given its walkers and their draws."""
        raise TypeError(f"{type(self).__name__} plans no pilots.")

    def repair(
        self, stage: Stage[State], chains: Chains, draws: Draws, verdict: Verdict
    ) -> Plan | Unaffordable | None:
        """Plan and announce the next attempt. Returns None if the run is good, or beyond help."""
        return None

    @abstractmethod
    def judge(self, stage: Stage[State], sample: Sample, known: Sequence[Finding]) -> Verdict:
        """The verdict on the kept draws, and on the faults that are `known` from the run."""

    def metric(self, stage: Stage[State]) -> str:
        """The stage's metric, as `fit.settings` names it."""
        return "given" if stage.setup.sampler.has_metric else "identity"

    @abstractmethod
    def untuned(self, name: str) -> Setup:
        """The sampler of this name, before any tuning, with its driver."""

    def stored(self, state: State) -> Stored:
        """The strategy's state as arrays, for a checkpoint."""
        return {}

    @abstractmethod
    def restored(self, stored: Stored) -> State:
        """The inverse of `stored`."""
