"""What a fit remembers of which rows it was given, for `compare`."""

import re
import zlib
from typing import Any

import numpy as np
import pandas as pd

from ergodica.diagnostics.same_rows import RowFingerprint, Sketch
from ergodica.files.blocks import nonzero_at, slices
from ergodica.formula.rows import UsableRows, column_labels

SAMPLED_ROWS, OTHER_COLUMNS = 4096, 20
LARGEST = 1e150  # whose square does not overflow
NUMERIC_TYPES = re.compile(r"bool|double|(u?int|float)(8|16|32|64)", re.IGNORECASE)


def row_fingerprint(table: Any, rows: UsableRows) -> RowFingerprint:
    """A fingerprint from evenly spaced rows of the columns used, and of some other columns."""
    count = min(len(rows), SAMPLED_ROWS)
    positions = nonzero_at(rows.kept, np.arange(count) * len(rows) // count)
    direction = np.random.RandomState(0).standard_normal(count)  # the same in every NumPy
    columns = _other_columns(table, rows) | dict(rows.whole.items())
    sketches = {
        str(name): Sketch.of(_as_numbers(column, positions), direction)
        for name, column in columns.items()
    }
    kept = zlib.crc32(np.ascontiguousarray(rows.kept).data)
    return RowFingerprint(len(rows.kept), kept, count, _index_checksum(rows), sketches)


def _other_columns(table: Any, rows: UsableRows) -> dict[Any, Any]:
    """Some of the numeric columns that the formula does not use. Others may hold anything."""
    labels = [label for label in column_labels(table) if label not in rows.whole]
    columns = {label: table[label] for label in labels[:OTHER_COLUMNS]}
    return {
        label: np.asarray(column)
        for label, column in columns.items()
        if getattr(column, "shape", None) == rows.kept.shape and _is_numeric(column)
    }


def _is_numeric(column: Any) -> bool:
    """By its type's name, since a library may crash on converting a type that NumPy lacks."""
    return bool(NUMERIC_TYPES.match(str(getattr(column, "dtype", ""))))


def _as_numbers(column: Any, positions: np.ndarray) -> np.ndarray:
    """These rows of a column.

    Labels are numbered as they first occur, so spelling does not matter.
    """
    cells = pd.Series(column.take(positions))
    if cells.dtype.kind not in "biuf":
        return pd.factorize(cells)[0].astype(float)
    numbers = cells.to_numpy(float, na_value=0)
    return np.where(abs(numbers) < LARGEST, numbers, 0)


def _index_checksum(rows: UsableRows) -> int | None:
    """A checksum of the kept rows' index, or None if that is 0, 1, 2 and so on.

    A file's rows count from 0 here, as those of a frame that was read from it would.
    """
    index, checksum = rows.whole.index, 0
    if index.name == "line" or index.equals(pd.RangeIndex(1, len(index) + 1)):
        index = pd.RangeIndex(len(index))
    if not rows.dropped and index.equals(pd.RangeIndex(len(index))):
        return None
    for block in slices(len(index)):
        labels = index[block][np.asarray(rows.kept[block])].to_flat_index()
        hashes = pd.util.hash_pandas_object(labels.map(str) if labels.dtype == object else labels)
        checksum = zlib.crc32(hashes.to_numpy().data, checksum)
    return checksum
