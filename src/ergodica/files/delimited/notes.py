"""Warnings that name the lines of a file that were left out, or read by a guess."""

import warnings
from collections.abc import Mapping, Sequence
from enum import Enum

import numpy as np

from ergodica.files.delimited.lines import Lines

MOST_NAMED = 10


class Note(Enum):
    ABOVE = "Left out {}, above the header."
    EMPTY = "Left out {}, with no values."
    COMMENT = "Left out {}, taken for a comment or a rule."
    HEADER = "Left out {}, taken for a repeat of the header."
    UNITS = "Left out {}, taken for a row of units."
    TEXT = "Left out {}, taken for a title or a footnote."
    TOTALS = "Left out {}, taken for a row of totals."
    SUBTOTALS = "Read {} as data. Delete any that is a subtotal or total of other rows."
    HASH = "Read {} as data, despite the #. Delete any that is a comment."
    QUOTE = "Ignored a stray quote on {}."
    JOINED = "Joined {}, which lie within quotes. If they are rows, remove those quotes."


def announce(notes: Mapping[Note, Sequence[int]], lines: Lines, source: str) -> None:
    """A warning for each kind of note, with its lines, which are counted from 0 in `notes`."""
    for note in filter(notes.get, Note):
        found = np.unique(notes[note])
        runs = np.split(found + 1, np.flatnonzero(np.diff(found) > 1)[:MOST_NAMED] + 1)
        named = [f"{x[0]}-{x[-1]}" if len(x) > 1 else f"{x[0]}" for x in runs[:MOST_NAMED]]
        more = f" and {len(runs[-1]):,} more" if len(runs) > MOST_NAMED else ""
        place = f"line{'s' * (len(found) > 1)} {', '.join(named)}{more} of {source}"
        if example := lines[found[0]].strip(" \t\n,;|")[:40]:
            place += f" ({example!r})"
        warnings.warn(note.value.format(place), stacklevel=1)
