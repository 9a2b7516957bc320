"""The UCI bag-of-words format: the numbers of documents, words and entries, then an entry a line.

An entry is `document word count`, with documents and words numbered from 1.
"""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ergodica.errors import DataError
from ergodica.files.corpora.counts import MOST_COUNT, MOST_DOCUMENTS, Counts
from ergodica.files.text import lines_of, pieces_of

_NAME = re.compile("docword", re.IGNORECASE)
_OPENING = re.compile(r"\s*(\d+\s+){2}\d+[ \t]*\n\s*\d+[ \t]+\d+[ \t]+\d+\s")


class Header(NamedTuple):
    documents: int
    words: int
    entries: int
    lines: int


def is_bag_of_words(path: Path) -> bool:
    """Whether the file has this format, judged by its name or else by its first lines."""
    if path.name.lower().startswith("docword."):
        return True
    return bool(_OPENING.match(next(pieces_of(path), "")[:1000]))


def vocabulary_beside(path: Path) -> Path | None:
    """`vocab.X` for `docword.X`, in any letter case, and whichever of them is gzipped."""

    def plain(name: str) -> str:
        return name.lower().removesuffix(".gz").removesuffix(".txt")

    name = _NAME.sub("vocab", path.name, count=1)
    found = [other for other in path.parent.iterdir() if plain(other.name) == plain(name)]
    others = [other for other in found if other.name != path.name]
    return min(others, key=lambda other: (other.name != name, other.name), default=None)


def read_words(path: Path) -> list[str]:
    """A word from each line that has one."""
    return [word for line in lines_of(path) if (word := line.strip())]


def read_entries(path: Path) -> Counts:
    header = read_header(path)
    return Counts.collect(_entries(path, header)).part(0, header.documents)


def read_header(path: Path) -> Header:
    numbers: list[int] = []
    for number, line in enumerate(islice(lines_of(path), 100), 1):
        fields = line.split()
        if len(numbers) + len(fields) > 3 or not all(
            re.fullmatch("[0-9]{1,18}", f) for f in fields
        ):
            raise DataError(
                f"Line {number} of {path} is {_shown(line)}, but a bag-of-words file starts with "
                "three lines: the numbers of documents, words and entries."
            )
        numbers += map(int, fields)
        if len(numbers) == 3:
            if numbers[0] > MOST_DOCUMENTS:
                raise DataError(
                    f"{path} has {numbers[0]:,} documents, and the limit is {MOST_DOCUMENTS:,}. "
                    "Use a sample of them."
                )
            return Header(numbers[0], numbers[1], numbers[2], number)
    raise DataError(f"{path} ends before its numbers of documents, words and entries.")


def _entries(path: Path, header: Header) -> Iterator[np.ndarray]:
    first, found = header.lines + 1, 0
    pieces = pieces_of(path)
    for chunk in chain([next(pieces).split("\n", header.lines)[-1]], pieces):
        entries = _parsed(chunk, header)
        if entries is None:
            raise _first_fault(path, chunk, first, header)
        first += chunk.count("\n")
        found += len(entries)
        yield entries
    if found != header.entries:
        cause = "It is cut off: fetch it again" if found < header.entries else "Remove the others"
        raise DataError(
            f"{path} ends at line {first - 1} with {found:,} entries, but line {header.lines} "
            f"promises {header.entries:,}. {cause}, or correct that line. A file of counts needs "
            "its three header lines."
        )


def _parsed(lines: str, header: Header) -> np.ndarray | None:
    """The entries on these lines, numbered from 0, if all are sound.

    `np.fromstring` takes a fifth of the time of `np.loadtxt`. It sees no lines, so a negative
    number marks their ends.
    """
    if "-" in lines:
        return None
    try:
        numbers = np.fromstring(f"{lines}\n".replace("\n", " -1 "), np.int64, sep=" ")
    except ValueError:
        return None
    ends = numbers < 0
    lengths = np.diff(np.flatnonzero(ends), prepend=-1) - 1
    is_cut = len(lengths) <= lines.count("\n")  # before 2.3, NumPy stops at a fault with no error
    if is_cut or ((lengths != 3) & (lengths != 0)).any():
        return None
    entries = np.asfortranarray(numbers[~ends].reshape(-1, 3)) - [1, 1, 0]
    limits = [header.documents, header.words, MOST_COUNT + 1]
    return entries if ((entries >= 0) & (entries < limits)).all() else None


def _first_fault(path: Path, lines: str, first: int, header: Header) -> DataError:
    numbered = enumerate(lines.split("\n"), first)
    number, line = next(pair for pair in numbered if _parsed(pair[1], header) is None)
    where = f"Line {number} of {path} is {_shown(line)}"
    if not re.fullmatch(r"\s*(-?\d{1,99}\s+){2}-?\d{1,99}\s*", line, re.ASCII):
        return DataError(
            f"{where}, but an entry is three whole numbers between spaces: document, word and "
            "count. Correct the line, or fetch the file again if it is cut off."
        )
    document, word, _ = map(int, line.split())
    if not 1 <= document <= header.documents:
        return DataError(f"{where}, but the header numbers documents 1 to {header.documents}.")
    if not 1 <= word <= header.words:
        return DataError(f"{where}, but the vocabulary's words are numbered 1 to {header.words}.")
    return DataError(f"{where}, but a count is from 0 to {MOST_COUNT:,}.")


def _shown(line: str) -> str:
    return repr(line.strip()[:60])
