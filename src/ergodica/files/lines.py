"""The lines of a text, found without making an object of each."""

import re
from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from ergodica.errors import DataError

LONGEST_LINE = 2_000_000
_BLOCK_LINES = 10_000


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

    def matching(self, first: str, rest: str) -> np.ndarray:
        """The lines on which a match of the pattern `rest` follows the character `first`."""
        if first.encode() not in self._text:
            return np.zeros(0, int)
        found = re.finditer(f"{first}(?={rest})".encode(), self._text)
        places = np.fromiter((match.end() for match in found), int)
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


def _cell_counts(text: bytes, separator: str) -> np.ndarray:
    """Counted on the text's skeleton, which is its separators, quotes and line ends."""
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
