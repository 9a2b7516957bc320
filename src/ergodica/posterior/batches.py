"""Which rows go into each batch. Chosen on the host, so that probabilities stay in float64."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from ergodica.backend.processes import Processes

UNIFORM_SHARE = 0.1  # of the probability, spread evenly: no weight can pass ten times N/n
PART = 2**16  # rows that are worked on at a time
LONG_TABLE, RUN = 2**20, 8  # in a longer table, cumulative chances are kept for every RUN rows


class Selection(NamedTuple):
    """Rows, with weights under which their sum estimates the sum over all rows."""

    rows: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Scores:
    """The influence of this process's rows. Another process can compute its own from `probes`.

    Attributes:
        probes: the anchor, and then the offsets from it.
        order: within each `PART` of the rows, an order in which similar rows are neighbours.
    """

    values: np.ndarray
    probes: np.ndarray | None = None
    order: np.ndarray | None = None
    strata: dict[int, "_Strata"] = field(default_factory=dict, repr=False, init=False)
    """A cache for the latest batch sizes, which the warm-up draws many times."""

    @classmethod
    def equal(cls, rows: int) -> "Scores":
        return cls(np.broadcast_to(np.float32(1), rows))

    def rows(self, places: np.ndarray) -> np.ndarray:
        """The rows at these places of the order."""
        return places if self.order is None else places // PART * PART + self.order[places]


class Batches(ABC):
    """A way to choose `size` rows."""

    kind: ClassVar[str]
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

    kind = "uniform"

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

    Attributes:
        held_out: how many rows, which are a fixed random sample, `sweep` leaves out.
    """

    kind = "reshuffled epochs"

    table_size: int
    size: int
    held_out: int = 0

    @cached_property
    def held_out_rows(self) -> np.ndarray:
        return np.sort(np.random.default_rng(1).choice(self.table_size, self.held_out, False))

    def draw(self, rng: np.random.Generator, count: int) -> Selection:
        """Independent uniform batches, which serve for measurements."""
        return Uniform(self.table_size, self.size).draw(rng, count)

    def sweep(self, seed: int, chains: int, first: int, steps: int) -> Selection:
        """The batches of `steps` steps from number `first`: for each step, one for each chain."""
        rows = np.stack([self._rows(seed, chain, first, steps) for chain in range(chains)], axis=1)
        index = rows.reshape(-1, self.size)
        return Selection(index, np.broadcast_to(self.table_size / self.size, index.shape))

    def _rows(self, seed: int, chain: int, first: int, count: int) -> np.ndarray:
        used = self.table_size - self.held_out
        epoch, begin = divmod(first * self.size, used)
        end = begin + count * self.size
        parts = [
            _order(used, seed, chain, epoch + later)[max(0, begin - past) : end - past]
            for later, past in enumerate(range(0, end, used))
        ]
        places = np.concatenate(parts).reshape(count, self.size)
        return self._used_rows[places] if self.held_out else places

    @cached_property
    def _used_rows(self) -> np.ndarray:
        rows = np.arange(self.table_size, dtype=np.min_scalar_type(self.table_size))
        return np.delete(rows, self.held_out_rows)


@lru_cache(maxsize=16)
def _order(rows: int, seed: int, chain: int, epoch: int) -> np.ndarray:
    order = np.arange(rows, dtype=np.min_scalar_type(rows))
    np.random.default_rng([seed, 3, chain, epoch]).shuffle(order)
    return order


@dataclass(frozen=True, eq=False)
class Weighted(Batches):
    """Batches in which a row's chance follows its score, and its weight is that chance's inverse.

    Rows that would be drawn once or more are in every batch. The rest are cut, in the scores'
    order, into strata of equal total chance, and each stratum gives one row. So each level of a
    factor gets nearly its due in every batch, and a periodic file cannot fall into step.

    Among several processes, each has the `scores` of its own rows, and all get the same batches.
    """

    kind = "influence-weighted"

    scores: Scores
    size: int
    processes: Processes = field(default_factory=Processes)

    def chances(self, rows: np.ndarray | slice) -> np.ndarray:
        """How often these rows are in a batch, on average: at most 1, and over all rows `size`."""
        return self._strata.chances(self.scores.values[rows])

    def draw(self, rng: np.random.Generator, count: int) -> Selection:
        """`count` batches, which together are one stratified sample `count` times as fine."""
        certain = self._strata.certain
        strata = self.size - len(certain)
        marks = (np.arange(strata * count) + rng.random(strata * count)) / count
        own = self._rows_at(self._strata.own_marks(marks))
        drawn = (self._strata.first_row + own, 1 / self.chances(own))
        found = self.processes.gathered("drawn", drawn)
        rows, weights = map(np.concatenate, zip(*found, strict=True))
        order = np.arange(strata * count).reshape(strata, count)
        dealt = (rng.permuted(order, axis=1) if count > 1 else order).T
        always = np.broadcast_to(certain, (count, len(certain)))
        return Selection(
            np.hstack([always, rows[dealt]]), np.hstack([np.ones(always.shape), weights[dealt]])
        )

    def _rows_at(self, marks: np.ndarray) -> np.ndarray:
        """The row at each mark on the cumulative chance of the rows that are not in every batch."""
        edges, run = self._strata.edges, self._strata.run
        drawn = np.searchsorted(edges[1:-1], marks, "right")
        if run == 1:
            return self.scores.rows(drawn)
        last = len(self.scores.values) - 1
        rows = self.scores.rows(np.minimum(run * drawn[:, None] + np.arange(run), last))
        chances = self.chances(rows[:, :-1])
        passed = (chances * (chances < 1)).cumsum(1) <= (marks - edges[drawn])[:, None]
        return rows[np.arange(len(rows)), passed.sum(1)]

    @property
    def _strata(self) -> "_Strata":
        sizes = self.scores.strata
        strata = sizes.pop(self.size, None) or _Strata(self.scores, self.size, self.processes)
        sizes[self.size] = strata
        if len(sizes) > 2:
            del sizes[next(iter(sizes))]
        return strata


class _Strata:
    """The rows' chances and strata for one batch size. The scores are never copied whole.

    Attributes:
        certain: the rows in every batch.
        edges: the total chance of this process's other rows, before each `run` of them.
    """

    def __init__(self, influence: Scores, size: int, processes: Processes) -> None:
        gathered, self._index, scores = processes.gathered, processes.index, influence.values
        parts = [scores[start : start + PART] for start in range(0, len(scores), PART)]
        # The largest finite score stands for any that is not finite.
        most = max(part.max(where=np.isfinite(part), initial=0) for part in parts)
        summaries = gathered(f"largest {size}", (most, len(scores), _largest(parts, size)))
        mosts, lengths, tops = zip(*summaries, strict=True)
        self._most, self.first_row, rows = max(mosts), sum(lengths[: self._index]), sum(lengths)
        summed = sum(gathered("sum", sum(np.fmin(x, self._most).sum(dtype=float) for x in parts)))
        self._mean = summed / rows or 1
        total = UNIFORM_SHARE * rows + (1 - UNIFORM_SHARE) * summed / self._mean
        largest = self._shares(_largest(list(tops), size))
        scales = np.arange(size, 0, -1) / (total - largest.cumsum() + largest)
        self._scale = scales[np.argmax(scales * largest <= 1 + 1e-12)]  # larger rows are certain
        self.run = RUN if len(scores) > LONG_TABLE else 1
        certain, totals = [], [np.zeros(1)]
        for number, part in enumerate(parts):
            chances = self.chances(part)
            certain.append(self.first_row + number * PART + (found := np.flatnonzero(chances == 1)))
            chances[found] = 0
            if influence.order is not None:
                chances = chances[influence.order[number * PART :][:PART]]
            if self.run > 1:
                chances = np.add.reduceat(chances, np.arange(0, len(chances), self.run))
            totals.append(chances)
        self.edges = np.hstack(totals).cumsum()
        everyones, ends = zip(
            *gathered("strata", (np.hstack(certain), self.edges[-1])), strict=True
        )
        self.certain, self._starts = np.hstack(everyones), np.cumsum([0, *ends[:-1]])

    def own_marks(self, marks: np.ndarray) -> np.ndarray:
        """The increasing `marks` that fall on this process's rows, on the scale of `edges`."""
        shares = np.split(marks, np.searchsorted(marks, self._starts[1:]))
        return shares[self._index] - self._starts[self._index]

    def chances(self, scores: np.ndarray) -> np.ndarray:
        return np.minimum(1, self._shares(scores) * self._scale)

    def _shares(self, scores: np.ndarray) -> np.ndarray:
        capped = np.fmin(scores, self._most, dtype=float)
        return UNIFORM_SHARE + (1 - UNIFORM_SHARE) / self._mean * capped


def _largest(parts: list[np.ndarray], count: int) -> np.ndarray:
    """The largest scores, from the top down. One that is not a number comes first."""
    largest, floor = parts[0][:0], -np.inf
    for part in parts:
        largest = np.hstack([largest, part[~(part <= floor)]])
        if len(largest) > 2 * count:
            largest = np.partition(largest, -count)[-count:]
            floor = np.fmin(largest[0], np.inf)
    return np.sort(largest)[::-1][:count]
