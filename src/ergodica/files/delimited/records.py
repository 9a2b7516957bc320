"""The lines below the header that may be something other than a plain row."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from ergodica.errors import DataError
from ergodica.files.delimited.layout import TextLayout, is_comment
from ergodica.files.delimited.lines import Lines, loose_cells
from ergodica.files.delimited.notes import Note
from ergodica.files.delimited.totals import total_pattern
from ergodica.files.names import PADDING, loosely, tidy
from ergodica.files.notation import MISSING, is_number

_UNIT = re.compile(r"\(?(1/|[^\W\d_]|[%‰°]|[$€£¥](?! ?[-\d.])).{0,24}|\[.*\]|\(-\)")


class TextRecord(NamedTuple):
    """Cells, and their lines: several, if a quoted cell holds line breaks."""

    cells: list[str]
    lines: range
    like: Note | None = None
    """What it looks like, or None if it looks like a row."""
    doubt: Note | None = None
    """The warning to give if it is read as a row."""


def unusual_records(lines: Lines, layout: TextLayout, na: Collection[str]) -> Iterator[TextRecord]:
    """The records that may not be plain rows, in order. All others have the right cell count."""
    end = layout.header_line
    for start in _suspects(lines, layout):
        if start >= end:
            record = _record(lines, start, layout)
            if start == layout.header_line and _are_units(record, layout, na):
                record = record._replace(like=Note.UNITS)
            end = record.lines.stop
            yield record


def rows_within(span: range, lines: Lines, layout: TextLayout) -> list[bool]:
    """Whether each line would be a row if it stood alone."""
    return [layout.fits(loose_cells(lines[i], layout.separator)) for i in span]


def _suspects(lines: Lines, layout: TextLayout) -> list[int]:
    """The lines that need parsing in Python, found by a few quick passes over the bytes."""
    suspect = lines.cell_counts(layout.separator) != layout.cells
    suspect[layout.header_line : layout.header_line + 1] = True  # It may hold units.
    if layout.cells > len(layout.names):
        suspect |= ~lines.end_in(layout.separator)
    if layout.separator == " ":  # A run of spaces is one separator.
        suspect[lines.matching(" ", r"(?<=[ \n] )")] = True
    mark, name = re.escape(layout.separator), re.escape(next(filter(None, layout.names)).split()[0])
    gap = rf'(?:\xef\xbb\xbf|)[ \t"{mark}]*+'
    alone = rf'[^{mark}\n]*+[ \t"{mark}]*+\n' if layout.width > 1 else rf"{gap}\n"
    numbered = all(cell.startswith("#") for cell in layout.sample(0))
    words = rf"(?i:{name}|(?=[a-z]){total_pattern(layout)})(?!\w)"
    opening = f"#{'(?![0-9])' * numbered}|`|{words}"
    suspect[lines.matching("\n", f"{alone}|{gap}(?:{opening})")] = True
    if layout.separator != " ":  # Two numbers in one cell.
        suspect[lines.matching(" ", rf"(?<=[0-9] )-?[0-9][0-9.,]*{mark}")] = True
    return np.flatnonzero(suspect).tolist()


def _record(lines: Lines, start: int, layout: TextLayout) -> TextRecord:
    """The record that starts on this line.

    A quote is taken as stray if CSV cannot read it, or if it would join lines that are mostly rows.
    """
    line, separator = lines[start], layout.separator
    record = lines.record(start, separator)
    cells, end = record or (loose_cells(line, separator), start + 1)
    is_marked = is_comment(line, separator)
    if is_marked and not (line[0] == "#" and end == start + 1 and layout.fits(cells)):
        return TextRecord([], range(start, start + 1), Note.COMMENT)
    doubt = None if record else Note.QUOTE
    if end > start + 1 and sum(rows := rows_within(range(start, end), lines, layout)) > 1:
        doubt = Note.JOINED
        if rows[0] and 2 * sum(rows) > len(rows):
            cells, end, doubt = loose_cells(line, separator), start + 1, Note.QUOTE
    like = _likeness(cells, line, layout)
    if doubt is Note.QUOTE and not like and not layout.fits(cells):
        raise DataError(
            f"Line {start + 1} cannot be split into cells at {separator!r}. Close any open quote, "
            'and write "" for a quote inside a quoted cell.'
        )
    if is_marked or (line.startswith("#") and is_number(cells[0][1:]) and 0 in layout.numeric):
        doubt = Note.HASH
    return TextRecord(cells, range(start, end), like, doubt)


def _likeness(cells: list[str], line: str, layout: TextLayout) -> Note | None:
    filled = (cell for cell in cells if cell.strip(PADDING))
    first, second = loosely(next(filled, "")), next(filled, None)
    if not first:
        return Note.EMPTY
    if first == layout.key[0] and [*filter(None, map(loosely, cells))] == layout.key:
        # Alone in a column of labels it is one of them, as `smoker` is beside `non-smoker`.
        return Note.HEADER if len(cells) > 1 or layout.numeric else None
    if all(re.fullmatch(r"\s*(:?[-=+]{3,}:?\s*)?", cell) for cell in cells) and second:  # A rule.
        return Note.COMMENT
    if line.startswith("#") and len(cells) != len(layout.names) and not first[1:].isdigit():
        return Note.COMMENT
    if layout.width > 1 and second is None and cells[0].strip(PADDING) and not is_number(first):
        return Note.TEXT
    if layout.excess(cells) and re.match(r"[^\W\d]\S* \S", first):
        return Note.TEXT
    return Note.TOTALS if re.fullmatch(f"{total_pattern(layout)} ?:?", first) else None


def _are_units(record: TextRecord, layout: TextLayout, na: Collection[str]) -> bool:
    """Whether the record is a row of units: words above the numbers, and nothing like data.

    A single word may as well be a bad cell, unless it is in brackets.
    """
    cells = ["" if (text := tidy(cell)) in (*MISSING, *na) else text for cell in record.cells]
    words = layout.words(cells)
    for i, text in enumerate(cells):
        if is_number(text) if i in layout.numeric else text[:1].isdigit():
            return False
        if i not in layout.numeric and text in layout.sample(i)[1:]:
            return False
    is_plain = len(words) > 1 or any(word[0] in "[(" for word in words)
    return is_plain and all(map(_UNIT.fullmatch, words)) and record.like in (None, Note.TEXT)
