"""The lines of a text, found without making an object of each."""

import csv
import re
import string
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from ergodica.errors import DataError

LONGEST_LINE = 2_000_000
_BLOCK_LINES = 10_000
_NOT_LETTERS = bytes(set(range(256)) - set(string.ascii_letters.encode()))


class Lines:
    """Text in UTF-8, by line, counted from 0. Each line ends in a line feed."""

    def __init__(self, text: bytes) -> None:
        # Exports of fixed width pad their cells with NUL, at which a C parser would stop.
        self._text = text.replace(b"\0", b" ") + (b"" if text.endswith(b"\n") else b"\n")
        self._starts = _line_starts(self._text)
        self.sizes = np.diff(self._starts)
        if self.sizes.max() > LONGEST_LINE:
            raise DataError(
                f"Line {self.sizes.argmax() + 1} is longer than the limit of {LONGEST_LINE:,} "
                "bytes. Save only the columns that you need, with a line for each row."
            )

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, line: int) -> str:
        return self._text[self._starts[line] : self._starts[line + 1]].decode()

    def record(self, start: int, separator: str) -> tuple[list[str], int] | None:
        """The cells of the CSV record that starts here, and the line after it, if it is valid."""
        rest = (_close_up(self[i], separator) for i in range(start, len(self)))
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            return next(reader), start + reader.line_num
        except csv.Error:
            return None

    def matching(self, first: str, rest: str) -> np.ndarray:
        """The lines on which a match of the pattern `rest` follows the character `first`."""
        if first.encode() not in self._text:
            return np.zeros(0, int)
        return self._lines_with(f"{first}(?={rest})", self._text)

    def with_words(self, patterns: Mapping[str, str]) -> list[int]:
        """The lines on which one of the words, in any case, is followed by its pattern."""
        letters = self._text.translate(None, _NOT_LETTERS).lower()  # Much less to search.
        present = [word + rest for word, rest in patterns.items() if word.encode() in letters]
        text = self._text.lower() if present else b""
        return sorted({line for x in present for line in self._lines_with(x, text).tolist()})

    def _lines_with(self, pattern: str, text: bytes) -> np.ndarray:
        places = np.fromiter((match.end() for match in re.finditer(pattern.encode(), text)), int)
        return np.searchsorted(self._starts[:-1], places, "right") - 1

    def cell_counts(self, separator: str) -> np.ndarray:
        """The cells on each line, or 0 where a quote is open, or is not at the edge of a cell."""
        edges = [*self._starts[:-1:_BLOCK_LINES], len(self._text)]
        return np.concatenate(
            [_cell_counts(self._text[a:b], separator) for a, b in pairwise(edges)]
        )

    def end_in(self, character: str) -> np.ndarray:
        return np.frombuffer(self._text, np.uint8)[self._starts[1:] - 2] == ord(character)

    def edited(self, changes: Mapping[int, str]) -> bytes:
        """The text, with these lines replaced."""
        text, pieces, done = memoryview(self._text), [], 0
        for line in sorted(changes):
            pieces += [text[done : self._starts[line]], memoryview(changes[line].encode())]
            done = self._starts[line + 1]
        return b"".join([*pieces, text[done:]])


def loose_cells(line: str, separator: str) -> list[str]:
    """The line's cells, split at every separator whether or not it is between quotes."""
    reader = csv.reader([line], delimiter=separator, skipinitialspace=True, quoting=csv.QUOTE_NONE)
    return [cell.strip('" ') if cell.startswith('"') else cell for cell in next(reader)]


def _close_up(line: str, separator: str) -> str:
    """The line without the spaces that follow a closing quote."""
    pattern = rf'(?<![{re.escape(separator)}"])(?<!^)" +(?={re.escape(separator)}|$)'
    return re.sub(pattern, '"', line) if '" ' in line else line


def _cell_counts(text: bytes, separator: str) -> np.ndarray:
    """`Lines.cell_counts` for a block, from only its separators, quotes and line ends."""
    marks = f'{separator}"\n'.encode()
    skeleton = text.translate(None, bytes(set(range(256)) - set(marks)))
    starts, quotes = _line_starts(skeleton), _places(skeleton, '"')
    firsts = np.searchsorted(quotes, starts)
    counts, quote_counts = np.diff(starts), np.diff(firsts)
    if not len(quotes):
        return counts
    line = np.repeat(np.arange(len(counts)), quote_counts)
    closes = (np.arange(len(quotes)) - firsts[line]) % 2 == 1
    counts -= np.bincount(line, np.where(closes, quotes + 1, -quotes), len(counts)).astype(int)

    codes, outside = np.frombuffer(text, np.uint8), _places(text, '"') + np.where(closes, 1, -1)
    at_edge = np.isin(codes[outside], list(marks))
    at_edge |= ~closes & (codes[outside] == ord(" ")) & (codes[outside - 1] == ord(separator))
    counts[line[~at_edge]] = counts[quote_counts % 2 == 1] = 0
    return counts


def _line_starts(text: bytes) -> np.ndarray:
    return np.append(0, _places(text, "\n") + 1)


def _places(text: bytes, character: str) -> np.ndarray:
    return np.flatnonzero(np.frombuffer(text, np.uint8) == ord(character))
