"""Reading a table from a file of any format into a data frame."""

import csv
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path

import pandas as pd
from pandas.api.types import infer_dtype

from ergodica.errors import DataError
from ergodica.files import labelled, parquet, workbooks
from ergodica.files.arrays import open_npy
from ergodica.files.coded import is_declared
from ergodica.files.column import Column
from ergodica.files.delimited.cells import read_cells
from ergodica.files.delimited.layout import SEPARATORS, find_layout
from ergodica.files.delimited.lines import LONGEST_LINE, Lines
from ergodica.files.delimited.rows import Body, find_body
from ergodica.files.delimited.totals import check_for_sum
from ergodica.files.frames import gathered
from ergodica.files.labels import one_spelling
from ergodica.files.marks import check_for_marks, without_marks
from ergodica.files.names import find_column, positions_of
from ergodica.files.notation import MISSING, MISSING_NUMBER, notation_of
from ergodica.files.sources import unpacked
from ergodica.files.text import is_text, text_of

_NOT_READ = {
    "an R data file": ".rds .rda .rdata .qs .fst",
    "JSON": ".json .jsonl .ndjson .geojson",
    "a pickle": ".pkl .pickle .joblib",
    "a database": ".db .sqlite .sqlite3 .duckdb .mdb .accdb .dbf",
    "an archive": ".tar .tgz .7z .rar .npz .zip",
    "HDF5 or NetCDF": ".h5 .hdf .hdf5 .nc",
    "a MATLAB file": ".mat",
    "ORC or Avro": ".orc .avro",
    "HTML or XML": ".html .htm .xml",
    "a document": ".pdf .doc .docx .rtf .numbers",
}
_ALSO_OF_TEXT = (".db", ".dta", ".mat", ".nc", ".sav", ".xls")  # Programs name exports so too.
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
    """The table in a file, indexed by line if it is text or a sheet, and otherwise by row from 1.

    Labels come as Categoricals. The columns of a large table that is not text lie in scratch files.
    Whatever the file holds and the table does not is named in a warning.

    Args:
        path: a file, whose ending names its format, a folder of Parquet or `.npy` files, or `-`
            for text on standard input.
        wanted: the columns to read. With none, all that have a name are read.
        rest: whether to read the other columns too.
        na: further values that mean "missing".
        encoding: that of the text, if it is neither Unicode nor Windows-1252.
        labels: the columns used as labels, each with the levels that a fit knows, or with none.
            Such a column keeps leading zeros, and a cell spelt like a known level is that level.
        every_row: whether a row of empty cells between others, and a row of totals, are kept.
    """
    path, na, labels = Path(path), [mark.strip() for mark in na], labels or {}
    choose = partial(positions_of, wanted, rest or not wanted)
    if path.is_dir() or path.name.lower().endswith((*parquet.SUFFIXES, ".npy")):
        with (open_npy if _is_npy(path) else parquet.open_parquet)(path, choose) as (rows, pieces):
            table = gathered((without_marks(x, na) for x in pieces), pd.RangeIndex(1, rows + 1))
        return _checked(_with_tidy_labels(table, labels, na))
    with unpacked(path) as (suffix, file):
        suffix = ".txt" if suffix in _ALSO_OF_TEXT and is_text(file.peek(512)) else suffix
        _require_known(path, suffix)
        if suffix in labelled.SUFFIXES:
            table = labelled.read_labelled(file.read(), suffix, choose, na, encoding)
            return _checked(_with_tidy_labels(table, labels, na))
        source = "standard input" if str(path) == "-" else str(path)
        if suffix in workbooks.SUFFIXES:
            lines, marks = Lines(workbooks.sheet_as_csv(file.read(), path, wanted).encode()), ","
        else:
            lines, marks = Lines(text_of(file.read(), source, encoding).encode()), SEPARATORS
    with _long_cells():
        layout = find_layout(lines, wanted, marks)
        positions = choose(layout.names)
        body = find_body(lines, layout, source, positions, na, every_row)
    del lines
    table = without_marks(_read_columns(body, positions, na, labels), na)
    for _, column in table.select_dtypes("number").items():
        check_for_sum(column)
    return _checked(table)


def _require_known(path: Path, suffix: str) -> None:
    if suffix in (*parquet.SUFFIXES, ".npy"):
        raise DataError(f"{path} holds a {suffix} file, which is read in place. Unpack it first.")
    for name, suffixes in _NOT_READ.items():
        if suffix in suffixes.split():
            raise DataError(f"{path} is {name}, which is not read. Save it as CSV or Parquet.")


def _is_npy(path: Path) -> bool:
    if path.is_dir():
        has_parts = any(file.name.lower().endswith(parquet.SUFFIXES) for file in path.rglob("*"))
        return any(path.glob("*.npy")) and not has_parts
    return path.suffix.lower() == ".npy"


def _checked(table: pd.DataFrame) -> pd.DataFrame:
    for _, column in table.items():
        if column.dtype.kind in "iuf":
            check_for_marks(column)
    return table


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
        is_found = cells.dtype == "category" and not is_declared(cells)
        if is_found and infer_dtype(cells.cat.categories) == "string":
            column = Column.of(str(name), cells, missing=["", *na])
            columns[name] = column.read_as(one_spelling(column, known.get(i, ())))
    return pd.DataFrame(columns, copy=False)
