"""Telling a text file's rows of data from the lines around them, and splitting them into cells."""

import io
import warnings
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ergodica.errors import DataError
from ergodica.files.delimited.layout import TextLayout
from ergodica.files.delimited.lines import Lines
from ergodica.files.delimited.notes import Note, announce
from ergodica.files.delimited.records import TextRecord, rows_within, unusual_records
from ergodica.files.delimited.totals import is_lone_summary, lines_of_totals
from ergodica.files.notation import Notation, is_number

# Before pandas 3.1 the default drops digits, and from then on the option is deprecated.
_FLOAT_PRECISION = "round_trip" if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else None


@dataclass(frozen=True)
class Body:
    """The rows of data alone, all with the same number of cells, and the lines they came from."""

    layout: TextLayout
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
                float_precision=_FLOAT_PRECISION,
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
    lines: Lines,
    layout: TextLayout,
    source: str,
    positions: Collection[int],
    na: Collection[str],
    every_row: bool,
) -> Body:
    """The rows of data among `lines`. All others are announced, but for empty ones at the end."""
    notes, header = defaultdict[Note, list[int]](list), layout.header_lines
    notes[Note.ABOVE] += range(header.start)
    if any(rows_within(header[1:], lines, layout)):
        notes[Note.JOINED] += header
    records = list(unusual_records(lines, layout, na))
    kept, changes = np.arange(len(lines)) >= header.stop, {}
    for record, is_row in zip(records, _are_rows(records, lines, layout, every_row), strict=True):
        start = record.lines.start
        kept[start + is_row : record.lines.stop] = False
        if note := record.doubt if is_row else record.like:
            notes[note] += record.lines
        if is_row:
            changes[start] = _whole_row(record, start + 1, layout)
            _check_for_shift(record.cells, start + 1, layout, positions)
    last = next(i for i in reversed(range(len(lines))) if lines[i].strip())
    notes[Note.EMPTY] = [line for line in notes[Note.EMPTY] if line <= last]
    if not every_row:
        totals = [record.lines.start for record in records if record.like is Note.TOTALS]
        totals += [last] * is_lone_summary(lines, layout, last)
        notes[Note.SUBTOTALS] += (i for i in totals + lines_of_totals(lines, layout) if kept[i])
    announce(notes, lines, source)
    changes |= dict.fromkeys(np.flatnonzero(~kept).tolist(), "")
    return Body(layout, lines.edited(changes), pd.Index(np.flatnonzero(kept) + 1, name="line"))


def _are_rows(
    records: list[TextRecord], lines: Lines, layout: TextLayout, every_row: bool
) -> list[bool]:
    """Whether each record is a row, found from the end up, since that can depend on the next."""
    totals = sum(record.like is Note.TOTALS for record in records)
    spacers = sum(record.like is Note.EMPTY and len(record.cells) > 1 for record in records)
    after_a_gap = {record.lines.stop for record in records if record.like is Note.EMPTY}
    found, below, end = [], "nothing", len(lines)
    for cells, span, like, _ in reversed(records):
        below, end = below if span.stop == end else "a row", span.start
        if like is Note.EMPTY and not lines[span.start].strip(" \n"):
            is_row = layout.width == 1 and below == "a row"  # That is how it marks a missing value.
        elif like is Note.EMPTY:  # Spreadsheets leave runs of empty cells below a table.
            within = below == "a row" or (below == "nothing" and spacers == 1)
            is_row = layout.width == 1 or (every_row and within)
        elif like is Note.TEXT and layout.excess(cells) and not any(cells[1:]):
            is_row = every_row and below == "a row"  # To be refused, or rows would be out of step.
        elif like is Note.TEXT:  # It may be a row, whole or faulty.
            is_apart = span.start in after_a_gap or 0 in layout.numeric
            is_row = below != "a header" and (every_row or below == "a row" or not is_apart)
        elif like is Note.TOTALS:
            is_last = below == "nothing" and span.start > layout.header_line + 1
            is_row = every_row or not (is_last and (totals == 1 or 0 in layout.numeric))
        else:
            is_row = like is None
        below = "a row" if is_row else "a header" if like is Note.HEADER else below
        found.append(is_row)
    return found[::-1]


def _whole_row(record: TextRecord, line: int, layout: TextLayout) -> str:
    """The record as one line with every cell quoted. Too many or too few cells are refused."""
    excess, header = layout.excess(record.cells), layout.header_line
    if excess > 0:
        raise DataError(
            f"Line {line} has more cells than the header on line {header}. Remove the extra cell, "
            f"or put quotes around a cell that holds {layout.separator!r}."
        )
    if excess < 0 and record.like is not Note.EMPTY:
        raise DataError(
            f"Line {line} has fewer cells than the header on line {header}. Add an empty cell for "
            "each missing value, or delete the line."
        )
    cells = [cell.replace('"', '""') for cell in record.cells[: len(layout.names)]]
    cells += [""] * (layout.cells - len(cells))
    return '"' + f'"{layout.separator}"'.join(cells) + '"\n'


def _check_for_shift(
    cells: list[str], line: int, layout: TextLayout, positions: Collection[int]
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
