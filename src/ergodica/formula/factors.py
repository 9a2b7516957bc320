"""Labels as integer codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ergodica.files.blocks import first, mapped, slices, tally
from ergodica.files.coded import categorical, codes_of, is_declared
from ergodica.formula.matching import as_typed_in_float32, positions_among, rounded
from ergodica.formula.times import times_of


@dataclass(frozen=True)
class Factor:
    """Levels, and each row's position among them. The last `new` levels were not in the fit.

    Attributes:
        declared: the levels as the user listed them, if so, whether or not they occur.
        ordered: whether that list is an order of rank.
    """

    levels: list[str]
    codes: np.ndarray
    new: int = 0
    declared: Sequence[str] = ()
    ordered: bool = False

    @classmethod
    def of(cls, values: pd.Series) -> "Factor":
        """The column's distinct values as sorted levels.

        Times and numbers sort by value, and equal ones share the shortest of their labels.
        """
        codes, distinct = codes_of(values)
        if (kind := kind_of(values)).name.lower() == "float32":
            distinct = [as_typed_in_float32(float(value)) for value in distinct]
        used = np.flatnonzero(tally(codes, len(distinct))).tolist()
        labels = [label_of(distinct[i]) for i in used]
        times = None if kind.kind == "M" else times_of(labels)
        keys: list[Any] = times or [_sort_key(distinct[i]) for i in used]
        shortest, levels = dict[Any, str](), dict[str, int]()
        positions = np.zeros(len(distinct), np.int32)
        for key, _, label, i in sorted(zip(keys, map(len, labels), labels, used, strict=True)):
            positions[i] = levels.setdefault(shortest.setdefault(key, label), len(levels))
        factor = cls(list(levels), mapped(positions.take, codes))
        if not is_declared(values):
            return factor
        return replace(
            factor, declared=[*map(label_of, distinct)], ordered=bool(values.cat.ordered)
        )

    @classmethod
    def choice(cls, test: np.ndarray, yes: "Factor", no: "Factor") -> "Factor":
        """The label of `yes` in the rows where `test` holds, and that of `no` in the others."""
        no = no.aligned(yes.levels)
        codes = mapped(np.where, test, yes.codes, no.codes)
        return cls.of(pd.Series(categorical(codes, no.levels), copy=False))

    @classmethod
    def crossing(cls, factors: Sequence["Factor"], name: str) -> "Factor":
        """A level such as `a:b` for each combination that occurs."""

        def crossed(one: Factor, other: Factor) -> Factor:
            count = len(other.levels)
            pairs = mapped(lambda a, b: a.astype(np.int64) * count + b, one.codes, other.codes)
            cells = cls.of(pd.Series(pairs, name=name, copy=False))
            places = (divmod(int(cell), count) for cell in cells.levels)
            return cls([f"{one.levels[i]}:{other.levels[j]}" for i, j in places], cells.codes)

        return reduce(crossed, factors)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray) -> "Factor":
        return Factor(self.levels, np.asarray(self.codes[rows]), self.new)

    @property
    def known(self) -> int:
        """The number of levels that were in the fit."""
        return len(self.levels) - self.new

    def label(self, row: Any) -> str:
        return self.levels[self.codes[row]]

    def by_row(self, values: Sequence[Any] | np.ndarray) -> np.ndarray:
        """From a value for each level, one for each row."""
        return mapped(np.asarray(values).take, self.codes)

    def first_of(self, levels: np.ndarray) -> int | None:
        """The first row with one of the levels that are marked true."""
        return first(levels.take, self.codes) if levels.any() else None

    def first_new(self) -> int | None:
        return self.first_of(np.arange(len(self.levels)) >= self.known)

    def within(self, other: "Factor") -> np.ndarray | None:
        """For each level, the level of `other` that it is nested in. None if any is not nested."""
        parents = np.zeros(len(self.levels), int)
        for rows in slices(len(self)):
            parents[self.codes[rows]] = other.codes[rows]
        straddler = first(lambda own, above: parents[own] != above, self.codes, other.codes)
        return parents if straddler is None else None

    def aligned(self, known: Sequence[str]) -> "Factor":
        """The same rows, with `known` as the first levels.

        A label matches by spelling or by value.
        """
        positions = np.array(positions_among(known, self.levels), np.int32)
        new = np.flatnonzero(positions < 0)
        positions[new] = len(known) + np.arange(len(new))
        return Factor([*known, *(self.levels[i] for i in new)], self.by_row(positions), len(new))

    def in_order(self, order: Sequence[str]) -> "Factor":
        """The same rows, with the levels that occur in this `order`. Others come last, as new."""
        full = self.aligned(order := list(dict.fromkeys(order)))
        occurs = tally(full.codes, len(full.levels)) > 0
        used, codes = np.flatnonzero(occurs), full.by_row(occurs.cumsum(dtype=np.int32) - 1)
        new = int((used >= full.known).sum())
        return Factor([full.levels[i] for i in used], codes, new, declared=order, ordered=True)


def kind_of(column: pd.Series) -> Any:
    """The dtype of a column's values, or of its categories if it has those."""
    return column.cat.categories.dtype if column.dtype == "category" else column.dtype


def _sort_key(value: Any) -> tuple[bool, Any]:
    """Numbers come ahead of any text."""
    return isinstance(value, str), rounded(value) if isinstance(value, float) else value


def label_of(level: Any) -> str:
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    return str(level).removesuffix(" 00:00:00") if isinstance(level, pd.Timestamp) else str(level)
