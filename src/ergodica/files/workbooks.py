"""A workbook's table as CSV, so that its titles, totals and cells follow the rules for text."""

import csv
import io
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ergodica.errors import DataError
from ergodica.files.delimited.layout import HEAD_LINES
from ergodica.files.names import loosely

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def sheet_as_csv(data: bytes, path: Path, wanted: Collection[str]) -> str:
    """The one sheet that has the `wanted` columns, with a line for each of its rows."""
    from python_calamine import load_workbook

    book = load_workbook(io.BytesIO(data))
    # The reader cannot give the merged cells of an OpenDocument file.
    has_merges = ".ods" not in map(str.lower, path.suffixes)
    every = (
        book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in book.sheet_names
    )
    sheets = [sheet for sheet in every if sheet.start]
    if not sheets:
        return ""
    keys = set(map(loosely, wanted))
    matches = {sheet.name: _matches(sheet, keys) for sheet in sheets}
    chosen = max(sheets, key=lambda sheet: matches[sheet.name])
    if len(whole := [repr(name) for name, count in matches.items() if count == len(keys)]) > 1:
        raise DataError(
            f"The sheets {', '.join(whole)} of {path} all have the columns in use. Put the rows "
            "to read on one sheet, and save it in a file of its own."
        )
    if others := [repr(sheet.name) for sheet in sheets if sheet is not chosen]:
        message = f"Read the sheet {chosen.name!r} of {path}, and left out {', '.join(others)}."
        warnings.warn(message, stacklevel=1)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_as_text, row) for row in _rows(chosen))
    return text.getvalue()


def _matches(sheet: Any, keys: set[str]) -> int:
    head = sheet.to_python(nrows=HEAD_LINES)
    return max(len(keys.intersection(loosely(str(cell)) for cell in row)) for row in head)


def _rows(sheet: Any) -> list[list[Any]]:
    """The sheet's rows from row 1, and from the first column in use.

    A merged cell's value goes to each of its rows.
    """
    rows = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return [row[sheet.start[1] :] for row in rows]


def _as_text(cell: Any) -> str:
    is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) <= 2**53
    return " ".join(str(int(cell) if is_whole else cell).splitlines())
