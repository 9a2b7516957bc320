"""Numbers and words that stand for a missing value."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ergodica.files.blocks import each, summed
from ergodica.files.notation import COMMA, POINT, is_number


def without_marks(table: pd.DataFrame, na: Sequence[str]) -> pd.DataFrame:
    """The table with the values in `na` made missing. The mark -200 also finds -200.0."""
    if not na:
        return table
    numbers = [
        float((POINT if POINT.fits(mark) else COMMA).plain(mark)) for mark in filter(is_number, na)
    ]
    marked = table.isin([*na, *numbers])
    marked[table.select_dtypes(["bool", "boolean"]).columns] = False
    whole = table.select_dtypes("integer").convert_dtypes().dtypes  # or they would become floats
    return table.astype(whole.to_dict()).mask(marked)


def check_for_marks(column: pd.Series) -> None:
    """Warn of an extreme such as -999, which instruments and surveys write for a missing value."""
    for end in _range(column.array):
        is_round = re.fullmatch(r"-99+|-[1-9]00+|999+", mark := f"{end:.12g}")
        if is_round and (count := _count_if_far(column.array, end)) > 1:
            warnings.warn(
                f"`{column.name}` is {mark} in {count:,} rows, far from its other values. If that "
                f"marks a missing value, replace it with NaN, or give the command --na {mark}.",
                stacklevel=1,
            )


def _count_if_far(cells: Any, end: float) -> int:
    """How often the extreme `end` occurs, or 0 unless it is far from the other values.

    It is far if the column has over ten values, at least three other distinct ones, and none that
    is half as large.
    """
    low, high = _range(cells, without=end)

    def counts(part: Any) -> np.ndarray:
        values = np.asarray(part, np.float64)
        return np.sum([values == end, (low < values) & (values < high), ~np.isnan(values)], axis=1)

    count, between, known = summed(counts, cells)
    return count if between and known > 10 and max(low / end, high / end) < 0.5 else 0


def _range(cells: Any, without: float | None = None) -> tuple[float, float]:
    def ends(part: Any) -> tuple[float, float]:
        values = np.asarray(part, np.float64)
        values = values if without is None else values[values != without]
        return np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)

    lows, highs = zip(*each(ends, cells), strict=True)
    return min(lows), max(highs)
