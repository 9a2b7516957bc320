"""Which rows go into each batch. Chosen on the host, so that probabilities stay in float64."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

UNIFORM_SHARE = 0.1  # of the probability, spread evenly: no weight can pass ten times N/n
RUN, PART = 8, 2**16  # rows that share one cumulative chance, and that are worked on at a time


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
        """For measurements, which need no whole epoch."""
        return Uniform(self.table_size, self.size).draw(rng, count)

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

    def chances(self, rows: np.ndarray | slice) -> np.ndarray:
        """How often these rows are in a batch, on average: at most 1, and over all rows `size`."""
        return np.minimum(1, self._shares(self.scores[rows]) * self._scale)

    def draw(self, rng: np.random.Generator, count: int) -> Selection:
        """`count` batches, which together are one stratified sample `count` times as fine."""
        certain, edges = self._strata
        strata = self.size - len(certain)
        marks = (np.arange(strata * count) + rng.random(strata * count)) / count
        runs = np.searchsorted(edges[1:-1], marks, "right")
        rows = np.minimum(RUN * runs[:, None] + np.arange(RUN), len(self.scores) - 1)
        passed = (self.chances(rows[:, :-1]) % 1).cumsum(1) <= (marks - edges[runs])[:, None]
        drawn = rows[np.arange(len(rows)), passed.sum(1)]
        dealt = rng.permuted(drawn.reshape(strata, count), axis=1).T
        index = np.hstack([np.broadcast_to(certain, (count, len(certain))), dealt])
        return Selection(index, 1 / self.chances(index))

    @cached_property
    def _strata(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows in every batch, and the others' total chance before each run of rows."""
        certain, totals = [], [np.zeros(1)]
        for part in self._parts:
            chances = self.chances(part)
            certain.append(part.start + np.flatnonzero(is_certain := chances == 1))
            totals.append(np.add.reduceat(chances * ~is_certain, np.arange(0, len(chances), RUN)))
        return np.hstack(certain), np.hstack(totals).cumsum()

    @cached_property
    def _scale(self) -> float:
        largest, floor, total = np.zeros(0), 0.0, 0.0
        for part in self._parts:
            shares = self._shares(self.scores[part])
            largest, total = np.hstack([largest, shares[shares > floor]]), total + shares.sum()
            if len(largest) > 2 * self.size:
                largest = np.sort(largest)[-self.size :]
                floor = largest[0]
        largest = np.sort(largest)[::-1][: self.size]
        remaining = total - largest.cumsum() + largest
        scales = np.arange(self.size, 0, -1) / remaining  # if all larger rows were certain
        return scales[np.argmax(scales * largest <= 1 + 1e-12)]

    def _shares(self, scores: np.ndarray) -> np.ndarray:
        most, mean = self._extent
        return UNIFORM_SHARE + (1 - UNIFORM_SHARE) / mean * np.fmin(scores, most, dtype=float)

    @cached_property
    def _extent(self) -> tuple[float, float]:
        """The largest finite score, which stands for any that is not finite, and their mean."""
        parts = [self.scores[part] for part in self._parts]
        most = max(part.max(where=np.isfinite(part), initial=0) for part in parts)
        total = sum(np.fmin(part, most).sum(dtype=float) for part in parts)
        return most, total / len(self.scores) or 1

    @property
    def _parts(self) -> list[slice]:
        """The scores are never copied whole: at 10⁸ rows, each copy would take a gigabyte."""
        return [slice(start, start + PART) for start in range(0, len(self.scores), PART)]
