"""A Parquet table as arrays of numbers, for a model of one's own."""

from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ergodica.errors import DataError, SettingError
from ergodica.files.blocks import first, joined, slices
from ergodica.files.frames import gathered
from ergodica.files.names import find_column, positions_of
from ergodica.files.parquet import open_parquet


def read_parquet(
    path: str | PathLike[str],
    columns: Sequence[str] | Mapping[str, str | Sequence[str]] | None = None,
) -> dict[str, np.ndarray]:
    """Columns of a Parquet table as data for `eg.sample`. It may be larger than memory.

    Numbers keep their type. Text and dates become codes from 0, in sorted order. A missing value
    is refused. Large arrays are memory maps of a scratch file, which goes when they do.

    Args:
        path: a file, or a folder of parts.
        columns: their names, by default all. Or a dict whose keys are those of the result, and
            whose values are a column's name, or a list of names to make a matrix of.

    Examples:
        >>> import duckdb, tempfile, ergodica as eg
        >>> path = f"{tempfile.mkdtemp()}/table.parquet"
        >>> duckdb.sql("SELECT range AS a, -range AS b, 'u' AS g FROM range(3)").to_parquet(path)
        >>> data = eg.read_parquet(path, {"x": ["a", "b"], "group": "g"})
        >>> data["x"].tolist(), data["group"].tolist()
        ([[0, 0], [1, -1], [2, -2]], [0, 0, 0])
    """
    layout = _layout(columns)
    wanted = [name for names in layout.values() for name in _listed(names)]
    with open_parquet(Path(path), partial(positions_of, wanted, not wanted)) as (rows, pieces):
        table = gathered(pieces, pd.RangeIndex(rows))
    names = list(table.columns)
    readers = {name: _reader(table[names[find_column(name, names)]]) for name in wanted or names}

    def block(part: slice) -> dict[str, np.ndarray]:
        return {
            key: readers[own](part)
            if isinstance(own, str)
            else np.column_stack([readers[name](part) for name in own])
            for key, own in (layout or {name: name for name in names}).items()
        }

    return joined(map(block, slices(rows, len(wanted or names))), rows)


def _layout(columns: Any) -> dict[str, Any]:
    if columns is None:
        return {}
    pairs = columns.items() if isinstance(columns, Mapping) else [(n, n) for n in _listed(columns)]
    lists = [_listed(names) for _, names in pairs]
    words = [word for (key, _), names in zip(pairs, lists, strict=True) for word in [key, *names]]
    if not (lists and all(lists) and all(isinstance(word, str) for word in words)):
        raise SettingError(
            f'columns is a list of names, or a dict such as {{"x": ["a", "b"], "y": "y"}}, but '
            f"is {columns!r}."
        )
    return dict(pairs)


def _listed(names: Any) -> list[Any]:
    return list(names) if pd.api.types.is_list_like(names) else [names]


def _reader(column: pd.Series) -> Any:
    """A function from a slice of the rows to the column's numbers there."""
    cells = column.array
    if (row := first(pd.isna, cells)) is not None:
        raise DataError(
            f"`{column.name}` is missing in row {row + 1}. Drop or fill the rows with missing "
            "values, or leave the column out."
        )
    if not isinstance(cells, pd.Categorical):
        return column.to_numpy().__getitem__
    ranks = cells.categories.argsort().argsort().astype(np.int32)
    return lambda part: ranks[cells.codes[part]]
