"""A text file in pieces of whole lines, so that a large one is never in memory at once."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from ergodica.files.text import text_of, unpacked

PIECE_BYTES = 2**18
_WIDE = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def pieces_of(path: Path) -> Iterator[str]:
    """Each ends in a line break. UTF-16 and UTF-32 cannot be cut at a byte, and are one piece."""
    with unpacked(path) as file:
        size = -1 if file.peek(4).startswith(_WIDE) else PIECE_BYTES
        while piece := text_of(file.read(size) + file.readline(), path):
            yield piece if piece.endswith("\n") else f"{piece}\n"


def lines_of(path: Path) -> Iterator[str]:
    for piece in pieces_of(path):
        yield from piece[:-1].split("\n")
