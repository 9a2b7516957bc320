"""Numbers as a reader wants them: no more digits than the draws support."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ergodica.run.packing import printable

if TYPE_CHECKING:
    import pandas as pd

ESTIMATES = ("mean", "sd", "q5", "q50", "q95")
DIAGNOSTICS = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".3f"}
HEADINGS = (*ESTIMATES, *DIAGNOSTICS)


def summary_cells(summary: "pd.DataFrame") -> Iterator[list[str]]:
    """For each parameter, its name and then its figures under `HEADINGS`."""
    for name, row in zip(summary.index, summary.to_dict("records"), strict=True):
        estimates = [rounded(row[key], row["sd"]) for key in ESTIMATES]
        diagnostics = [format(row[key], style) for key, style in DIAGNOSTICS.items()]
        yield [printable(str(name)), *estimates, *diagnostics]


def rounded(value: float, sd: float) -> str:
    """To the place of the sd's third digit, past which a sample says nothing."""
    if not (0 < sd < math.inf and 0 < abs(value) < math.inf):
        return f"{value:.4g}"
    places = 2 - math.floor(math.log10(sd))
    if -6 <= places <= 8:
        return f"{value:.{max(places, 0)}f}"
    return f"{value:.{max(math.floor(math.log10(abs(value))) + places, 0)}e}"
