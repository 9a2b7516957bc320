"""A fit as plain text, for `print`."""

from typing import TYPE_CHECKING

import pandas as pd

from ergodica.display.digits import HEADINGS, summary_cells
from ergodica.display.terms import first_rows
from ergodica.run.packing import printable

if TYPE_CHECKING:
    from ergodica.run.fit import Fit


def terminal_view(fit: "Fit") -> str:
    summary, hidden = first_rows(fit)
    table = pd.DataFrame(summary_cells(summary), columns=["", *HEADINGS]).set_index("")
    with pd.option_context("display.unicode.east_asian_width", True):
        rows = table.to_string(index_names=False)
    more = f"\n{hidden:,} more are in summary()." if hidden else ""
    text = f"{heading_of(fit)}\n\n{rows}{more}\n\n{fit.verdict}"
    return "\n".join(map(printable, text.split("\n")))


def heading_of(fit: "Fit") -> str:
    """What the repr says ahead of the verdict."""
    return repr(fit).removesuffix(repr(fit.verdict)).rstrip()
