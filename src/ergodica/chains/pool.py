"""Batches gathered ahead on the host, so that the loop reads contiguous slices."""

import threading
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np

from ergodica.chains.loop import NEVER
from ergodica.chains.setup import Setup
from ergodica.posterior.autodiff import Posterior
from ergodica.posterior.batches import Epochs, Selection, Weighted
from ergodica.posterior.oracle import Oracle
from ergodica.posterior.passes import at_hand
from ergodica.target.space import PyTree

POOL_BATCHES, POOL_STEPS = 32, 1024  # where batches recur
POOL_BYTES, FRESH_STEPS = 2**25, 256  # the most, where each is used once


class _Draft(NamedTuple):
    number: int
    oracle: Oracle
    picks: np.ndarray
    offsets: list[np.ndarray]
    """The control variates so far, of batches that recur."""


class Pool:
    """What the loop reads for a stretch of `steps` steps. It depends only on the seed."""

    def __init__(self, posterior: Posterior, setup: Setup, seed: int, chains: int) -> None:
        self.posterior, self.setup, self.seed, self.chains = posterior, setup, seed, chains
        self._number, self._lock = -1, threading.Lock()
        self._draft: _Draft | None = None
        self.oracle: Oracle
        self.picks: np.ndarray

    @property
    def passes_per_step(self) -> float:
        """Row evaluations ÷ N in one chain's batches, the anchor's share included."""
        sampler, batches = self.setup.sampler, self.setup.batches
        if batches is None:
            return sampler.batches_per_step
        in_the_loop = 2 if self.setup.anchor and not self.shares_batches else 1
        return in_the_loop * sampler.batches_per_step * batches.size / self.posterior.table.size

    @property
    def shares_batches(self) -> bool:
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
    def steps(self) -> int:
        batches = self.setup.batches
        if batches is None:
            return NEVER
        if self.shares_batches:
            return POOL_STEPS // min(self.setup.sampler.batches_per_step, POOL_STEPS)
        if isinstance(batches, Epochs) and self._gathers_in_the_loop:
            return POOL_STEPS
        rows = self.chains * self.setup.sampler.batches_per_step * batches.size
        return int(np.clip(POOL_BYTES // (rows * self.posterior.table.row_bytes), 1, FRESH_STEPS))

    def lay_out(self, step: int) -> None:
        """Make `oracle` and `picks` those that serve step number `step`."""
        if self._number == step // self.steps:
            return
        self.prepare(step, 1.0)
        assert self._draft is not None
        (self._number, oracle, self.picks, offsets), self._draft = self._draft, None
        stacked = self._narrow(np.array(offsets)) if offsets else None
        self.oracle = jax.device_put(replace(oracle, offsets=stacked))

    def prepare(self, step: int, share: float) -> None:
        """Do ahead of time the first part of `lay_out(step)`, up to this share of its batches."""
        posterior, anchor = self.posterior, self.setup.anchor
        with self._lock:
            if self._draft is None or self._draft.number != step // self.steps:
                self._draft = self._gathered(step // self.steps)
            pool, offsets = self._draft.oracle.pool, self._draft.offsets
            while anchor and len(offsets) < share * POOL_BATCHES * self.shares_batches:
                batch = at_hand(posterior.table, jax.tree.map(itemgetter(len(offsets)), pool))
                _, gradient = posterior.evaluate(np.asarray(anchor.theta), batch)
                offsets.append(np.asarray(anchor.gradient) - gradient)

    def _gathered(self, number: int) -> _Draft:
        table, oracle = self.posterior.table, self._without_batches
        selection, picks = self._draw(number)
        if selection is None or self.setup.sampler.exact or self._gathers_in_the_loop:
            oracle = replace(oracle, table=table.whole())
        if selection is not None and self._gathers_in_the_loop:
            oracle = replace(oracle, order=selection.rows.astype(np.int32))
        elif selection is not None:
            oracle = replace(oracle, pool=table.take(*selection))
        return _Draft(number, oracle, picks.astype(np.int32), [])

    @cached_property
    def _without_batches(self) -> Oracle:
        frame, posterior = self.setup.frame, self.posterior
        affine = (np.zeros(()), None) if frame is None else (frame.origin, frame.factor)
        origin, factor, anchor = jax.device_put(self._narrow((*affine, self.setup.anchor)))
        is_dense = frame is not None and frame.is_dense
        transposed = jax.device_put(np.asarray(factor).T.copy()) if is_dense else None
        parts = (posterior.target, posterior.table.size, origin, factor, None, None, anchor)
        return Oracle(*parts, layered=self.setup.network, transposed=transposed)

    def _narrow(self, arrays: PyTree) -> PyTree:
        return jax.tree.map(lambda x: x.astype(self.posterior.dtype), arrays)

    def _draw(self, number: int) -> tuple[Selection | None, np.ndarray]:
        """Batches, and which of them each step uses."""
        batches, steps, each = self.setup.batches, self.steps, self.setup.sampler.batches_per_step
        rng = np.random.default_rng([self.seed, 1, number])
        if batches is None:
            return None, np.zeros((1, each))
        if self.shares_batches:
            return batches.draw(rng, POOL_BATCHES), rng.integers(POOL_BATCHES, size=(steps, each))
        picks = np.arange(steps * self.chains * each).reshape(steps, self.chains, each)
        if isinstance(batches, Epochs):
            return batches.sweep(self.seed, self.chains, number * steps, steps), picks
        return batches.draw(rng, picks.size), picks
