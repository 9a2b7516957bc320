"""Labels as integer codes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

_TRUTH = {"false": "0", "true": "1"}


@dataclass(frozen=True)
class Factor:
    """Labels, and for each row the position of its own. The last `new` were not in the fit."""

    levels: list[str]
    codes: np.ndarray
    new: int = 0

    @classmethod
    def of(cls, values: pd.Series) -> "Factor":
        """Numbers sort by value, and ahead of any text."""
        codes, distinct = pd.factorize(values)
        ranked = sorted(distinct, key=lambda level: (isinstance(level, str), level))
        levels = pd.Index(list(dict.fromkeys(map(label_of, ranked))))
        return cls(list(levels), levels.get_indexer(pd.Index(map(label_of, distinct)))[codes])

    @classmethod
    def crossing(cls, factors: Sequence["Factor"]) -> "Factor":
        """A level such as `a:b` for each combination that occurs."""
        result = factors[0]
        for other in factors[1:]:
            count = len(other.levels)
            cells, codes = np.unique(result.codes * count + other.codes, return_inverse=True)
            levels = [f"{result.levels[c // count]}:{other.levels[c % count]}" for c in cells]
            result = cls(levels, codes)
        return result

    @property
    def known(self) -> int:
        return len(self.levels) - self.new

    def label(self, row: Any) -> str:
        return self.levels[self.codes[row]]

    def within(self, other: "Factor") -> np.ndarray | None:
        """The level of `other` that each level lies in, if none straddles two."""
        parents = np.zeros(len(self.levels), int)
        parents[self.codes] = other.codes
        return parents if np.array_equal(parents[self.codes], other.codes) else None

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
        positions = np.array(found)
        new = np.flatnonzero(positions < 0)
        positions[new] = len(known) + np.arange(len(new))
        return Factor([*known, *(self.levels[i] for i in new)], positions[self.codes], len(new))

    def in_order(self, order: Sequence[str]) -> "Factor":
        """The levels that occur, as in `order`. Those that it lacks come last, and count as new."""
        full = self.aligned(list(dict.fromkeys(order)))
        used, codes = np.unique(full.codes, return_inverse=True)
        return Factor([full.levels[i] for i in used], codes, int((used >= full.known).sum()))


def label_of(level: Any) -> str:
    if isinstance(level, float) and level.is_integer():
        return str(int(level))
    return str(level).removesuffix(" 00:00:00") if isinstance(level, pd.Timestamp) else str(level)


def meaning_of(label: str) -> str | Decimal:
    """What 3, 3.0 and "03" have in common, or True, "TRUE" and 1."""
    text = label.strip()
    try:
        number = Decimal(_TRUTH.get(text.lower(), text))
    except InvalidOperation:
        return text
    return number if number.is_finite() and "_" not in text else text


def numbers_of(labels: Sequence[str]) -> np.ndarray | None:
    """What the labels stand for, if all are numbers."""
    meanings = [meaning_of(label) for label in labels]
    are_numbers = all(isinstance(meaning, Decimal) for meaning in meanings)
    return np.array(meanings, np.float64) if are_numbers else None
