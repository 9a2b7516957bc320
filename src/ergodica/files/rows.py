"""Telling a text file's rows of data from the lines around them, and splitting them into cells."""

import io
import warnings
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ergodica.errors import DataError
from ergodica.files.layout import Layout
from ergodica.files.lines import Lines
from ergodica.files.names import PADDING
from ergodica.files.notation import Notation, is_number
from ergodica.files.records import Kind, ParsedLine, unusual_records

_BLANK = (Kind.EMPTY, Kind.SPACER)


@dataclass(frozen=True)
class Body:
    """The rows of data alone, all with the same number of cells, and the lines they came from."""

    layout: Layout
    text: bytes
    lines: pd.Index

    def cells(self, positions: Collection[int]) -> dict[int, pd.Series]:
        """The text of these columns."""
        return self._split(positions, dtype=object, na_filter=False)

    def decimals(
        self, positions: Collection[int], notation: Notation, missing: list[str]
    ) -> dict[int, pd.Series]:
        """Those of these columns that hold only plain numbers, read without a string for each."""
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            columns = self._split(
                positions,
                decimal=notation.decimal,
                na_values=missing,
                keep_default_na=False,
            )
        return {i: column for i, column in columns.items() if column.dtype == np.float64}

    def _split(self, positions: Collection[int], **options: Any) -> dict[int, pd.Series]:
        if not (positions and self.text):
            return {i: pd.Series(index=self.lines, dtype=object) for i in positions}
        table = pd.read_csv(
            io.BytesIO(self.text),
            sep=self.layout.separator,
            header=None,
            usecols=list(positions),
            skipinitialspace=True,
            skip_blank_lines=False,
            **options,
        ).set_axis(self.lines)
        return {i: table[i] for i in positions}


def find_body(
    lines: Lines, layout: Layout, positions: Collection[int], na: Collection[str], every_row: bool
) -> Body:
    """The rows of data among `lines`. `positions` are the columns in use."""
    records = unusual_records(lines, layout, na)
    kept = np.arange(len(lines)) >= layout.header_line
    for start, record in records.items():
        kept[start + 1 : record.end] = False
    kept[_not_rows(records, len(lines), layout, every_row)] = False
    changes = dict.fromkeys(np.flatnonzero(~kept).tolist(), "")
    for start, record in records.items():
        if kept[start]:
            changes[start] = _whole_row(record, start + 1, layout)
            _check_for_shift(record.cells, start + 1, layout, positions)
            _check_for_hash(record.cells, start + 1, layout)
    return Body(layout, lines.edited(changes), pd.Index(np.flatnonzero(kept) + 1, name="line"))


def _not_rows(
    records: dict[int, ParsedLine], end: int, layout: Layout, every_row: bool
) -> list[int]:
    """The lines to skip, found from the `end` up, since a line's kind can depend on the next."""
    kinds = Counter(record.kind for record in records.values())
    after_a_gap = {record.end for record in records.values() if record.kind in _BLANK}
    left_out, notes, below = [], [], None
    for start, (kind, _, stop) in reversed(records.items()):
        below, end = below if stop == end else Kind.ROW, start
        match kind:
            case Kind.EMPTY:  # In a single column, this is how a missing value is written.
                is_row = layout.width == 1 and below is Kind.ROW
            case Kind.SPACER:  # Spreadsheets leave runs of these below a table.
                within = below is Kind.ROW or (below is None and kinds[kind] == 1)
                is_row = layout.width == 1 or (every_row and within)
            case Kind.DOUBTFUL:
                is_footnote = below is None and start in after_a_gap and not every_row
                is_row = not (is_footnote or below is Kind.HEADER)
            case Kind.NOTE:  # Better refused as too short than to put later rows out of step.
                is_row = every_row and below is Kind.ROW
            case Kind.TOTALS:
                is_last = below is None and start > layout.header_line + 1
                is_row = every_row or not (is_last and (kinds[kind] == 1 or 0 in layout.numeric))
            case _:
                is_row = kind is Kind.ROW
        if is_row:
            below = Kind.ROW
            continue
        left_out.append(start)
        if kind is Kind.HEADER:
            below = kind
        elif kind in (Kind.TOTALS, Kind.UNITS):
            message = f"Line {start + 1} is a row of {kind.name.lower()}, and was left out."
            warnings.warn(message, stacklevel=1)
        elif kind in (Kind.NOTE, Kind.DOUBTFUL) and below is not Kind.HEADER:
            notes.append(start)
    if notes:
        more = f", as were {len(notes) - 1:,} more" if len(notes) > 1 else ""
        note = f"Line {notes[-1] + 1} ({records[notes[-1]].cells[0][:40]!r})"
        warnings.warn(f"{note} was taken for a note, and left out{more}.", stacklevel=1)
    return left_out


def _whole_row(record: ParsedLine, line: int, layout: Layout) -> str:
    """With a cell too many or too few, nothing says which values have moved."""
    cells, count, header = record.cells, len(layout.names), layout.header_line
    if "".join(cells[count:]).strip(PADDING):
        raise DataError(
            f"Line {line} has more cells than the header on line {header}. Remove the extra cell, "
            f"or put quotes around a cell that holds {layout.separator!r}."
        )
    if len(cells) < layout.width and record.kind not in _BLANK:
        raise DataError(
            f"Line {line} has fewer cells than the header on line {header}. Add an empty cell for "
            "each missing value, or delete the line."
        )
    cells = [cell.replace('"', '""') for cell in cells[:count]]
    cells += [""] * (layout.cells - len(cells))
    return '"' + f'"{layout.separator}"'.join(cells) + '"\n'


def _check_for_hash(cells: list[str], line: int, layout: Layout) -> None:
    if cells and cells[0].startswith("#") and is_number(cells[0][1:]) and 0 in layout.numeric:
        advice = "If it is a comment, put a space after the #"
        warnings.warn(f"Line {line} was read as a row. {advice}.", stacklevel=1)


def _check_for_shift(
    cells: list[str], line: int, layout: Layout, positions: Collection[int]
) -> None:
    """Look for a lost separator: two numbers in one cell, and an empty cell further on."""
    if "" not in cells:
        return
    for i, cell in enumerate(cells):
        parts = cell.split()
        if len(parts) == 2 and all(map(is_number, parts)) and not is_number(cell.strip()):
            gap = cells.index("", i) if "" in cells[i:] else i
            moved = [layout.names[j] for j in positions if i < j < gap]
            if moved and i in layout.numeric:
                warnings.warn(
                    f"Line {line} holds {cell!r} under `{layout.names[i]}`, and an empty cell "
                    f"further on. If a separator was lost there, `{moved[0]}` has the next "
                    "column's value: correct the line.",
                    stacklevel=1,
                )
