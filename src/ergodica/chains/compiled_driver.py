"""The driver of the compiled loop: for named samplers, for networks, and on accelerators."""

from dataclasses import replace
from functools import partial

import numpy as np

from ergodica.backend.lazy import jax
from ergodica.backend.threads import interruptibly
from ergodica.backend.trees import PyTree
from ergodica.chains.compiled_loop import run_one_walker, run_walkers, start_walkers
from ergodica.chains.compiled_oracle import CompiledOracle
from ergodica.chains.pool import Pool
from ergodica.chains.setup import NEVER, Draws, Setup, Walkers
from ergodica.posterior.protocol import Posterior
from ergodica.samplers.base import Sampler

MOST_DRAWS = 256
RECORD_BYTES = 2**19  # every call fills all its room for draws, however few fall in it


class CompiledDriver:
    """Each device of each process runs one group of the walkers.

    A `layered` model is a network. On a CPU each of its walkers is a group, for a thread to run.
    """

    def __init__(
        self, posterior: Posterior, setup: Setup, seed: int, walkers: int, layered: bool = False
    ) -> None:
        self._posterior, self._sampler, backend = posterior, setup.sampler, posterior.backend
        self._pool, self._stretch = Pool(posterior, setup, seed, walkers), -1
        self._seeds = np.random.default_rng([seed, 0]).integers(
            2**32, size=(walkers, 2), dtype="u4"
        )
        self._own = backend.processes.share_of(walkers)
        if layered and backend.is_cpu:
            self._loop, self._group_size = run_one_walker, 1
        else:
            self._loop = run_walkers
            self._group_size = max(1, -(-len(self._own) // max(1, len(backend.devices))))
        room = RECORD_BYTES // (4 * walkers * posterior.dimension)
        self._capacity = 1 if layered else min(max(room, 1), MOST_DRAWS)
        transform, anchor = jax.device_put(self._rounded((setup.transform, setup.anchor)))
        self._without_rows = CompiledOracle(
            posterior.target,
            posterior.table.size,
            transform,
            anchor,
            layered=layered,
            prior_weight=float(setup.prior_weight),
        )

    def start(self, position: np.ndarray, step: int) -> Walkers:
        self._lay_out(step)
        arguments = (self._sampler, self._oracle, self._seeds, self._rounded(position))
        return jax.device_get(start_walkers(self._posterior.target, *arguments))

    def advance(
        self, sampler: Sampler, walkers: Walkers, first: int, last: int, due: np.ndarray
    ) -> tuple[Walkers, Draws, int]:
        posterior, pool, capacity = self._posterior, self._pool, self._capacity
        self._lay_out(first)
        last = int(min(last, (self._stretch + 1) * pool.steps, *due[capacity - 1 : capacity]))
        due = due[due <= last]
        marks = np.pad(due, (0, capacity - len(due)), constant_values=NEVER).astype(np.int32)
        work = partial(self._run_group, sampler, walkers, np.int32(first), marks, np.int32(last))
        count = len(self._own[:: self._group_size])
        own = interruptibly(lambda: list(posterior.backend.map(work, count)))
        like, topic = (walkers, Draws(marks, walkers.info)), f"steps {first} to {last}"
        groups = posterior.backend.processes.listed(topic, own, like)
        walkers, draws = jax.tree.map(lambda *parts: np.concatenate(parts), *groups)
        draws = draws.at(slice(len(due)))
        posterior.passes += (last - first) * pool.walkers * self._passes_per_step
        posterior.passes += int(np.sum(draws.stats.get("passes", 0)))
        return walkers, draws, last

    def _run_group(
        self,
        sampler: Sampler,
        walkers: Walkers,
        first: np.int32,
        marks: np.ndarray,
        last: np.int32,
        group: int,
    ) -> tuple[Walkers, Draws]:
        """The last group is filled up with a repeat, so that all have one shape."""
        start, stop = self._own[group * self._group_size], self._own.stop
        members = (start + np.arange(self._group_size)).clip(max=stop - 1)
        picks = self._picks[:, members] if self._picks.ndim == 3 else self._picks
        own = jax.tree.map(lambda x: x[members], (self._seeds, walkers))
        fixed = (self._posterior.target, sampler, self._oracle, picks)
        moved, record = jax.device_get(self._loop(*fixed, *own, first, marks, last))
        draws = Draws(*jax.tree.map(lambda x: x.swapaxes(0, 1), record))
        return jax.tree.map(lambda x: x[: stop - start], (moved, draws))

    def _lay_out(self, step: int) -> None:
        """Make the oracle and the picks those that serve step number `step`."""
        pool, table, oracle = self._pool, self._posterior.table, self._without_rows
        if self._stretch == (stretch := step // pool.steps):
            return
        selection, picks = pool.draw(stretch)
        if selection is None or self._sampler.exact or pool.is_indexed:
            oracle = replace(oracle, table=table.whole())
        if selection is not None and pool.is_indexed:
            oracle = replace(oracle, order=selection.rows.astype(np.int32))
        elif selection is not None:
            oracle = replace(oracle, pool=(rows := table.take(*selection)))
            if pool.is_shared:
                offsets = np.array([offset for _, offset in pool.with_offsets(rows)])
                oracle = replace(oracle, offsets=self._rounded(offsets))
        self._oracle, self._picks = jax.device_put(oracle), picks.astype(np.int32)
        self._stretch = stretch

    @property
    def _passes_per_step(self) -> float:
        """Row evaluations ÷ N in one walker's batches, the anchor's share included."""
        setup, each = self._pool.setup, self._sampler.batches_per_step
        if setup.batches is None:
            return each
        in_the_loop = 2 if setup.anchor and not self._pool.is_shared else 1
        return in_the_loop * each * setup.batches.size / self._posterior.table.size

    def _rounded(self, arrays: PyTree) -> PyTree:
        return jax.tree.map(lambda array: array.astype(self._posterior.dtype), arrays)
