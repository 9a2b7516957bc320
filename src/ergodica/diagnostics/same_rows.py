"""Whether two fits were given the same rows in the same order, judged without keeping the rows.

Equal responses do not settle it: in a table sorted by outcome, any two sets of controls are equal.
So the tables' other columns and their indexes are compared too. One column may have been recoded
between two fits, or an index reset, and the rows still be the same.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

TOLERANCE = 1e-5  # in standard deviations: more than rounding to float32 or in a text file


@dataclass(frozen=True)
class Sketch:
    """A few numbers that summarise a column, enough to compare it with another.

    Attributes:
        projection: of the standardised values on a fixed random direction. It changes with any
            value or with their order, and not with their unit.
        distinct: how many different values there are.
        is_mixed: whether the value changes often from row to row, as a sorted factor's does not.
    """

    mean: float
    sd: float
    projection: float
    distinct: int
    is_mixed: bool

    @classmethod
    def of(cls, values: np.ndarray, direction: np.ndarray) -> "Sketch":
        mean, sd = float(values.mean()), float(values.std())
        projection = (values - mean) @ direction / (sd or 1) / math.sqrt(len(values))
        distinct, changes = len(np.unique(values)), np.count_nonzero(np.diff(values))
        return cls(mean, sd, float(projection), distinct, bool(changes > len(values) / 10))

    def follows(self, other: "Sketch") -> bool:
        """Whether the two are equal in every row, but for their units."""
        return abs(abs(self.projection) - abs(other.projection)) <= TOLERANCE

    def has_values_of(self, other: "Sketch") -> bool:
        """Whether the two hold the same values, in any order."""
        return max(abs(self.mean - other.mean), abs(self.sd - other.sd)) <= TOLERANCE * self.sd


@dataclass(frozen=True)
class RowFingerprint:
    """Which rows of which table a fit used.

    Attributes:
        length: of the table, dropped rows included.
        kept: a checksum of which of those were used.
        sampled: how many of the used rows the sketches are of.
        index: a checksum of the used rows' labels. None if those merely count a table's rows from
            0, and none was dropped.
    """

    length: int
    kept: int
    sampled: int
    index: int | None
    columns: Mapping[str, Sketch]

    def difference(self, other: "RowFingerprint") -> str | None:
        """Why two fits with equal responses seem to be of different rows, or else None."""
        if self.length == other.length and self.kept != other.kept:
            return "each dropped rows that the other used"
        pairs = {n: (x, other.columns[n]) for n, x in self.columns.items() if n in other.columns}
        changed = {name: (a, b) for name, (a, b) in pairs.items() if not a.follows(b)}
        agreeing = [(a, b) for name, (a, b) in pairs.items() if name not in changed and a.is_mixed]
        # Equal columns with about as many combinations of values as rows tell the rows apart.
        if math.prod(a.distinct for a, b in agreeing if a.has_values_of(b)) > self.sampled / 2:
            return None
        if self.index != other.index and None not in (self.index, other.index):
            return "their rows have other labels in the tables' indexes"
        for name, (a, b) in changed.items():
            if a.has_values_of(b):
                return f"`{name}` is in another order"
        return f"`{next(iter(changed))}` has other values" if changed and not agreeing else None
