"""Reading a table from text, Parquet or NumPy's files into a data frame."""

import csv
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path

import pandas as pd
from pandas.api.types import infer_dtype

from ergodica.errors import DataError
from ergodica.files import parquet
from ergodica.files.arrays import open_npy
from ergodica.files.cells import read_cells
from ergodica.files.column import Column
from ergodica.files.frames import gathered
from ergodica.files.labels import one_spelling
from ergodica.files.layout import find_layout
from ergodica.files.lines import LONGEST_LINE, Lines
from ergodica.files.marks import check_for_marks, without_marks
from ergodica.files.names import find_column, positions_of
from ergodica.files.notation import MISSING, MISSING_NUMBER, notation_of
from ergodica.files.rows import Body, find_body
from ergodica.files.text import read_text

_SPREADSHEETS = (".xls", ".xlsx", ".xlsm", ".ods", ".numbers")
_Labels = Mapping[str, Collection[str]]


def read_table(
    path: str | PathLike[str],
    wanted: Sequence[str] = (),
    *,
    rest: bool = False,
    na: Sequence[str] = (),
    encoding: str | None = None,
    labels: _Labels | None = None,
    every_row: bool = False,
) -> pd.DataFrame:
    """The table in a file, indexed by line if it is text, and otherwise by row from 1.

    Labels come as Categoricals. The columns of a large table that is not text lie in scratch files.

    Args:
        path: a `.parquet` or `.npy` file, a folder of either, or delimited text, which may be
            gzipped or zipped.
        wanted: the columns to read. With none, all that have a name are read.
        rest: whether to read the other columns too.
        na: further values that mean "missing".
        encoding: that of the text, if it is neither Unicode nor Windows-1252.
        labels: the columns used as labels, each with the levels that a fit knows, or with none.
            Such a column keeps leading zeros, and a cell spelt like a known level is that level.
        every_row: whether a row of empty cells between others, and a row of totals, are kept.
    """
    path, na, labels = Path(path), [mark.strip() for mark in na], labels or {}
    choose, suffix = partial(positions_of, wanted, rest or not wanted), path.suffix.lower()
    if suffix in _SPREADSHEETS:
        raise DataError(f"{path} is not CSV or Parquet. Save its table as one of those.")
    if path.is_dir() or suffix in (*parquet.SUFFIXES, ".npy"):
        with (open_npy if _is_npy(path) else parquet.open_parquet)(path, choose) as (rows, pieces):
            table = gathered((without_marks(x, na) for x in pieces), pd.RangeIndex(1, rows + 1))
        table = _with_tidy_labels(table, labels, na)
    else:
        lines = Lines(read_text(path, encoding).encode())
        with _long_cells():
            layout = find_layout(lines, wanted)
            positions = choose(layout.names)
            body = find_body(lines, layout, positions, na, every_row)
        del lines
        table = without_marks(_read_columns(body, positions, na, labels), na)
    for _, column in table.items():
        if column.dtype.kind in "iuf":
            check_for_marks(column)
    return table


def _is_npy(path: Path) -> bool:
    if path.is_dir():
        return any(path.glob("*.npy")) and not parquet.parts_of(path)
    return path.suffix.lower() == ".npy"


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


def _with_tidy_labels(table: pd.DataFrame, labels: _Labels, na: Sequence[str]) -> pd.DataFrame:
    known = {find_column(name, list(table.columns)): set(levels) for name, levels in labels.items()}
    columns = dict(table.items())
    for i, (name, cells) in enumerate(table.items()):
        if cells.dtype == "category" and infer_dtype(cells.cat.categories) == "string":
            column = Column.of(str(name), cells, missing=["", *na])
            columns[name] = column.read_as(one_spelling(column, known.get(i, ())))
    return pd.DataFrame(columns, copy=False)
