"""Chains as the host sees them: it calls the loop in chunks."""

import time
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import jax
import numpy as np

from ergodica.backend.processes import peers
from ergodica.chains.apart import run_apart
from ergodica.chains.loop import NEVER, Walkers, start_walkers
from ergodica.chains.pool import Pool
from ergodica.chains.relay import MOST_LEGS, Chunk, Relay, forgets_quickly, handovers
from ergodica.chains.setup import Setup
from ergodica.posterior.autodiff import Posterior
from ergodica.target.team import team

CHUNK_SECONDS = 0.25  # how often the progress bar moves, and an interrupt is noticed
CHUNK_DRAWS = 256
RECORD_BYTES = 2**19  # every chunk fills all its room for draws, however few fall in it
BRIEF_ROWS, BRIEF_PARAMETERS = 4096, 512  # of a step, past which slower compiling pays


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
        self._steps_per_call = 8
        self._pool = Pool(posterior, setup, seed, self.count)
        self._pool.lay_out(steps)
        self.walkers = self._started(setup.position(theta))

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
        while len(draws_at) and not self.failure:
            for chunk in self._through_a_pool(draws_at, period):
                self.walkers, self.steps = chunk.walkers, chunk.steps
                yield Draws(*jax.tree.map(lambda x: x.swapaxes(0, 1).copy(), chunk[2:]))
                if self.failure:
                    return
            draws_at = draws_at[draws_at > self.steps]

    def _through_a_pool(self, draws_at: np.ndarray, period: int) -> Iterator[Chunk]:
        pool, first, members = self._pool, self.steps, team(MOST_LEGS)
        pool.lay_out(first)
        last = min(int(draws_at[-1]), (first // pool.steps + 1) * pool.steps)
        advance = partial(self._advance, period=period)
        if not (members.is_of_cores and peers().count == 1 and self._suits_a_relay):
            return advance(self.walkers, first, last, draws_at)
        bounds = [first, *handovers(first, last, pool.steps, len(members)), last]
        temperature = float(np.asarray(self.setup.sampler.temperature))
        prepare = partial(pool.prepare, last) if draws_at[-1] > last else lambda share: None
        relay = Relay(members, advance, prepare, self._at_anchor, temperature)
        return relay.run(self.walkers, bounds, draws_at)

    @cached_property
    def _suits_a_relay(self) -> bool:
        return self._pool.shares_batches and forgets_quickly(self.setup, self.walkers)

    @cached_property
    def _at_anchor(self) -> Walkers:
        return self._started(np.zeros((self.count, self.posterior.dimension)))

    def _started(self, position: np.ndarray) -> Walkers:
        posterior = self.posterior
        arguments = (self._pool.oracle, self._seeds, position.astype(posterior.dtype))
        return start_walkers(posterior.target, self.setup.sampler, *arguments, brief=True)

    def _advance(
        self, walkers: Walkers, first: int, last: int, draws_at: np.ndarray, period: int
    ) -> Iterator[Chunk]:
        room = RECORD_BYTES // (4 * self.count * self.posterior.dimension)
        # A network's draws are far apart, and large.
        capacity = 1 if self.setup.network else min(max(room, 1), CHUNK_DRAWS)
        while first < last:
            due = draws_at[np.searchsorted(draws_at, first, "right") :][:capacity]
            end = min(last, due[-1], (first // period + 1) * period, first + self._steps_per_call)
            yield (chunk := self._chunk(walkers, first, int(end), due[due <= end], capacity))
            walkers, first = chunk.walkers, chunk.steps

    def _chunk(
        self, walkers: Walkers, first: int, last: int, due: np.ndarray, capacity: int
    ) -> Chunk:
        marks = np.full(capacity, NEVER, np.int32)
        marks[: len(due)] = due
        began, setup = time.perf_counter(), self.setup
        rows = (setup.batches or self.posterior.table).size
        fixed = (self.posterior.target, setup.sampler, self._pool.oracle, self._pool.picks)
        brief = rows <= BRIEF_ROWS and self.posterior.dimension <= BRIEF_PARAMETERS
        run = partial(run_apart, brief=brief, barriers=self.posterior.barriers)
        walkers, records = run(*fixed, self._seeds, walkers, np.int32(first), marks, np.int32(last))
        theta, stats = jax.tree.map(lambda x: x[: len(due)], records)
        pace = min(peers().gathered("pace", (last - first) / (time.perf_counter() - began)))
        fewest = 8 if setup.network else 1  # a call copies every weight several times
        self._steps_per_call = int(np.clip(pace * CHUNK_SECONDS, fewest, 8 * self._steps_per_call))
        passes = (last - first) * self.count * self._pool.passes_per_step
        passes += int(np.sum(stats.get("passes", 0)))
        self.posterior.passes += passes
        return Chunk(walkers, last, theta, stats)
