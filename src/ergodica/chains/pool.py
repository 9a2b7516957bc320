"""Batches that are drawn and gathered ahead, a stretch of steps at a time."""

from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from ergodica.backend import trees
from ergodica.chains.setup import NEVER, Setup
from ergodica.posterior.batches import Epochs, Selection, Weighted
from ergodica.posterior.protocol import Posterior, Subset
from ergodica.target.table import Rows

POOL_BATCHES, POOL_STEPS, POOL_WALKER_STEPS = 32, 1024, 8192  # of a pool whose batches are reused
POOL_BYTES, FRESH_STEPS = 2**25, 256  # the most for a pool whose batches are used once


@dataclass(frozen=True)
class Pool:
    """The batches of some walkers. They depend only on the seed and the stretch's number."""

    posterior: Posterior
    setup: Setup
    seed: int
    walkers: int

    @property
    def is_shared(self) -> bool:
        """Whether all walkers take the same batch from a small pool, and not each a fresh one.

        Under a control variate a batch's error is in proportion to the walker's own distance from
        the anchor, so sharing does not correlate walkers. And a pool is a stratified sample so
        fine that reusing it adds under a tenth of a batch's own noise.
        """
        return isinstance(self.setup.batches, Weighted) and self.setup.anchor is not None

    @property
    def is_indexed(self) -> bool:
        """Whether the loop reads rows from the table by index, since a pool would only copy it."""
        return isinstance(self.setup.batches, Epochs) and self.posterior.table.fits_twice

    @property
    def steps(self) -> int:
        """How many steps one pool serves, which is called a stretch."""
        batches, each = self.setup.batches, self.setup.sampler.batches_per_step
        if batches is None:
            return NEVER
        if self.is_shared:
            return max(1, int(np.clip(POOL_WALKER_STEPS // self.walkers, 128, POOL_STEPS)) // each)
        if self.is_indexed:
            return POOL_STEPS
        step_bytes = self.walkers * each * batches.size * self.posterior.table.row_bytes
        return int(np.clip(POOL_BYTES // step_bytes, 1, FRESH_STEPS))

    def draw(self, stretch: int) -> tuple[Selection | None, np.ndarray]:
        """Batches with axes (batch, row), and which of them each step of the stretch uses.

        That has axes (step, pick) if the walkers share them, and otherwise (step, walker, pick).
        """
        batches, steps, each = self.setup.batches, self.steps, self.setup.sampler.batches_per_step
        rng = np.random.default_rng([self.seed, 1, stretch])
        if batches is None:
            return None, np.zeros((1, each), np.int32)
        if self.is_shared:
            return batches.draw(rng, POOL_BATCHES), rng.integers(POOL_BATCHES, size=(steps, each))
        picks = np.arange(steps * self.walkers * each).reshape(steps, self.walkers, each)
        if isinstance(batches, Epochs):
            return batches.sweep(self.seed, self.walkers, stretch * steps, steps), picks
        return batches.draw(rng, picks.size), picks

    def with_offsets(self, rows: Rows) -> list[tuple[Subset, np.ndarray]]:
        """Each batch of a shared pool, and what the control variate adds to its gradient."""
        posterior, anchor, table = self.posterior, self.setup.anchor, self.posterior.table
        assert anchor is not None
        count, size = rows.weights.shape
        batches = (trees.map(itemgetter(number), rows) for number in range(count))
        subsets = [posterior.subset(x, size / table.size, is_replicated=True) for x in batches]
        return [(x, anchor.gradient - posterior.evaluate(anchor.theta, x)[1]) for x in subsets]
