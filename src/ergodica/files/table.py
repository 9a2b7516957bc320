"""Reading a CSV or Parquet file into a data frame."""

import csv
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ergodica.errors import DataError
from ergodica.files.cells import read_cells
from ergodica.files.column import Column
from ergodica.files.labels import one_spelling
from ergodica.files.layout import find_layout
from ergodica.files.lines import LONGEST_LINE, Lines
from ergodica.files.names import find_column, named_columns
from ergodica.files.notation import COMMA, MISSING, MISSING_NUMBER, POINT, is_number, notation_of
from ergodica.files.parquet import read_parquet
from ergodica.files.rows import Body, find_body
from ergodica.files.text import read_utf8

_SPREADSHEETS = (".xls", ".xlsx", ".xlsm", ".ods", ".numbers")
_Labels = Mapping[str, Collection[str]]


def read_table(
    path: str | Path,
    wanted: Sequence[str] = (),
    *,
    rest: bool = False,
    na: Sequence[str] = (),
    encoding: str | None = None,
    labels: _Labels | None = None,
    every_row: bool = False,
) -> pd.DataFrame:
    """The table in a file, indexed by line (CSV) or by row from 1 (Parquet).

    Args:
        path: a `.parquet` file, or delimited text, which may be gzipped or zipped.
        wanted: the columns to read. With none, all that have a name are read.
        rest: whether to read the other columns too.
        na: further values that mean "missing".
        encoding: that of the text, if it is neither Unicode nor Windows-1252.
        labels: the columns used as labels, each with the levels that a fit knows, or with none.
            Such a column keeps leading zeros, and a cell spelt like a known level is that level.
        every_row: whether a row of empty cells between others, and a row of totals, are kept.
    """
    path, na, labels = Path(path), [mark.strip() for mark in na], labels or {}
    choose = partial(_positions, wanted, rest or not wanted)
    if path.suffix.lower() in _SPREADSHEETS:
        raise DataError(f"{path} is not CSV or Parquet. Save its table as one of those.")
    if path.suffix.lower() in (".parquet", ".pq"):
        table = _with_tidy_labels(read_parquet(path, choose), labels)
    else:
        lines = Lines(read_utf8(path, encoding))
        with _long_cells():
            layout = find_layout(lines, wanted)
            positions = choose(layout.names)
            body = find_body(lines, layout, positions, na, every_row)
        del lines
        table = _read_columns(body, positions, na, labels)
    table = _blank(table, na) if na else table
    for name, column in table.select_dtypes(["integer", "float"]).items():
        _check_for_marks(str(name), column)
    return table


def _positions(wanted: Sequence[str], rest: bool, names: Sequence[str]) -> list[int]:
    found = {find_column(name, names) for name in wanted}
    return sorted(found.union(named_columns(names) if rest else ()))


@contextmanager
def _long_cells() -> Iterator[None]:
    previous = csv.field_size_limit(LONGEST_LINE)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def _read_columns(
    body: Body, positions: list[int], na: Sequence[str], labels: _Labels
) -> pd.DataFrame:
    layout = body.layout
    known = {find_column(name, layout.names): levels for name, levels in labels.items()}
    columns: dict[int, pd.Series] = {}
    if notation := layout.notation:
        clear = [i for i in positions if i not in known and notation_of(layout.sample(i))]
        columns = body.decimals(clear, notation, [*MISSING, *MISSING_NUMBER, *na])
    for i, cells in body.cells([i for i in positions if i not in columns]).items():
        missing = set(MISSING).difference(known.get(i, ())).union(na)
        columns[i] = read_cells(Column.of(layout.names[i], cells, missing), layout, known.get(i))
    return pd.DataFrame({layout.names[i]: columns[i] for i in positions}, index=body.lines)


def _with_tidy_labels(table: pd.DataFrame, labels: _Labels) -> pd.DataFrame:
    known = {find_column(name, list(table.columns)): set(levels) for name, levels in labels.items()}
    for i, name in enumerate(list(table.columns)):
        if infer_dtype(table[name]) == "string":
            column = Column.of(name, table[name], missing=[""])
            table[name] = column.read_as(one_spelling(column, known.get(i, ())))
    return table


def _blank(table: pd.DataFrame, na: Sequence[str]) -> pd.DataFrame:
    """A mark that is a number matches by value, so that -200 also finds -200.0."""
    numbers = [
        float((POINT if POINT.fits(mark) else COMMA).plain(mark)) for mark in filter(is_number, na)
    ]
    marked = table.isin([*na, *numbers])
    marked[table.select_dtypes(["bool", "boolean"]).columns] = False
    return table.mask(marked)


def _check_for_marks(name: str, column: pd.Series) -> None:
    """Instruments and surveys write a missing value as a number far from all the others."""
    values = column.dropna().to_numpy(np.float64)
    for end in (values.min(), values.max()) if len(values) > 10 else ():
        if re.fullmatch(r"-99+|-[1-9]00+|999+", mark := f"{end:.12g}"):
            others = values[values != end]
            count = len(values) - len(others)
            if count > 1 and len(np.unique(others)) > 2 and (others / end).max() < 0.5:
                warnings.warn(
                    f"`{name}` is {mark} in {count:,} rows, far from its other values. If that "
                    f"marks a missing value, add --na {mark}.",
                    stacklevel=1,
                )
