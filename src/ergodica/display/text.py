"""A fit as plain text, with no more digits than the draws support."""

import math
from collections.abc import Iterator

import pandas as pd
from rich.cells import cell_len

from ergodica.display.protocol import Displayable
from ergodica.display.terms import first_rows
from ergodica.run.packing import printable

ESTIMATES = ("mean", "sd", "q5", "q50", "q95")
DIAGNOSTICS = {"ess_bulk": ".0f", "ess_tail": ".0f", "r_hat": ".3f"}
HEADINGS = (*ESTIMATES, *DIAGNOSTICS)


def summary_cells(summary: pd.DataFrame) -> Iterator[list[str]]:
    """For each parameter, its name and then its figures under `HEADINGS`."""
    for name, row in zip(summary.index, summary.to_dict("records"), strict=True):
        estimates = [rounded(row[key], row["sd"]) for key in ESTIMATES]
        diagnostics = [format(row[key], style) for key, style in DIAGNOSTICS.items()]
        yield [printable(str(name)), *estimates, *diagnostics]


def rounded(value: float, sd: float) -> str:
    """The value as text, rounded at the third significant digit of its sd."""
    if not (0 < sd < math.inf and 0 < abs(value) < math.inf):
        return f"{value:.4g}"
    places = 2 - math.floor(math.log10(sd))
    if -6 <= places <= 8:
        return f"{value:.{max(places, 0)}f}"
    return f"{value:.{max(math.floor(math.log10(abs(value))) + places, 0)}e}"


def table_lines(summary: pd.DataFrame) -> list[str]:
    cells = [["", *HEADINGS], *summary_cells(summary)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([name + " " * (widths[0] - cell_len(name)), *map(str.rjust, figures, widths[1:])])
        for name, *figures in cells
    ]


def terminal_view(fit: Displayable) -> str:
    summary, hidden = first_rows(fit)
    rows = "\n".join(table_lines(summary))
    more = f"\n{hidden:,} more are in summary()." if hidden else ""
    text = f"{heading_of(fit)}\n\n{rows}{more}\n\n{fit.verdict}"
    return "\n".join(map(printable, text.split("\n")))


def heading_of(fit: Displayable) -> str:
    """The fit's repr without its verdict."""
    return repr(fit).removesuffix(repr(fit.verdict)).rstrip()
