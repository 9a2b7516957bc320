"""Where the table is in a text file: its separator and its header, from the first lines."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from ergodica.errors import DataError
from ergodica.files.lines import Lines
from ergodica.files.names import loosely, tidy
from ergodica.files.notation import MISSING, Notation, is_number, notation_of

MOST_COLUMNS = 20_000
HEAD_LINES = 200
_HEAD_BYTES = 200_000
# Earlier ones win a tie, since commas and spaces are also common inside cells.
SEPARATORS = "\t;|, "


@dataclass(frozen=True)
class Layout:
    """One way to read the top of a file."""

    separator: str
    header: list[str]
    header_line: int
    body: list[list[str]]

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
        """The number that most rows do have: some programs end each row with a separator."""
        wider = sum(len(row) == len(self.names) + 1 for row in self.body)
        return len(self.names) + (2 * wider > len(self.body))

    @cached_property
    def key(self) -> list[str]:
        """What a repeat of the header has in common with it."""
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


def is_comment(line: str, separator: str) -> bool:
    """Whether the line is a comment or a Markdown fence. `#1` and `#N/A` are cells."""
    first = line.partition(separator)[0] if separator != " " else line
    return re.match(r"#+ +\S|##+[^#\s]|```", first) is not None


def find_layout(lines: Lines, wanted: Collection[str]) -> Layout:
    """The reading whose header holds most of the `wanted` names, and then fits most rows."""
    head = _head(lines)
    if not any(tidy(line).strip(SEPARATORS + '"') for line in head):
        raise DataError("The file is empty. It needs a header, and then a line for each row.")
    # With none in the file, the first stands for a single column.
    separators = [mark for mark in SEPARATORS if mark == "\t" or mark in "".join(head)]
    if declared := re.fullmatch(r'"?sep=([\t -!#-~])"?[,;\t]*\n', head[0], re.IGNORECASE):
        separators, head[0] = [declared[1]], "\n"
    keys = set(map(loosely, wanted))
    layouts = [_layout(head, separator, keys) for separator in separators]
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


def _head(lines: Lines) -> list[str]:
    """The first lines of the file: fewer, for a very wide table."""
    count = int((lines.sizes[:HEAD_LINES].cumsum() <= _HEAD_BYTES).sum())
    return [lines[i] for i in range(min(count + 3, HEAD_LINES, len(lines)))]


def _layout(lines: Sequence[str], separator: str, keys: set[str]) -> Layout:
    """Titles are passed over because they are narrow. A header's first cell may be empty."""
    comments = {i for i, line in enumerate(lines, 1) if is_comment(line, separator)}
    lines = [_uncommented(line, keys) if i in comments else line for i, line in enumerate(lines, 1)]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    numbered = ((reader.line_num, [tidy(cell) for cell in row]) for row in reader)
    rows = {line: row for line, row in numbered if any(row)}
    if not rows:
        raise DataError("The file has no header. Add a line with the columns' names.")

    def merit(line: int) -> tuple[int, bool, int]:
        return _matches(rows[line], keys), line not in comments, sum(map(bool, rows[line][1:]))

    start = max(rows, key=merit)
    body = [row for line, row in rows.items() if line > start and line not in comments]
    return Layout(separator, rows[start], start, body)


def _uncommented(line: str, keys: set[str]) -> str:
    """NumPy writes its header as a comment, but a column may also be called `# of rooms`."""
    named = any(key.startswith("#") and loosely(line).startswith(key) for key in keys)
    return (line if named else line.lstrip("# ")).replace('"', "")


def _matches(row: list[str], keys: set[str]) -> int:
    return len({cell.casefold() for cell in row} & keys)


def _agreement(layout: Layout) -> int:
    """How many lines, the header among them, are split into the same number of cells."""
    width = len(layout.names)
    return 1 + sum(len(row) == width for row in layout.body) if len(layout.header) > 1 else 0
