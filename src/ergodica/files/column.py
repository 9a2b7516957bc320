"""A column of text, held so that each distinct cell is looked at once."""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ergodica.files.blocks import first, tally
from ergodica.files.coded import categorical, codes_of
from ergodica.files.names import PADDING


@dataclass(frozen=True)
class Column:
    """`counts` says how often each distinct cell occurs, once unpadded.

    Missing cells are left out.
    """

    name: str
    counts: dict[str, int]
    _distinct: list[str]
    _codes: np.ndarray
    _index: pd.Index

    @classmethod
    def of(cls, name: str, cells: pd.Series, missing: Collection[str]) -> "Column":
        is_coded = isinstance(cells.dtype, pd.CategoricalDtype)
        codes, found = codes_of(cells) if is_coded else pd.factorize(cells.to_numpy(object))
        distinct = [unicodedata.normalize("NFC", cell.strip(PADDING)) for cell in found]
        counts: dict[str, int] = {}
        for cell, count in zip(distinct, tally(codes, len(distinct)).tolist(), strict=True):
            if cell not in missing:
                counts[cell] = counts.get(cell, 0) + count
        return cls(name, counts, distinct, codes, cells.index)

    def cite(self, cell: str) -> str:
        """The start of a message about the first place that holds `cell`."""
        code = self._distinct.index(cell)
        row = first(lambda codes: codes == code, self._codes)
        return f"`{self.name}` holds {cell!r} {place_of(self._index, row)}"

    def read_as(self, values: Mapping[str, Any]) -> pd.Series:
        """The column with each cell replaced from `values`, in the narrowest type.

        Others are missing.
        """
        kinds = set(map(type, values.values()))
        if kinds == {str}:
            labels = categorical(self._codes, [values.get(cell) for cell in self._distinct])
            return pd.Series(labels, self._index, copy=False)
        dtype: Any = np.float64 if kinds <= {float} else object
        if kinds == {int} or kinds == {bool}:
            dtype = "Int64" if kinds == {int} else "boolean"
        distinct = pd.Series([values.get(cell) for cell in self._distinct], dtype=dtype)
        rows = distinct.array.take(self._codes, allow_fill=True)
        column = pd.Series(rows, self._index, dtype=dtype, copy=False)
        whole = dtype in ("Int64", "boolean") and not column.hasnans
        return column.astype(np.int64 if kinds == {int} else bool) if whole else column


def place_of(index: pd.Index, position: Any) -> str:
    """`on line 7` for a text file, and otherwise `in row 7`, by the frame's own index."""
    return f"{'on line' if index.name == 'line' else 'in row'} {index[int(position)]}"
