"""Reading columns of a Parquet file, or of a folder of them, a piece at a time."""

import glob
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ergodica.errors import DataError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SUFFIXES = (".parquet", ".pq")
PIECE_CELLS, MOST_VECTORS = 2**22, 64
FEW_LABELS = 2**15  # up to here, DuckDB hands text over as codes, which is four times as fast

Choice = Callable[[Sequence[str]], list[int]]


@contextmanager
def open_parquet(path: Path, choose: Choice) -> Iterator[tuple[int, Iterator[pd.DataFrame]]]:
    """The number of rows, and pieces of the columns that `choose` picks by name. Times are UTC."""
    import duckdb

    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute("SET enable_progress_bar = false")
            names = _create_view(database, path)
            types = database.view("source").types
            columns = [_quoted(names[position]) for position in choose(names)]
            texts = [_quoted(n) for n, kind in zip(names, types, strict=True) if kind == "VARCHAR"]
            casts = _enums(database, [column for column in columns if column in texts])
            [(rows,)] = database.execute("SELECT count(*) FROM source").fetchall()
            selected = ", ".join(f"{name}{casts.get(name, '')} AS {name}" for name in columns)
            database.execute(f"SELECT {selected} FROM source")
            vectors = PIECE_CELLS // (duckdb.__standard_vector_size__ * len(columns))
            yield rows, _pieces(database, min(max(vectors, 1), MOST_VECTORS), rows)
    except duckdb.Error as error:
        raise DataError(f"Cannot read {path}: {str(error).splitlines()[0].rstrip('.')}.") from error


def parts_of(folder: Path) -> list[Path]:
    """By name. Spark and others keep their own records under names that start with `_` or `.`."""
    return sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in SUFFIXES and file.is_file()
        if not any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)
    )


def _create_view(database: "DuckDBPyConnection", path: Path) -> list[str]:
    """Make the view `source`. Of its columns' names, those that are not the user's are blank."""
    try:
        home = path.resolve(strict=True)
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    if not (files := parts_of(home) if home.is_dir() else [home]):
        raise DataError(
            f"The folder {path} holds no .parquet files. Give a table's file or folder."
        )
    # Folders such as `year=2024` hold a column's value. DuckDB also reads those above `path`.
    has_keys = "=" in str(files[0].relative_to(home).parent)
    outside = {part.partition("=")[0] for part in home.parts if "=" in part and has_keys}
    literal = [glob.escape(str(file)) for file in files]
    source = database.read_parquet(literal, hive_partitioning=has_keys, union_by_name=True)
    source.create_view("source")
    # pandas stores a frame's row labels under names of this form.
    return ["" if n in outside or n.startswith("__index_level_") else n for n in source.columns]


def _enums(database: "DuckDBPyConnection", texts: list[str]) -> dict[str, str]:
    """A cast to its own ENUM, for each of these columns that has few values."""
    casts = {}
    for i, name in enumerate(texts):
        [(count,)] = database.execute(
            f"SELECT approx_count_distinct({name}) FROM source"
        ).fetchall()
        if 0 < count <= FEW_LABELS:
            values = f"SELECT DISTINCT {name} FROM source WHERE {name} IS NOT NULL"
            database.execute(f"CREATE TYPE labels{i} AS ENUM ({values})")
            casts[name] = f"::labels{i}"
    return casts


def _pieces(database: "DuckDBPyConnection", vectors: int, rows: int) -> Iterator[pd.DataFrame]:
    """At least one, which shows the types."""
    while True:
        piece = database.fetch_df_chunk(vectors)
        if rows and not len(piece):
            raise DataError("The table changed while it was being read. Try again.")
        for name in piece.select_dtypes("datetimetz"):
            piece[name] = piece[name].dt.tz_convert("UTC")
        yield piece
        if not (rows := rows - len(piece)):
            return


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
