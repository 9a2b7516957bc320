"""Rows that may be totals of other rows."""

import re
import warnings

import numpy as np
import pandas as pd

from ergodica.files.column import place_of
from ergodica.files.delimited.layout import TextLayout
from ergodica.files.delimited.lines import Lines

_WORDS = "total totale totaal subtotal sum summe zwischensumme somme suma gesamt ergebnis"
_AVERAGES = "mean average avg median"  # These may be labels, so they count only below numbers.
_MARGINS = "all overall"
_FEWEST_ROWS = 5


def total_pattern(layout: TextLayout) -> str:
    """A pattern for the first cell of a row of totals, in lower case."""
    words = f"{_WORDS} {_AVERAGES}" if 0 in layout.numeric else _WORDS
    return f"(?:grand |gesamt)?(?:{'|'.join(words.split())})s?"


def lines_of_totals(lines: Lines, layout: TextLayout) -> list[int]:
    """The lines with a cell such as `Total`, `North Total` or `Total (North)`."""
    edge = rf'{re.escape(layout.separator)}\t\n"'
    ends, starts = rf"(?<![a-z]{{0}})(?=s?[ :]*[{edge}])", rf"(?<=[{edge}]{{0}})(?=s?[ :])"
    return lines.with_words({word: f"(?:{ends}|{starts})".format(word) for word in _WORDS.split()})


def is_lone_summary(lines: Lines, layout: TextLayout, line: int) -> bool:
    """Whether it starts with a cell such as `Average` or `All`, and no other line does."""
    label = lines[line].partition(layout.separator)[0]
    if label.strip('" :').lower() not in f"{_AVERAGES} {_MARGINS}".split():
        return False
    return len(lines.matching("\n", re.escape(label + layout.separator))) == 1


def check_for_sum(column: pd.Series) -> None:
    """Warn of a last number that is the sum of the others: a spreadsheet's may have no label."""
    numbers = column.to_numpy(np.float64, na_value=np.nan)
    above = numbers[:-1][np.isfinite(numbers[:-1])]
    is_sum = np.count_nonzero(above) >= _FEWEST_ROWS and np.isclose(numbers[-1], above.sum(), 1e-4)
    if is_sum and numbers[-1] not in above:
        warnings.warn(
            f"`{column.name}` is {numbers[-1]:.12g} {place_of(column.index, -1)}, the sum of the "
            "rows above. If that is a row of totals, delete it.",
            stacklevel=1,
        )
