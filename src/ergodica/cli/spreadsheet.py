"""CSV in which users' text stays text when a spreadsheet opens it."""

import re

import pandas as pd

from ergodica.run.packing import printable

_FORMULA = re.compile(r"\s*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def as_csv(table: pd.DataFrame, index: bool = True, header: bool = True) -> str:
    """The table as CSV, with an empty cell for a missing value."""
    table = table.rename(columns=inert)
    for name, words in table.select_dtypes(exclude="number").items():
        table[name] = words.map(inert, na_action="ignore")
    table = table.rename(inert) if index else table
    return table.to_csv(index=index, header=header, lineterminator="\n")


def inert(label: object) -> str:
    """The label as text, after an apostrophe if a spreadsheet would run it as a formula."""
    text = printable(str(label))
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
