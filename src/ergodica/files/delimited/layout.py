"""Where the table is in a text file: its separator and its header, from the first lines."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from ergodica.errors import DataError
from ergodica.files.delimited.lines import Lines, loose_cells
from ergodica.files.names import PADDING, loosely, tidy
from ergodica.files.notation import MISSING, MISSING_NUMBER, Notation, is_number, notation_of

MOST_COLUMNS = 20_000
HEAD_LINES = 200
_HEAD_BYTES = 200_000
# Earlier ones win a tie, since commas and spaces are also common inside cells.
SEPARATORS = "\t;|, "


@dataclass(frozen=True)
class TextLayout:
    """One reading of a file's first lines: a separator, the header, and the rows below it."""

    separator: str
    header: list[str]
    header_lines: range  # More than one, if a name holds a line break.
    body: list[list[str]]

    @property
    def header_line(self) -> int:
        """The header's last line, counted from 1."""
        return self.header_lines.stop

    @cached_property
    def names(self) -> list[str]:
        """A name for each cell of a row. R's `write.table` gives its row names no header cell."""
        wider = all(len(row) == len(self.header) + 1 for row in self.body)
        keyed = len({row[0] for row in self.body}) == len(self.body) > 1
        # A decimal comma with no quotes around it also makes a row one cell wider.
        named = self.separator != "," or all(
            row[0] == str(i) or not is_number(row[0]) for i, row in enumerate(self.body, 1)
        )
        if wider and keyed and named and any(row[-1] for row in self.body):
            return ["", *self.header]
        return self.header

    @cached_property
    def width(self) -> int:
        """The number of cells that a row must have: up to the last one with a name."""
        return max(i + 1 for i, name in enumerate(self.names) if name)

    @cached_property
    def cells(self) -> int:
        """The number of cells that most rows have. Some programs end each row with a separator."""
        wider = sum(len(row) == len(self.names) + 1 for row in self.body)
        return len(self.names) + (2 * wider > len(self.body))

    @cached_property
    def key(self) -> list[str]:
        """The header's names in loose spelling, by which a repeat of the header is known."""
        return [loosely(name) for name in self.header if name]

    @cached_property
    def notation(self) -> Notation | None:
        return notation_of(chain.from_iterable(self.body))

    def sample(self, position: int) -> list[str]:
        """The first cells of a column that are not missing."""
        cells = (row[position] for row in self.body if position < len(row))
        return [cell for cell in cells if cell not in MISSING]

    @cached_property
    def numeric(self) -> set[int]:
        """The positions of the columns that start with mostly numbers."""
        samples = enumerate(map(self.sample, range(len(self.names))))
        return {i for i, cells in samples if 2 * sum(map(is_number, cells)) > len(cells)}

    def words(self, cells: list[str]) -> list[str]:
        """Those of a line's cells that hold text, in columns of numbers."""
        texts = (tidy(cell) for i, cell in enumerate(cells) if i in self.numeric)
        filled = (x for x in texts if x not in MISSING and x.lower() not in MISSING_NUMBER)
        return [text for text in filled if not is_number(text)]

    def excess(self, cells: list[str]) -> int:
        """1 if a line has too many cells, −1 if too few, and otherwise 0."""
        return bool("".join(cells[len(self.names) :]).strip(PADDING)) - (len(cells) < self.width)

    def fits(self, cells: list[str]) -> bool:
        """Whether a line looks like the rows: as many cells, and numbers where they have them."""
        return not (self.excess(cells) or self.words(cells))


def is_comment(line: str, separator: str) -> bool:
    """Whether the line starts as a comment or a Markdown fence does. `#1` and `#N/A` are cells."""
    first = line.partition(separator)[0] if separator != " " else line
    return re.match(r"#+ +\S|##+[^#\s]|```", first) is not None


def find_layout(lines: Lines, wanted: Collection[str], marks: str = SEPARATORS) -> TextLayout:
    """The reading whose header holds most of the `wanted` names, and then fits most rows."""
    count = int((lines.sizes[:HEAD_LINES].cumsum() <= _HEAD_BYTES).sum())
    head = range(min(count + 3, HEAD_LINES, len(lines)))  # Fewer lines, for a very wide table.
    text = "".join(lines[i] for i in head)
    if not tidy(text).strip(SEPARATORS + '"'):
        raise DataError("The file is empty. It needs a header, and then a line for each row.")
    # With none in the file, the first stands for a single column.
    separators = [mark for mark in marks if mark == marks[0] or mark in text]
    if declared := re.match(r'"?sep=([\t -!#-~])"?[,;\t]*\n', text, re.IGNORECASE):
        separators, head = [declared[1]], head[1:]
    keys = set(map(loosely, wanted))
    layouts = [_layout(lines, head, separator, keys) for separator in separators]
    best = max(layouts, key=lambda layout: (_matches(layout.header, keys), _agreement(layout)))
    if not _matches(best.header, keys) and all(map(is_number, filter(None, best.header))):
        raise DataError(
            f"Line {best.header_line} holds numbers where the column names should be. "
            "Add a header line above it."
        )
    if len(best.header) > MOST_COLUMNS:
        raise DataError(
            f"Line {best.header_line} has {len(best.header):,} columns; the limit is "
            f"{MOST_COLUMNS:,}. Save only the columns that you need, or use Parquet."
        )
    return best


def _layout(lines: Lines, head: range, separator: str, keys: set[str]) -> TextLayout:
    """The layout under one separator.

    The header is the line with most of `keys`, then the widest.
    """
    comments = {i for i in head if is_comment(lines[i], separator)}
    rows, start = dict[range, list[str]](), head.start
    while start < head.stop:
        line = _uncommented(lines[start], keys) if start in comments else lines[start]
        record = None if start in comments else lines.record(start, separator)
        cells, end = record or (loose_cells(line, separator), start + 1)
        if any(row := [tidy(cell) for cell in cells]):
            rows[range(start, end)] = row
        start = end
    if not rows:
        raise DataError("The file has no header. Add a line with the columns' names.")

    def merit(span: range) -> tuple[int, bool, int]:
        return _matches(rows[span], keys), span[0] not in comments, sum(map(bool, rows[span][1:]))

    header = max(rows, key=merit)
    body = [row for span, row in rows.items() if span[0] > header[0] and span[0] not in comments]
    return TextLayout(separator, rows[header], header, body)


def _uncommented(line: str, keys: set[str]) -> str:
    """The line without the `#` that NumPy puts before a header, unless a name starts with one."""
    named = any(key.startswith("#") and loosely(line).startswith(key) for key in keys)
    return line if named else line.lstrip("# ")


def _matches(row: list[str], keys: set[str]) -> int:
    return len({cell.casefold() for cell in row} & keys)


def _agreement(layout: TextLayout) -> int:
    """How many lines, the header among them, are split into the same number of cells."""
    width = len(layout.names)
    return 1 + sum(len(row) == width for row in layout.body) if len(layout.header) > 1 else 0
