"""Batches gathered ahead on the host, so that the loop reads contiguous slices."""

from dataclasses import replace
from functools import cached_property

import jax
import numpy as np

from ergodica.chains.loop import NEVER
from ergodica.chains.setup import Setup
from ergodica.gradients.batches import Epochs, Selection, Weighted
from ergodica.gradients.oracle import Oracle
from ergodica.gradients.posterior import Posterior
from ergodica.target.space import PyTree

POOL_BATCHES, POOL_STEPS = 32, 1024  # where batches recur
POOL_BYTES, FRESH_STEPS = 2**25, 256  # the most, where each is used once


class Pool:
    """What the loop reads for a stretch of `steps` steps. It depends only on the seed."""

    def __init__(self, posterior: Posterior, setup: Setup, seed: int, chains: int) -> None:
        self.posterior, self.setup, self.seed, self.chains = posterior, setup, seed, chains
        self._number = -1

    @property
    def passes_per_step(self) -> float:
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
    def steps(self) -> int:
        batches = self.setup.batches
        if batches is None:
            return NEVER
        if self._shares_batches:
            return POOL_STEPS // min(self.setup.sampler.batches_per_step, POOL_STEPS)
        if isinstance(batches, Epochs) and self._gathers_in_the_loop:
            return POOL_STEPS
        rows = self.chains * self.setup.sampler.batches_per_step * batches.size
        return int(np.clip(POOL_BYTES // (rows * self.posterior.table.row_bytes), 1, FRESH_STEPS))

    def lay_out(self, step: int) -> None:
        """Make `oracle` and `picks` those that serve step number `step`."""
        if self._number == step // self.steps:
            return
        self._number = step // self.steps
        table, oracle = self.posterior.table, self._without_batches
        selection, picks, offsets = self._draw(np.random.default_rng([self.seed, 1, self._number]))
        if selection is None or self.setup.sampler.exact or self._gathers_in_the_loop:
            oracle = replace(oracle, table=table.whole())
        if selection is not None and self._gathers_in_the_loop:
            oracle = replace(oracle, order=selection.rows.astype(np.int32))
        elif selection is not None:
            oracle = replace(oracle, pool=table.take(*selection), offsets=self._narrow(offsets))
        self.oracle, self.picks = jax.device_put((oracle, picks.astype(np.int32)))

    @cached_property
    def _without_batches(self) -> Oracle:
        frame, posterior = self.setup.frame, self.posterior
        affine = (np.zeros(()), None) if frame is None else (frame.origin, frame.factor)
        origin, factor, anchor = jax.device_put(self._narrow((*affine, self.setup.anchor)))
        parts = (posterior.target, posterior.table.size, origin, factor, None, None, anchor)
        return Oracle(*parts, layered=self.setup.network)

    def _narrow(self, arrays: PyTree) -> PyTree:
        return jax.tree.map(lambda x: x.astype(self.posterior.dtype), arrays)

    def _draw(
        self, rng: np.random.Generator
    ) -> tuple[Selection | None, np.ndarray, np.ndarray | None]:
        """Batches, which of them each step uses, and if they recur their control variates."""
        posterior, batches, anchor = self.posterior, self.setup.batches, self.setup.anchor
        steps, each = self.steps, self.setup.sampler.batches_per_step
        if batches is None:
            return None, np.zeros((1, each)), None
        if anchor is None or not self._shares_batches:
            picks = np.arange(steps * self.chains * each).reshape(steps, self.chains, each)
            if isinstance(batches, Epochs):
                first = self._number * steps
                return batches.sweep(self.seed, self.chains, first, steps), picks, None
            return batches.draw(rng, picks.size), picks, None
        selection = batches.draw(rng, POOL_BATCHES)
        subsets = map(posterior.select, *selection)
        at_anchor = np.array([posterior.evaluate(np.asarray(anchor.theta), s)[1] for s in subsets])
        picks = rng.integers(POOL_BATCHES, size=(steps, each))
        return selection, picks, np.asarray(anchor.gradient) - at_anchor
