"""What the report and a notebook's view share: templates that escape all text, and table rows."""

from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from ergodica.diagnostics.verdict import LEAST_ESS, MOST_R_HAT
from ergodica.display.protocol import Displayable
from ergodica.display.terms import first_rows
from ergodica.display.text import HEADINGS, heading_of, summary_cells
from ergodica.run.packing import printable


class Row(NamedTuple):
    cells: list[str]
    mixes_badly: bool


def rows_of(summary: pd.DataFrame) -> list[Row]:
    bad = (summary["r_hat"] > MOST_R_HAT) | (summary["ess_bulk"] < LEAST_ESS)
    return list(map(Row, summary_cells(summary), bad))


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("ergodica.display"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["headings"] = HEADINGS
    return environment.get_template(template).render(values)


def notebook_view(fit: Displayable) -> str:
    summary, hidden = first_rows(fit)
    lines = heading_of(fit).splitlines()
    return render("notebook.html", fit=fit, lines=lines, rows=rows_of(summary), hidden=hidden)
