"""Which rows go into each batch. Chosen on the host, so that probabilities stay in float64."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

UNIFORM_SHARE = 0.1  # of the probability, spread evenly: no weight can pass ten times N/n


class Selection(NamedTuple):
    """Rows, with weights under which their sum estimates the sum over all rows."""

    rows: np.ndarray
    weights: np.ndarray


class Batches(ABC):
    """A way to choose `size` rows."""

    size: int

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Selection:
        """`count` batches, with axes (batch, row)."""

    def one(self, rng: np.random.Generator) -> Selection:
        index, weights = self.draw(rng, 1)
        return Selection(index[0], weights[0])


@dataclass(frozen=True)
class Uniform(Batches):
    """Independent batches, each of `size` distinct rows."""

    table_size: int
    size: int

    def draw(self, rng: np.random.Generator, count: int) -> Selection:
        if 8 * self.size > self.table_size:
            orders = np.broadcast_to(np.arange(self.table_size), (count, self.table_size))
            index = rng.permuted(orders, axis=1)[:, : self.size]
        else:
            index = np.sort(rng.integers(self.table_size, size=(count, self.size)))
            while (repeats := np.diff(index, prepend=-1) == 0).any():
                index[repeats] = rng.integers(self.table_size, size=repeats.sum())
                index.sort()
        return Selection(index, np.full(index.shape, self.table_size / self.size))


@dataclass(frozen=True)
class Epochs(Batches):
    """The table in one shuffled order after another, cut into batches.

    Each row counts once an epoch, so the batches' errors cancel over it (Shaw and Whalley 2025).
    A batch may straddle two epochs: no row is left over.
    """

    table_size: int
    size: int

    def draw(self, rng: np.random.Generator, count: int) -> Selection:
        return self.sweep(int(rng.integers(2**62)), 1, 0, count)

    def sweep(self, seed: int, chains: int, first: int, steps: int) -> Selection:
        """Each chain's own batch at step `first`, then each one's at the next step, and so on."""
        rows = np.stack([self._rows(seed, chain, first, steps) for chain in range(chains)], axis=1)
        index = rows.reshape(-1, self.size)
        return Selection(index, np.broadcast_to(self.table_size / self.size, index.shape))

    def _rows(self, seed: int, chain: int, first: int, count: int) -> np.ndarray:
        epoch, begin = divmod(first * self.size, self.table_size)
        end = begin + count * self.size
        parts = [
            _order(self.table_size, seed, chain, epoch + later)[max(0, begin - past) : end - past]
            for later, past in enumerate(range(0, end, self.table_size))
        ]
        return np.concatenate(parts).reshape(count, self.size)


@lru_cache(maxsize=16)
def _order(rows: int, seed: int, chain: int, epoch: int) -> np.ndarray:
    order = np.arange(rows, dtype=np.min_scalar_type(rows))
    np.random.default_rng([seed, 3, chain, epoch]).shuffle(order)
    return order


@dataclass(frozen=True, eq=False)
class Weighted(Batches):
    """Batches in which a row's chance follows its score, and its weight is that chance's inverse.

    Rows that would be drawn once or more are in every batch. The rest of the table is cut, in its
    own order, into strata of equal total chance, and each stratum gives one row. So a sorted file
    gets batches that span it, and a periodic one cannot fall into step with the draw.
    """

    scores: np.ndarray
    size: int

    @cached_property
    def chances(self) -> np.ndarray:
        """How often each row is in a batch, on average: at most 1, and summing to `size`."""
        scores = np.nan_to_num(self.scores, nan=np.inf, posinf=np.inf)
        finite = np.isfinite(scores)
        scores = np.where(finite, scores, scores.max(where=finite, initial=0))
        shares = UNIFORM_SHARE + (1 - UNIFORM_SHARE) * scores / (scores.mean() or 1)
        largest = np.sort(np.partition(shares, -self.size)[-self.size :])[::-1]
        remaining = shares.sum() - largest.cumsum() + largest
        scales = np.arange(self.size, 0, -1) / remaining  # if all larger rows were certain
        return np.minimum(1, shares * scales[np.argmax(scales * largest <= 1 + 1e-12)])

    def draw(self, rng: np.random.Generator, count: int) -> Selection:
        """`count` batches, which together are one stratified sample `count` times as fine."""
        certain, others = np.flatnonzero(self.chances == 1), np.flatnonzero(self.chances < 1)
        strata = self.size - len(certain)
        marks = (np.arange(strata * count) + rng.random(strata * count)) / count
        drawn = others[np.searchsorted(self.chances[others].cumsum()[:-1], marks, "right")]
        dealt = rng.permuted(drawn.reshape(strata, count), axis=1).T
        index = np.hstack([np.broadcast_to(certain, (count, len(certain))), dealt])
        return Selection(index, 1 / self.chances[index])
