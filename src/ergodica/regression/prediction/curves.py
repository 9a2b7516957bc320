"""The numbers behind a plot of a predictor's effect."""

from typing import NamedTuple

import numpy as np


class Curves(NamedTuple):
    """The expected response along one column, with its interval.

    Attributes:
        values: along the column: numbers, times, or a list of levels.
        lines: the values of `by`, or one empty label.
        outcomes: the response's levels if each has its probability, or one empty label.
        bands: the median and the interval's ends, with axes (line, value, outcome, figure). Under
            a wide prior and a log link, a mean would be that of one draw.
        ticks: numbers that show where the rows lie.
    """

    column: str
    by: str | None
    response: str
    values: np.ndarray | list[str]
    lines: list[str]
    outcomes: list[str]
    bands: np.ndarray
    ticks: np.ndarray
