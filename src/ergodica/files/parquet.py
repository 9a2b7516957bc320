"""Reading columns of a Parquet file, or of a folder of them, a piece at a time."""

import glob
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from ergodica.errors import DataError
from ergodica.files.folders import parts_of
from ergodica.files.sources import reading

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

SUFFIXES = (".parquet", ".pq", ".parq", ".parquet.gzip")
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
            database.execute("SET TimeZone = 'UTC'")  # for parts that have none, beside others
            names = _create_view(database, path)
            if not (chosen := choose(names)):
                raise DataError(f"{path} has no column with a name. Save it with some.")
            view = database.view("source")
            columns = list(zip(map(_quoted, view.columns), view.types, strict=True))
            selected = [_read_as(database, *columns[i], i) for i in chosen]
            [(rows,)] = database.execute("SELECT count(*) FROM source").fetchall()
            database.execute(f"SELECT {', '.join(selected)} FROM source")
            vectors = PIECE_CELLS // (duckdb.__standard_vector_size__ * len(chosen))
            vectors = min(max(vectors, 1), MOST_VECTORS)
            yield rows, _pieces(database, [names[i] for i in chosen], vectors, rows)
    except duckdb.Error as error:
        raise DataError(f"Cannot read {path}: {str(error).splitlines()[0].rstrip('.')}.") from error


def _create_view(database: "DuckDBPyConnection", path: Path) -> list[str]:
    """Make the view `source`. Of its columns' names, those that are not the user's are blank."""
    with reading(path):
        home = path.resolve(strict=True)
    files = parts_of(home, SUFFIXES) if home.is_dir() else [home]
    # Folders such as `year=2024` hold a column's value. DuckDB also reads those above `path`.
    has_keys = "=" in str(files[0].relative_to(home).parent)
    outside = {part.partition("=")[0].lower() for part in home.parts if "=" in part and has_keys}
    literal = [glob.escape(str(file)) for file in files]
    source = database.read_parquet(literal, hive_partitioning=has_keys, union_by_name=True)
    source.create_view("source")
    names = _as_saved(database, literal, source.columns)
    # pandas stores a frame's row labels under names of this form.
    return ["" if n.lower() in outside or n.startswith("__index_level_") else n for n in names]


def _as_saved(database: "DuckDBPyConnection", files: list[str], names: list[str]) -> list[str]:
    """The columns' names in the file. DuckDB ignores case, and calls a `T` after `t` `T_1`."""
    folded = {name.lower() for name in names}
    if folded.isdisjoint(name.rpartition("_")[0] for name in folded):
        return names
    query = "SELECT name, num_children FROM parquet_schema(?)"
    fields = iter(database.execute(query, [files]).fetchall())

    def children(count: int | None) -> tuple[str, ...]:
        found = []
        for name, inner in islice(fields, count or 0):
            found.append(name)
            children(inner)
        return tuple(found)

    layouts = {children(count) for _, count in fields}
    if all(len({name.lower() for name in layout}) == len(layout) for layout in layouts):
        return names
    if len(layouts) > 1:
        raise DataError(
            "The table has columns whose names differ only in letter case, and its parts do not "
            "all have the same columns in the same order. Rename one of each such pair."
        )
    return [*(saved := layouts.pop()), *names[len(saved) :]]


def _read_as(database: "DuckDBPyConnection", column: str, kind: Any, position: int) -> str:
    """The SQL that hands a column over without loss, and text with few values as an ENUM."""

    def measured(quantity: str) -> Any:
        return database.execute(f"SELECT {quantity} FROM source").fetchall()[0][0] or 0

    if kind.id == "decimal":
        scale, largest = dict(kind.children)["scale"], measured(f"max(abs({column}))")
        if largest * 10**scale <= 2**53:  # A float holds all of its digits.
            return column
        if scale:  # By any other way, 0.3 may miss the float 0.3.
            return f"{column}::VARCHAR::DOUBLE"
        return f"{column}::{'BIGINT' if largest < 2**63 else 'VARCHAR'}"  # IDs stay apart.
    if kind == "VARCHAR" and 0 < measured(f"approx_count_distinct({column})") <= FEW_LABELS:
        values = f"SELECT DISTINCT {column} FROM source WHERE {column} IS NOT NULL"
        database.execute(f"CREATE TYPE labels{position} AS ENUM ({values})")
        return f"{column}::labels{position}"
    return column


def _pieces(
    database: "DuckDBPyConnection", names: list[str], vectors: int, rows: int
) -> Iterator[pd.DataFrame]:
    """The query's rows as data frames: at least one, so that the types are known."""
    while True:
        piece = database.fetch_df_chunk(vectors).set_axis(names, axis=1)
        if rows and not len(piece):
            raise DataError("The table changed while it was being read. Try again.")
        for name in piece.select_dtypes("datetimetz"):
            piece[name] = piece[name].dt.tz_convert("UTC")
        yield piece
        if not (rows := rows - len(piece)):
            return


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
