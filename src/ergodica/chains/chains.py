"""Chains as the host sees them: it calls the loop in chunks."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from ergodica.chains.apart import run_apart
from ergodica.chains.loop import NEVER, Walkers, run_walkers, start_walkers
from ergodica.chains.pool import Pool
from ergodica.chains.setup import Setup
from ergodica.gradients.posterior import Posterior

CHUNK_SECONDS = 0.25  # how often the progress bar moves, and an interrupt is noticed
CHUNK_DRAWS = 256
RECORD_BYTES = 2**19  # every chunk fills all its room for draws, however few fall in it
BRIEF_STEP = 512  # rows and parameters up to which a whole run takes less time than compiling it


class Draws(NamedTuple):
    """Theta and each step's info, with leading axes (chain, draw)."""

    theta: np.ndarray
    stats: dict[str, np.ndarray]

    def at(self, draws: slice) -> "Draws":
        return jax.tree.map(lambda array: array[:, draws], self)


class Failure(NamedTuple):
    chain: int
    step: int
    coordinate: int


class Chains:
    """Chains of one setup, which have taken `steps` steps."""

    def __init__(
        self, posterior: Posterior, setup: Setup, seed: int, theta: np.ndarray, steps: int = 0
    ) -> None:
        self.posterior, self.setup, self.seed, self.steps = posterior, setup, seed, steps
        self.count = len(theta)
        self._seeds = np.random.default_rng([seed, 0]).integers(
            2**32, size=(self.count, 2), dtype=np.uint32
        )
        self._steps_per_call, self._has_run = 8, False
        self._pool = Pool(posterior, setup, seed, self.count)
        self._pool.lay_out(steps)
        position = setup.position(theta).astype(posterior.dtype)
        self.walkers: Walkers = start_walkers(
            posterior.target, setup.sampler, self._pool.oracle, self._seeds, position, brief=True
        )

    @property
    def theta(self) -> np.ndarray:
        """Where each chain is now."""
        return self.setup.theta(np.asarray(self.walkers.state.position))

    @property
    def no_draws(self) -> Draws:
        last = (self.walkers.state.position, self.walkers.info)
        return Draws(*jax.tree.map(lambda array: np.asarray(array)[:, None][:, :0], last))

    @property
    def failure(self) -> Failure | None:
        """Where a position first stopped being finite, if one has."""
        failures = np.asarray(self.walkers.failure)
        chain = int(failures[:, 0].argmin())
        return None if failures[chain, 0] == NEVER else Failure(chain, *failures[chain].tolist())

    @property
    def sound_steps(self) -> int:
        """The steps before any failure. Unlike `steps`, that is not up to where a chunk ended."""
        return self.failure.step if self.failure else self.steps

    def run(self, draws_at: np.ndarray, period: int = NEVER) -> Iterator[Draws]:
        """Step up to the last of `draws_at`, yielding after each chunk the draws that fell in it.

        A draw is taken when the number of steps reaches each of `draws_at`. A chunk ends at every
        multiple of `period`, and none follows one in which a chain failed.
        """
        capacity = int(
            np.clip(RECORD_BYTES // (4 * self.count * self.posterior.dimension), 1, CHUNK_DRAWS)
        )
        capacity = 1 if self.setup.network else capacity  # its draws are far apart, and large
        while len(draws_at) and not self.failure:
            self._pool.lay_out(self.steps)
            ends = [(self.steps // length + 1) * length for length in (self._pool.steps, period)]
            last = min(draws_at[:capacity][-1], *ends, self.steps + self._steps_per_call)
            due = draws_at[:capacity][draws_at[:capacity] <= last]
            yield self._chunk(due, int(last), capacity)
            draws_at = draws_at[len(due) :]

    def _chunk(self, due: np.ndarray, last: int, capacity: int) -> Draws:
        marks = np.pad(due, (0, capacity - len(due)), constant_values=NEVER).astype(np.int32)
        began, setup = time.perf_counter(), self.setup
        rows = (setup.batches or self.posterior.table).size
        brief = max(rows, self.posterior.dimension) <= BRIEF_STEP
        run: Callable[..., tuple] = partial(run_walkers, brief=brief)
        if setup.network and jax.default_backend() == "cpu":
            run = partial(run_apart, threads=self._has_run)
        walkers, records = run(
            *(self.posterior.target, setup.sampler, self._pool.oracle, self._pool.picks),
            *(self._seeds, self.walkers, np.int32(self.steps), marks, np.int32(last)),
        )
        theta, stats = jax.tree.map(
            lambda x: np.asarray(x)[: len(due)].swapaxes(0, 1).copy(), records
        )
        pace = (last - self.steps) / (time.perf_counter() - began)
        fewest = 8 if setup.network else 1  # a call copies every weight several times
        self._steps_per_call = int(np.clip(pace * CHUNK_SECONDS, fewest, 8 * self._steps_per_call))
        self.posterior.passes += (last - self.steps) * self.count * self._pool.passes_per_step
        self.posterior.passes += int(np.sum(stats.get("passes", 0)))
        self.walkers, self.steps, self._has_run = walkers, last, True
        return Draws(theta, stats)
