"""Chains as the host sees them: it lays out batches ahead, and calls the loop in chunks."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import jax
import numpy as np

from ergodica.chains.apart import run_apart
from ergodica.chains.loop import NEVER, Walkers, run_walkers, start_walkers
from ergodica.gradients.batches import Batches, Epochs, Selection, Weighted
from ergodica.gradients.frame import Frame
from ergodica.gradients.oracle import Anchor, Oracle
from ergodica.gradients.posterior import Posterior
from ergodica.samplers.base import Sampler
from ergodica.target.space import PyTree

CHUNK_SECONDS = 0.25  # how often the progress bar moves, and an interrupt is noticed
CHUNK_DRAWS = 256
CHUNK_BYTES = 2**25
RECORD_BYTES = 2**19  # every chunk fills all its room for draws, however few fall in it
BRIEF_STEP = 512  # rows and parameters up to which a whole run takes less time than compiling it
POOL_BATCHES, POOL_STEPS = 32, 1024


@dataclass(frozen=True)
class Setup:
    """A sampler with a step size, its coordinates, and where its gradients come from."""

    sampler: Sampler
    frame: Frame | None = None
    anchor: Anchor | None = None
    batches: Batches | None = None
    rough: bool = False
    """Whether its gradients are known to be too noisy for anything but finding the way."""
    network: bool = False
    """Whether theta is a neural network's weights."""

    def theta(self, position: np.ndarray) -> np.ndarray:
        return position if self.frame is None else self.frame.theta(position)

    def position(self, theta: np.ndarray) -> np.ndarray:
        return theta if self.frame is None else self.frame.whiten(theta)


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
        self._pool_number, self._steps_per_call, self._has_run = -1, 8, False
        self._lay_out_pool()
        position = setup.position(theta).astype(posterior.dtype)
        self.walkers: Walkers = start_walkers(
            posterior.target, setup.sampler, self._oracle, self._seeds, position, brief=True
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
            self._lay_out_pool()
            ends = [(self.steps // length + 1) * length for length in (self._pool_steps, period)]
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
            *(self.posterior.target, setup.sampler, self._oracle, self._picks, self._seeds),
            *(self.walkers, np.int32(self.steps), marks, np.int32(last)),
        )
        theta, stats = jax.tree.map(
            lambda x: np.asarray(x)[: len(due)].swapaxes(0, 1).copy(), records
        )
        pace = (last - self.steps) / (time.perf_counter() - began)
        fewest = 8 if setup.network else 1  # a call copies every weight several times
        self._steps_per_call = int(np.clip(pace * CHUNK_SECONDS, fewest, 8 * self._steps_per_call))
        self.posterior.passes += (last - self.steps) * self.count * self._passes_per_step
        self.posterior.passes += int(np.sum(stats.get("passes", 0)))
        self.walkers, self.steps, self._has_run = walkers, last, True
        return Draws(theta, stats)

    @property
    def _passes_per_step(self) -> float:
        """Row evaluations ÷ N in one chain's batches, the anchor's share included."""
        sampler, batches = self.setup.sampler, self.setup.batches
        if batches is None:
            return sampler.batches_per_step
        in_the_loop = 2 if self.setup.anchor and not self._shares_batches else 1
        return in_the_loop * sampler.batches_per_step * batches.size / self.posterior.table.size

    @property
    def _shares_batches(self) -> bool:
        """Whether chains draw together on a small pool, instead of each on fresh batches.

        Under a control variate a batch's error is in proportion to the chain's own distance from
        the anchor, so sharing does not correlate chains. And a pool is a stratified sample so
        fine that reusing it adds under a tenth of a batch's own noise.
        """
        return isinstance(self.setup.batches, Weighted) and self.setup.anchor is not None

    @property
    def _gathers_in_the_loop(self) -> bool:
        """A network uses each batch once, so a pool would only be a second copy of it."""
        return self.setup.network and self.posterior.table.fits_twice

    @property
    def _pool_steps(self) -> int:
        batches = self.setup.batches
        if batches is None:
            return NEVER
        if self._shares_batches:
            return POOL_STEPS // min(self.setup.sampler.batches_per_step, POOL_STEPS)
        if isinstance(batches, Epochs) and self._gathers_in_the_loop:
            return POOL_STEPS
        rows = self.count * self.setup.sampler.batches_per_step * batches.size
        return int(np.clip(CHUNK_BYTES // (rows * self.posterior.table.row_bytes), 1, CHUNK_DRAWS))

    def _lay_out_pool(self) -> None:
        """Gather the batches for the coming steps, so that the loop reads contiguous slices."""
        if self._pool_number == self.steps // self._pool_steps:
            return
        self._pool_number = self.steps // self._pool_steps
        table, oracle = self.posterior.table, self._without_batches
        selection, picks, offsets = self._draw_pool(
            np.random.default_rng([self.seed, 1, self._pool_number])
        )
        if selection is None or self.setup.sampler.exact or self._gathers_in_the_loop:
            oracle = replace(oracle, table=table.whole())
        if selection is not None and self._gathers_in_the_loop:
            oracle = replace(oracle, order=selection.rows.astype(np.int32))
        elif selection is not None:
            oracle = replace(oracle, pool=table.take(*selection), offsets=self._narrow(offsets))
        self._oracle, self._picks = jax.device_put((oracle, picks.astype(np.int32)))

    @cached_property
    def _without_batches(self) -> Oracle:
        frame, posterior = self.setup.frame, self.posterior
        affine = (np.zeros(()), None) if frame is None else (frame.origin, frame.factor)
        origin, factor, anchor = jax.device_put(self._narrow((*affine, self.setup.anchor)))
        parts = (posterior.target, posterior.table.size, origin, factor, None, None, anchor)
        return Oracle(*parts, layered=self.setup.network)

    def _narrow(self, arrays: PyTree) -> PyTree:
        return jax.tree.map(lambda x: x.astype(self.posterior.dtype), arrays)

    def _draw_pool(
        self, rng: np.random.Generator
    ) -> tuple[Selection | None, np.ndarray, np.ndarray | None]:
        """Batches, which of them each step uses, and if they recur their control variates."""
        posterior, batches, anchor = self.posterior, self.setup.batches, self.setup.anchor
        steps, each = self._pool_steps, self.setup.sampler.batches_per_step
        if batches is None:
            return None, np.zeros((1, each)), None
        if anchor is None or not self._shares_batches:
            picks = np.arange(steps * self.count * each).reshape(steps, self.count, each)
            if isinstance(batches, Epochs):
                first = self._pool_number * steps
                return batches.sweep(self.seed, self.count, first, steps), picks, None
            return batches.draw(rng, picks.size), picks, None
        selection = batches.draw(rng, POOL_BATCHES)
        subsets = map(posterior.select, *selection)
        at_anchor = np.array([posterior.evaluate(np.asarray(anchor.theta), s)[1] for s in subsets])
        picks = rng.integers(POOL_BATCHES, size=(steps, each))
        return selection, picks, np.asarray(anchor.gradient) - at_anchor
