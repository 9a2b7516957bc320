"""The report: one HTML file that needs no network and runs no script."""

import base64
import warnings
from dataclasses import asdict
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import pandas as pd

from ergodica.display.intervals import interval_panels
from ergodica.display.markup import Row, render, rows_of
from ergodica.display.panels import Panel, lay_out
from ergodica.display.plots import MOST_PANELS, check_of, first_effects
from ergodica.display.predictive import predictive_panels
from ergodica.display.protocol import Displayable
from ergodica.display.terms import LONG, TermDraws, columns_in, summary_of, terms_of
from ergodica.display.traces import trace_panels, worth_tracing
from ergodica.errors import ErgodicaError
from ergodica.run.files import replacing

PICTURE_INCHES = 4.6  # legible on a phone, and two to a row on a desk
MOST_ROWS = 10_000  # in the folded tables together
# The browser sets the text, since it has the fonts for every script.
STYLE: list[Any] = ["default", {"svg.fonttype": "none", "svg.hashsalt": "ergodica"}]


class Picture(NamedTuple):
    title: str
    svg: str
    """In base 64."""


class FoldedTable(NamedTuple):
    name: str
    size: int
    rows: list[Row]


def write_report(fit: Displayable, path: Path, table: Any = None) -> None:
    terms = terms_of(fit)
    columns, count = columns_in(terms), sum(term.size for term in terms)
    summary = summary_of(fit, columns)
    intervals = interval_panels(terms, summary)
    traced = {name: columns[name] for name in worth_tracing(terms, summary)}
    check, no_check = _check(fit, table)
    effects, no_effects = _effects(fit, table)
    facts, priors = fit._description()
    page = render(
        "report.html",
        fit=fit,
        model=facts | {"parameters": f"{count:,}"},
        priors=list(priors.items()),
        settings=_settings(fit),
        whole_summary=summary if len(columns) == count else None,
        effects=[_picture(panel) for panel in effects[:MOST_PANELS]],
        effects_are_cut=len(effects) > MOST_PANELS,
        no_effects=no_effects,
        intervals=[_picture(panel) for panel in intervals[:MOST_PANELS]],
        intervals_are_cut=len(intervals) > MOST_PANELS,
        traces=[_picture(panel) for panel in trace_panels(traced, summary)],
        check=[_picture(panel) for panel in check],
        no_check=no_check,
        **_tables(terms, summary),
        version=version("ergodica"),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")


def _check(fit: Displayable, table: Any) -> tuple[list[Panel], str]:
    """The predictive check's panels, or none and the reason, as when a loaded fit has no rows."""
    if table is not None:
        return check_of(fit, table), ""
    try:
        responses = fit._replicated(None, seed=0)
    except ErgodicaError as error:
        return [], str(error)
    return predictive_panels(*responses) if responses else [], ""


def _effects(fit: Displayable, table: Any) -> tuple[list[Panel], str]:
    """The panels of the predictors' effects, or none and the reason, as with summaries only."""
    try:
        return first_effects(fit._curves(table)), ""
    except ErgodicaError as error:
        return [], str(error)


def _settings(fit: Displayable) -> dict[str, str]:
    def words(value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, tuple):
            return " ".join(map(str, value))
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    chains, draws = fit.stats["step_size"].shape
    chosen = {
        name.replace("_", " "): words(value)
        for name, value in asdict(fit.settings).items()
        if value not in (None, ()) and (name, value) != ("prior_widening", 1)
    }
    cost = f"{fit.cost.seconds:,.1f} s, {fit.cost.full_gradients:,.0f} passes over the data"
    where = "1 chain" if chains == 1 else f"each of {chains} chains"
    return {"draws": f"{draws:,} in {where}", **chosen, "cost": cost}


def _tables(terms: list[TermDraws], summary: pd.DataFrame) -> dict[str, Any]:
    """The summary's rows for the template: the main terms' in an open table, the rest folded."""
    main = list(columns_in(term for term in terms if term.is_main))
    folded = [(term.name, term.size, list(term.columns)) for term in terms if not term.is_main]
    if rest := main[2 * LONG :]:
        folded.insert(0, ("the other terms", len(rest), rest))
    most = MOST_ROWS // max(len(folded), 1)
    return {
        "rows": rows_of(summary.loc[main[: 2 * LONG]]),
        "folds": [
            FoldedTable(name, size, rows_of(summary.loc[names[:most]]))
            for name, size, names in folded
        ],
    }


def _picture(panel: Panel) -> Picture:
    with matplotlib.style.context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = lay_out([panel], PICTURE_INCHES)
        figure.savefig(image := BytesIO(), format="svg", dpi=130, metadata={"Date": None})
    names = [text.get_text() for text in figure.axes[0].get_yticklabels()]
    return Picture(panel.title or ", ".join(names), base64.b64encode(image.getvalue()).decode())
