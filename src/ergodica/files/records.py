"""The lines below the header that may be something other than a plain row."""

import csv
import re
from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ergodica.errors import DataError
from ergodica.files.layout import Layout, is_comment
from ergodica.files.lines import Lines
from ergodica.files.names import PADDING, loosely, tidy
from ergodica.files.notation import MISSING, MISSING_NUMBER, is_number

_TOTALS = "(?:grand )?total[es]?|totaal|sum|summe|somme|suma|gesamt"
_AVERAGES = "mean|average|avg|median"  # These may be labels, so they count only below numbers.
_UNIT = re.compile(r"\(?(1/|[^\W\d_]|[%‰°]|[$€£¥](?! ?[-\d.])).{0,24}|\[.*\]|\(-\)")


class Kind(Enum):
    ROW = auto()
    EMPTY = auto()
    SPACER = auto()  # Empty cells, where an empty line has none.
    COMMENT = auto()
    HEADER = auto()
    NOTE = auto()
    DOUBTFUL = auto()  # A note that is padded or holds a separator, or else a faulty row.
    TOTALS = auto()
    UNITS = auto()


class ParsedLine(NamedTuple):
    """A CSV record. `end` is the line after it: a quoted cell may hold line breaks."""

    kind: Kind
    cells: list[str]
    end: int


def unusual_records(lines: Lines, layout: Layout, na: Collection[str]) -> dict[int, ParsedLine]:
    """Records that may not be plain rows, by first line. All others have the right cell count."""
    records, end = {}, layout.header_line
    for start in _suspects(lines, layout):
        if start >= end:
            records[start] = _record(lines, start, layout)
            end = records[start].end
    first = records.get(layout.header_line)
    if first and first.kind in (Kind.ROW, Kind.DOUBTFUL) and _are_units(first.cells, layout, na):
        records[layout.header_line] = first._replace(kind=Kind.UNITS)
    return records


def _are_units(cells: list[str], layout: Layout, na: Collection[str]) -> bool:
    """Words over the numbers, and nothing that a row of data has.

    A single word may as well be a bad cell, unless it is in brackets.
    """
    texts = {i: text for i, cell in enumerate(cells) if (text := tidy(cell)) not in (*MISSING, *na)}
    words = [t for i, t in texts.items() if i in layout.numeric and t.lower() not in MISSING_NUMBER]
    others = {i: text for i, text in texts.items() if i not in layout.numeric}
    if any(is_number(word) or not _UNIT.fullmatch(word) for word in words):
        return False
    if any(text[0].isdigit() or text in layout.sample(i)[1:] for i, text in others.items()):
        return False
    return len(words) > 1 or any(word[0] in "[(" for word in words)


def _suspects(lines: Lines, layout: Layout) -> list[int]:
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
    opening = rf"#{'(?![0-9])' * numbered}|`|(?i:{name}|{_totals(layout)})(?!\w)"
    suspect[lines.matching("\n", f"{alone}|{gap}(?:{opening})")] = True
    if layout.separator != " ":  # Two numbers in one cell.
        suspect[lines.matching(" ", rf"(?<=[0-9] )-?[0-9][0-9.,]*{mark}")] = True
    return np.flatnonzero(suspect).tolist()


def _record(lines: Lines, start: int, layout: Layout) -> ParsedLine:
    line, separator = lines[start], layout.separator
    if is_comment(line, separator):
        return ParsedLine(Kind.COMMENT, [], start + 1)
    rest = (_close_up(lines[i], separator) for i in range(start, len(lines)))
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error as error:
        raise DataError(
            f"Line {start + 1} cannot be split into cells at {separator!r}. Close any open quote, "
            'and write "" for a quote inside a quoted cell.'
        ) from error
    return ParsedLine(_kind(cells, line, layout), cells, start + reader.line_num)


def _close_up(line: str, separator: str) -> str:
    """Without the spaces that follow a closing quote."""
    pattern = rf'(?<![{re.escape(separator)}"])(?<!^)" +(?={re.escape(separator)}|$)'
    return re.sub(pattern, '"', line) if '" ' in line else line


def _kind(cells: list[str], line: str, layout: Layout) -> Kind:
    filled = (cell for cell in cells if cell.strip(PADDING))
    first, second = loosely(next(filled, "")), next(filled, None)
    if not first:
        return Kind.SPACER if len(cells) > 1 or '"' in line else Kind.EMPTY
    if first == layout.key[0] and [*filter(None, map(loosely, cells))] == layout.key:
        # Alone in a column of labels it is one of them, as `smoker` is beside `non-smoker`.
        return Kind.HEADER if len(cells) > 1 or layout.numeric else Kind.ROW
    if all(re.fullmatch(r"\s*([-=+]{3,}\s*)?", cell) for cell in cells) and second:  # A rule.
        return Kind.COMMENT
    if line.startswith("#") and len(cells) != len(layout.names) and not first[1:].isdigit():
        return Kind.COMMENT
    if layout.width > 1 and second is None and cells[0].strip(PADDING) and not is_number(first):
        return Kind.NOTE if len(cells) < layout.width else Kind.DOUBTFUL
    if len(cells) < layout.width and re.match(r"[^\W\d]\S* \S", first):
        return Kind.DOUBTFUL
    return Kind.TOTALS if re.fullmatch(f"({_totals(layout)}) ?:?", first) else Kind.ROW


def _totals(layout: Layout) -> str:
    return f"{_TOTALS}|{_AVERAGES}" if 0 in layout.numeric else _TOTALS
