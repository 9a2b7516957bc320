"""A text file in pieces of whole lines, so that a large one is never in memory at once."""

import gzip
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

from ergodica.errors import DataError
from ergodica.files.text import open_text

PIECE_CHARACTERS = 2**18
STREAMED_FROM = 2**18  # bytes


def pieces_of(path: Path) -> Iterator[str]:
    """Each ends in a line break. Large files stream if they are in UTF-8, plain or gzipped."""
    lines = 0
    try:
        if path.stat().st_size >= STREAMED_FROM and path.suffix.lower() != ".zip":
            with path.open("rb") as file:
                opener = gzip.open if file.read(2) == b"\x1f\x8b" else open
            with opener(path, "rt", encoding="utf-8-sig") as text:
                for piece in _cut(text):
                    yield piece
                    lines += piece.count("\n")
            return
    except UnicodeDecodeError:
        pass
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise DataError(f"Cannot read {path}: {reason.rstrip('.')}.") from error
    with open_text(path) as text:
        next(islice(text, lines, lines), None)
        yield from _cut(text)


def lines_of(path: Path) -> Iterator[str]:
    for piece in pieces_of(path):
        yield from piece[:-1].split("\n")


def _cut(text: IO[str]) -> Iterator[str]:
    while piece := text.read(PIECE_CHARACTERS) + text.readline():
        yield piece if piece.endswith("\n") else f"{piece}\n"
