"""The walkers' present state, which a driver advances in chunks of a fraction of a second."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ergodica.chains.setup import NEVER, Draws, Setup
from ergodica.posterior.protocol import Posterior

CHUNK_SECONDS = 0.25  # how often the progress bar moves, and the draws so far are recorded


class Failure(NamedTuple):
    walker: int
    step: int
    coordinate: int


class Chains:
    """Walkers of one setup, which start at the rows of `theta` with `steps` steps behind them.

    The `sampler`'s step size may be changed between runs.
    """

    def __init__(
        self, posterior: Posterior, setup: Setup, seed: int, theta: np.ndarray, steps: int = 0
    ) -> None:
        self.posterior, self.seed, self.steps = posterior, seed, steps
        self.sampler, self._transform = setup.sampler, setup.transform
        self.count, self._steps_per_chunk = len(theta), 2
        self._driver = setup.driver(posterior, setup, seed, self.count)
        self.walkers = self._driver.start(setup.transform.position(theta), steps)

    @property
    def theta(self) -> np.ndarray:
        """Where each walker is now."""
        return self._transform.theta(self.walkers.state.position)

    @property
    def failure(self) -> Failure | None:
        """Where a position first stopped being finite, if one has."""
        failures = self.walkers.failure
        walker = int(failures[:, 0].argmin())
        return None if failures[walker, 0] == NEVER else Failure(walker, *failures[walker].tolist())

    @property
    def sound_steps(self) -> int:
        """The number of steps before the first failure, or `steps` if there was none."""
        return self.failure.step if self.failure else self.steps

    def run(self, draws_at: np.ndarray, period: int = NEVER) -> Iterator[Draws]:
        """Step up to the last of `draws_at`, yielding after each chunk the draws that fell in it.

        A draw is taken when the number of steps reaches each of `draws_at`. A chunk ends at every
        multiple of `period`, and none follows one in which a walker failed.
        """
        while len(draws_at) and self.steps < draws_at[-1] and not self.failure:
            first, began = self.steps, time.perf_counter()
            last = min(draws_at[-1], (first // period + 1) * period, first + self._steps_per_chunk)
            due = draws_at[slice(*np.searchsorted(draws_at, [first, last], "right"))]
            moved = self._driver.advance(self.sampler, self.walkers, first, int(last), due)
            self.walkers, draws, self.steps = moved
            pace = (self.steps - first) / (time.perf_counter() - began)
            pace = min(self.posterior.backend.processes.gathered("pace", pace))
            self._steps_per_chunk = int(np.clip(pace * CHUNK_SECONDS, 1, 8 * self._steps_per_chunk))
            yield draws
