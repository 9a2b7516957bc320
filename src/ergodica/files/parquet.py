"""Reading columns of a Parquet file."""

import glob
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from ergodica.errors import DataError


def read_parquet(path: Path, choose: Callable[[Sequence[str]], list[int]]) -> pd.DataFrame:
    """The columns that `choose` picks by name, indexed by row from 1, with times in UTC."""
    import duckdb

    source = "FROM read_parquet(?, hive_partitioning = false)"
    try:
        literal = [glob.escape(str(path.resolve(strict=True)))]
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
            database.execute("SET enable_progress_bar = false")
            names = [row[0] for row in database.execute(f"DESCRIBE {source}", literal).fetchall()]
            # pandas stores a frame's row labels under names of this form.
            names = ["" if name.startswith("__index_level_") else name for name in names]
            columns = ", ".join(f"#{position + 1}" for position in choose(names))
            table = database.execute(f"SELECT {columns} {source}", literal).df()
    except (OSError, duckdb.Error) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise DataError(f"Cannot read {path}: {reason.rstrip('.')}.") from error
    for name in table.select_dtypes("datetimetz"):
        table[name] = table[name].dt.tz_convert("UTC")
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))
