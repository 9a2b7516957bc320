"""Where the table is in a text file: its separator and its header, from the first lines."""

import csv
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain

from ergodica.errors import DataError
from ergodica.files.names import loosely, tidy
from ergodica.files.notation import Notation, is_number, notation_of

HEAD_LINES = 200
# Earlier ones win a tie, since commas and spaces are also common inside cells.
SEPARATORS = "\t;|, "


@dataclass(frozen=True)
class Layout:
    """One way to read the top of a file."""

    separator: str
    header: list[str]
    header_line: int
    body: list[list[str]]

    @property
    def names(self) -> list[str]:
        """A name for each cell of a row. R's `write.table` gives its row names no header cell."""
        wider = all(len(row) == len(self.header) + 1 for row in self.body)
        keyed = len({row[0] for row in self.body}) == len(self.body) > 1
        if wider and keyed and any(row[-1] for row in self.body):
            return ["", *self.header]
        return self.header

    @property
    def width(self) -> int:
        """The number of cells that a row must have: up to the last one with a name."""
        return max(i + 1 for i, name in enumerate(self.names) if name)

    @property
    def notation(self) -> Notation | None:
        return notation_of(chain.from_iterable(self.body))


def find_layout(lines: Sequence[str], wanted: Collection[str]) -> Layout:
    """The reading whose header holds most of the `wanted` names, and then fits most rows."""
    if not any(tidy(line).strip(SEPARATORS + '"') for line in lines):
        raise DataError("The file is empty. It needs a header, and then a line for each row.")
    layouts = [_layout(lines, separator, wanted) for separator in SEPARATORS]
    best = max(layouts, key=lambda layout: (_matches(layout.header, wanted), _agreement(layout)))
    if not _matches(best.header, wanted) and all(map(is_number, filter(None, best.header))):
        raise DataError(
            f"Line {best.header_line} holds numbers where the column names should be. "
            "Add a header line above it."
        )
    return best


def _layout(lines: Sequence[str], separator: str, wanted: Collection[str]) -> Layout:
    """Titles are passed over because they are narrow. A header's first cell may be empty."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    numbered = ((reader.line_num, [tidy(cell) for cell in row]) for row in reader)
    rows = {line: row for line, row in numbered if any(row)}
    start = max(
        rows, key=lambda line: (_matches(rows[line], wanted), sum(map(bool, rows[line][1:])))
    )
    return Layout(separator, rows[start], start, [rows[line] for line in rows if line > start])


def _matches(row: list[str], wanted: Collection[str]) -> int:
    return len({cell.casefold() for cell in row} & set(map(loosely, wanted)))


def _agreement(layout: Layout) -> int:
    """How many lines, the header among them, are split into the same number of cells."""
    width = len(layout.names)
    return 1 + sum(len(row) == width for row in layout.body) if len(layout.header) > 1 else 0
