"""The lines of a text, found without making an object of each."""

import re
from collections.abc import Mapping

import numpy as np

from ergodica.errors import DataError

LONGEST_LINE = 2_000_000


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

    def have_cells(self, count: int, separator: str) -> np.ndarray:
        """Which lines have `count` cells, none with a separator or a line break inside quotes."""
        others = bytes(set(range(256)) - set(f'{separator}"\n'.encode()))
        skeleton = self._text.translate(None, others).replace(b'""', b"")
        starts = _line_starts(skeleton)
        regular = np.diff(starts) == count
        quotes = np.flatnonzero(np.frombuffer(skeleton, np.uint8) == ord('"'))
        regular[np.searchsorted(starts, quotes, "right") - 1] = False
        return regular

    def edited(self, changes: Mapping[int, str]) -> bytes:
        """The text, with these lines replaced."""
        text, pieces, done = memoryview(self._text), [], 0
        for line in sorted(changes):
            pieces += [text[done : self._starts[line]], memoryview(changes[line].encode())]
            done = self._starts[line + 1]
        return b"".join([*pieces, text[done:]])


def _line_starts(text: bytes) -> np.ndarray:
    return np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1)
