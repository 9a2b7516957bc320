"""CSV in which users' text stays text when a spreadsheet opens it."""

import re

import pandas as pd

from ergodica.run.packing import printable

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_csv(table: pd.DataFrame, index: bool = True) -> str:
    """A table of numbers, under names that may be anything. A missing number is an empty cell."""
    named = table.rename(columns=inert, index=inert if index else None)
    return named.to_csv(index=index, lineterminator="\n")


def inert(label: object) -> str:
    """An apostrophe goes before what would be run as a formula."""
    text = printable(str(label))
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
