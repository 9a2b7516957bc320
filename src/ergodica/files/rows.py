"""Splitting a text file into cells, and telling its rows of data from the lines around them."""

import re
import warnings
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

from ergodica.errors import DataError
from ergodica.files.layout import Layout
from ergodica.files.names import PADDING

# Added below the last line: DuckDB silently stops at a quote that is never closed.
LAST_LINE = "\N{END OF TRANSMISSION}"

_SPARE_CELLS = 8
_TOTALS = r"(?i)\s*((grand )?totals?|sum|summe|gesamt)\s*:?\s*"

# Trimming is slow, so a cell that starts and ends with a visible ASCII character is spared it.
_TIDY = """nfc_normalize(if(
    {cell} BETWEEN '!' AND '~' AND right({cell}, 1) BETWEEN '!' AND '~',
    {cell}, trim({cell}, $padding)
))"""
_SPLIT = """
    CREATE TABLE cells AS SELECT
        {kept},
        {header} AS header,
        strlen(concat(c0, rest)) - strlen(replace(concat(c0, rest), chr(10), '')) AS breaks,
        regexp_full_match(rest, ' *') AND NOT regexp_full_match(c0, '[-+.,0-9 ]+') AS lone,
        regexp_full_match(concat(c0, rest), '\\s*') AS blank,
        {last} IS NULL AS short,
        NOT regexp_full_match(concat({spare}), ' *') AS long,
        regexp_full_match(c0, $totals) AS totals,
        c0 = $last_line AS final
    FROM (
        SELECT *, concat({rest}) AS rest FROM read_csv(
            $path, columns = $columns, delim = $separator, quote = '"', escape = '"',
            header = false, auto_detect = false, null_padding = true, parallel = false,
            nullstr = chr(1), hive_partitioning = false
        )
    )
"""


def load_rows(
    database: duckdb.DuckDBPyConnection, body: Path, layout: Layout, positions: list[int]
) -> pd.Index:
    """Fill the table `cells` with the text of the columns at `positions`; return each row's line.

    `body` holds the lines below the header, and then `LAST_LINE`. The column at position 3 is
    called `tidy3`.
    """
    _split(database, body, layout, positions)
    records = _records(database, layout)
    data = _data_rows(records, layout)
    _require_whole(records[data], layout)
    others = np.flatnonzero(~data).tolist()
    database.execute("DELETE FROM cells WHERE rowid IN (SELECT unnest(?::BIGINT[]))", [others])
    return records.index[data]


def _records(database: duckdb.DuckDBPyConnection, layout: Layout) -> pd.DataFrame:
    """What is known of each record of the file, by the line on which it starts."""
    query = "SELECT breaks, blank, lone, short, long, header, totals, final FROM cells"
    records = database.execute(f"{query} ORDER BY rowid").df()
    extents = records["breaks"] + 1
    records.index = pd.Index(layout.header_line + 1 + extents.cumsum() - extents, name="line")
    if not records["final"].any():
        whole = extents.sum() - records["short"].iloc[-1:].sum()
        raise _unsplittable(f"Line {layout.header_line + 1 + whole}", layout)
    return records


def _split(
    database: duckdb.DuckDBPyConnection, body: Path, layout: Layout, positions: list[int]
) -> None:
    """An empty cell is read as '', so that NULL means that the line had ended."""
    cells = [f"c{i}" for i in range(len(layout.names) + _SPARE_CELLS)]
    query = _SPLIT.format(
        kept=", ".join(f"{_TIDY.format(cell=cells[i])} AS tidy{i}" for i in positions),
        header=" AND ".join(f"tidy{i} IS NOT DISTINCT FROM $name{i}" for i in positions),
        last=cells[layout.width - 1],
        spare=", ".join(cells[len(layout.names) :]),
        rest=", ".join(cells[1:]),
    )
    values = {
        "path": str(body),
        "columns": dict.fromkeys(cells, "VARCHAR"),
        "separator": layout.separator,
        "padding": PADDING,
        "totals": _TOTALS,
        "last_line": LAST_LINE,
    }
    try:
        database.execute(query, values | {f"name{i}": layout.names[i] for i in positions})
    except duckdb.InvalidInputException as error:
        found = re.search(r"Line: (\d+)\nOriginal Line: (.{0,40})", str(error))
        line = f"Line {int(found[1]) + layout.header_line} ({found[2]!r})" if found else "A line"
        raise _unsplittable(line, layout) from error


def _unsplittable(line: str, layout: Layout) -> DataError:
    return DataError(
        f"{line} cannot be split into {len(layout.names)} cells at {layout.separator!r}. Close "
        'any open quote, put quotes around a cell that holds the separator, and write "" for a '
        "quote inside such a cell."
    )


def _data_rows(records: pd.DataFrame, layout: Layout) -> np.ndarray:
    """All but empty lines, repeated headers, their titles, notes and a last row of totals."""
    rows = records[~(records["blank"] | records["final"])]
    if layout.width > 1:
        following = rows["header"].where(~rows["lone"]).bfill().eq(True)
        rows = rows[~(rows["lone"] & (rows["short"] | following))]
    rows = rows[~rows["header"]]
    if rows["totals"].sum() == 1 and rows["totals"].iloc[-1]:
        warnings.warn(f"Line {rows.index[-1]} is a row of totals, and was left out.", stacklevel=1)
        rows = rows.iloc[:-1]
    return records.index.isin(rows.index)


def _require_whole(rows: pd.DataFrame, layout: Layout) -> None:
    """With a cell too many or too few, nothing says which values have moved."""
    header = f"the header on line {layout.header_line}"
    if rows["long"].any():
        raise DataError(
            f"Line {rows['long'].idxmax()} has more cells than {header}. Remove the extra cell, "
            f"or put quotes around a cell that holds {layout.separator!r}."
        )
    if rows["short"].any():
        raise DataError(
            f"Line {rows['short'].idxmax()} has fewer cells than {header}. Add an empty cell for "
            "each missing value, or delete the line."
        )
