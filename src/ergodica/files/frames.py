"""Data frames whose columns lie in scratch files once they are large."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ergodica.files.blocks import joined, slices
from ergodica.files.coded import Coder, categorical


def gathered(pieces: Iterator[pd.DataFrame], index: pd.Index) -> pd.DataFrame:
    """The pieces end to end. Whatever is not a number, or true and false, becomes a Categorical."""
    opening = next(pieces)
    coders = {
        name: Coder(name) for name, kind in opening.dtypes.items() if kind.kind not in "biufc"
    }

    def stored(piece: pd.DataFrame) -> dict[tuple[Any, str], np.ndarray]:
        arrays = {}
        for name, column in piece.items():
            if name in coders:
                arrays[name, "codes"] = coders[name](column.array)
            elif column.dtype.kind in "biu":  # These have no NaN.
                kind: Any = getattr(column.dtype, "numpy_dtype", column.dtype)
                arrays[name, "values"] = column.to_numpy(kind, na_value=0)
                arrays[name, "missing"] = column.isna().to_numpy()
            else:
                arrays[name, "values"] = column.to_numpy()
        return arrays

    def column(name: Any) -> Any:
        if name in coders:
            return categorical(arrays[name, "codes"], list(coders[name].values))
        values, missing = arrays[name, "values"], arrays.get((name, "missing"))
        if missing is None or not missing.any():
            return values
        masked = pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray
        return masked(np.asarray(values), np.asarray(missing))

    arrays = joined(map(stored, chain([opening], pieces)), len(index))
    return pd.DataFrame({name: column(name) for name in opening}, index, copy=False)


def filtered(frame: pd.DataFrame, kept: np.ndarray, count: int) -> dict[Any, pd.Series]:
    """The columns in the `count` rows that are `kept`, which must have no missing value."""
    if count == len(frame):
        return {name: _typed(column) for name, column in frame.items()}
    coded = {name: x.array for name, x in frame.items() if isinstance(x.array, pd.Categorical)}
    plain: dict[Any, Any] = {name: x.array for name, x in frame.items() if _is_plain(x)}
    plain |= {name: cells.codes for name, cells in coded.items()}
    blocks = (
        {name: np.asarray(cells[rows][kept[rows]]) for name, cells in plain.items()}
        for rows in slices(len(frame), len(plain))
    )
    columns: dict[Any, Any] = joined(blocks, count)
    for name, cells in coded.items():
        columns[name] = pd.Categorical.from_codes(columns[name], dtype=cells.dtype, validate=False)
    return {
        name: pd.Series(columns[name], name=name, copy=False)
        if name in columns
        else _typed(column[np.asarray(kept)])
        for name, column in frame.items()
    }


def _typed(column: pd.Series) -> pd.Series:
    """A column of objects in their own dtype.

    Any other is left alone, as pandas 2 would copy it.
    """
    return column.infer_objects() if column.dtype == object else column


def _is_plain(column: pd.Series) -> bool:
    return column.dtype.kind in ("biufcmM" if isinstance(column.dtype, np.dtype) else "biuf")
