"""Reading a CSV or Parquet file into a data frame."""

import csv
import glob
import gzip
import zlib
from collections.abc import Callable, Sequence
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pandas as pd

from ergodica.errors import DataError
from ergodica.files.cells import Cells
from ergodica.files.layout import HEAD_LINES, Layout, find_layout
from ergodica.files.names import find_column
from ergodica.files.rows import LAST_LINE, load_rows

_SPREADSHEETS = (".xls", ".xlsx", ".ods")


def read_table(
    path: str | Path, wanted: Sequence[str] = (), *, rest: bool = False, na: Sequence[str] = ()
) -> pd.DataFrame:
    """The table in a file, indexed by line (CSV) or by row from 1 (Parquet).

    Args:
        path: a `.parquet` file, or delimited UTF-8 text, gzipped if its name ends in `.gz`.
        wanted: the columns to read. With none, all that have a name are read.
        rest: whether to read the other columns too.
        na: further values that mean "missing".
    """
    path, na = Path(path), [mark.strip() for mark in na]
    if path.suffix.lower() in (*_SPREADSHEETS, ".zip"):
        raise DataError(f"{path} is not CSV or Parquet. Save or unpack its table as one of those.")

    def choose(names: Sequence[str]) -> list[int]:
        found = {find_column(name, names) for name in wanted}
        others = {find_column(name, names) for name in names if name and (rest or not wanted)}
        return sorted(found | others)

    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute("SET enable_progress_bar = false")
            if path.suffix.lower() in (".parquet", ".pq"):
                table = _read_parquet(database, path, choose)
            else:
                table = _read_text(database, path, wanted, choose, na)
    except UnicodeDecodeError as error:
        raise DataError(
            f"{path} is not UTF-8 text. Save it as CSV in UTF-8; the name of a gzipped file must "
            "end in .gz, and that of a Parquet file in .parquet."
        ) from error
    except (OSError, EOFError, zlib.error, csv.Error, duckdb.Error) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise DataError(f"Cannot read {path}: {reason.rstrip('.')}.") from error
    return _blank(table, na) if na else table


_Choose = Callable[[Sequence[str]], list[int]]


def _read_parquet(database: duckdb.DuckDBPyConnection, path: Path, choose: _Choose) -> pd.DataFrame:
    source = "FROM read_parquet(?, hive_partitioning = false)"
    literal = [glob.escape(str(path.resolve(strict=True)))]
    names = [row[0] for row in database.execute(f"DESCRIBE {source}", literal).fetchall()]
    # pandas stores a frame's row labels under names of this form.
    positions = choose(["" if name.startswith("__index_level_") else name for name in names])
    columns = ", ".join(f"#{position + 1}" for position in positions)
    table = database.execute(f"SELECT {columns} {source}", literal).df()
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _read_text(
    database: duckdb.DuckDBPyConnection,
    path: Path,
    wanted: Sequence[str],
    choose: _Choose,
    na: Sequence[str],
) -> pd.DataFrame:
    with TemporaryDirectory() as folder:
        body = Path(folder, "body.csv")
        layout = _copy_body(path, body, wanted)
        positions = choose(layout.names)
        lines = load_rows(database, body, layout, positions)
    columns = {layout.names[i]: Cells(database, layout, i, lines, na).read() for i in positions}
    return pd.DataFrame(columns, index=lines)


def _copy_body(path: Path, body: Path, wanted: Sequence[str]) -> Layout:
    """Write out the lines below the header, with one kind of line end.

    Empty lines get a space, because DuckDB would skip them and the count of lines would be off.
    """
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig") as text:
        head = list(islice(text, HEAD_LINES))
        layout = find_layout(head, wanted)
        lines = chain(head[layout.header_line :], text, ["\n", LAST_LINE])
        with body.open("w", encoding="utf-8", newline="\n") as copy:
            copy.writelines(" \n" if line == "\n" else line for line in lines)
    return layout


def _blank(table: pd.DataFrame, na: Sequence[str]) -> pd.DataFrame:
    """A mark that is a number matches by value, so that -200 also finds -200.0."""
    numbers = pd.to_numeric(pd.Series(na), errors="coerce").dropna()
    return table.mask(table.isin([*na, *numbers]))
