"""Labels as integer codes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ergodica.files.blocks import first, mapped, slices, tally
from ergodica.files.coded import codes_of
from ergodica.files.notation import meaning_of


@dataclass(frozen=True)
class Factor:
    """Labels, and for each row the position of its own. The last `new` were not in the fit."""

    levels: list[str]
    codes: np.ndarray
    new: int = 0

    @classmethod
    def of(cls, values: pd.Series) -> "Factor":
        """Numbers sort by value, and ahead of any text."""
        codes, distinct = codes_of(values)
        used = np.flatnonzero(tally(codes, len(distinct))).tolist()
        levels, positions = dict[str, int](), np.zeros(len(distinct), np.int32)
        for i in sorted(used, key=lambda i: (isinstance(distinct[i], str), distinct[i])):
            positions[i] = levels.setdefault(label_of(distinct[i]), len(levels))
        return cls(list(levels), mapped(positions.take, codes))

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
        """The level of `other` that each level lies in, if none straddles two."""
        parents = np.zeros(len(self.levels), int)
        for rows in slices(len(self)):
            parents[self.codes[rows]] = other.codes[rows]
        straddler = first(lambda own, above: parents[own] != above, self.codes, other.codes)
        return parents if straddler is None else None

    def aligned(self, known: Sequence[str]) -> "Factor":
        """The same rows with `known` for the first levels, however each was typed here."""
        exact = {level: position for position, level in enumerate(known)}
        found = [exact.get(level, -1) for level in self.levels]
        if -1 in found:
            meanings = [meaning_of(level) for level in known]
            counts = Counter(meanings)
            loose = {meaning: i for i, meaning in enumerate(meanings) if counts[meaning] == 1}
            pairs = zip(found, self.levels, strict=True)
            found = [i if i >= 0 else loose.get(meaning_of(level), -1) for i, level in pairs]
        positions = np.array(found, np.int32)
        new = np.flatnonzero(positions < 0)
        positions[new] = len(known) + np.arange(len(new))
        return Factor([*known, *(self.levels[i] for i in new)], self.by_row(positions), len(new))

    def in_order(self, order: Sequence[str]) -> "Factor":
        """The levels that occur, as in `order`. Those that it lacks come last, and count as new."""
        full = self.aligned(list(dict.fromkeys(order)))
        occurs = tally(full.codes, len(full.levels)) > 0
        used, codes = np.flatnonzero(occurs), full.by_row(occurs.cumsum(dtype=np.int32) - 1)
        return Factor([full.levels[i] for i in used], codes, int((used >= full.known).sum()))


def label_of(level: Any) -> str:
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    return str(level).removesuffix(" 00:00:00") if isinstance(level, pd.Timestamp) else str(level)
