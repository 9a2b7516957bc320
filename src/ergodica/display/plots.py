"""The figures that a fit's methods return."""

import warnings
from collections.abc import Iterable
from itertools import islice
from typing import Any

from matplotlib.figure import Figure

from ergodica.display.effects import effect_panels
from ergodica.display.intervals import interval_panels
from ergodica.display.panels import Panel, lay_out
from ergodica.display.predictive import predictive_panels
from ergodica.display.protocol import Displayable
from ergodica.display.terms import columns_in, summary_of, terms_of
from ergodica.display.traces import trace_panels, worth_tracing
from ergodica.errors import SettingError
from ergodica.regression.prediction.curves import Curves

MOST_PANELS, MOST_TRACES = 12, 40


def plot_intervals(fit: Displayable, names: str | Iterable[str] | None) -> Figure:
    terms = terms_of(fit, names)
    panels = interval_panels(terms, summary_of(fit, columns_in(terms)))
    if len(panels) > MOST_PANELS:
        text = f"Only {MOST_PANELS} of {len(panels)} panels are drawn. Name the parameters to show."
        warnings.warn(text, stacklevel=4)
    figure = lay_out(panels[:MOST_PANELS], width=7)
    figure.supxlabel("median and 90% interval", size=9)
    return figure


def plot_traces(fit: Displayable, names: str | Iterable[str] | None) -> Figure:
    terms = terms_of(fit, names)
    columns = columns_in(terms)
    if names is not None and len(columns) > MOST_TRACES:
        raise SettingError(
            f"Those names cover {sum(term.size for term in terms):,} parameters, and a figure "
            f"holds {MOST_TRACES} traces. Name single ones, such as `{next(iter(columns))}`."
        )
    summary = summary_of(fit, columns)
    if names is None:
        columns = {name: columns[name] for name in worth_tracing(terms, summary)}
    figure = lay_out(trace_panels(columns, summary), width=5, columns=2)
    figure.supxlabel("draw", size=9)
    return figure


def plot_effects(curves: Iterable[Curves], level: float) -> Figure:
    if not (panels := first_effects(curves)):
        raise SettingError(
            "The model has no predictor outside group terms and offsets. Name a column to plot."
        )
    if len(panels) > MOST_PANELS:
        text = f"Only the first {MOST_PANELS} panels are drawn. Name the column to show."
        warnings.warn(text, stacklevel=4)
    height = max(panel.height for panel in panels)
    figure = lay_out([x._replace(height=height) for x in panels[:MOST_PANELS]], 5.5, columns=2)
    figure.supxlabel(f"median and {100 * level:g}% interval, at typical values of the rest", size=9)
    return figure


def first_effects(curves: Iterable[Curves]) -> list[Panel]:
    """The first `MOST_PANELS` panels, and one more to show that others were left out."""
    return list(islice((x for own in curves for x in effect_panels(own)), MOST_PANELS + 1))


def plot_predictive(fit: Displayable, table: Any, seed: int) -> Figure:
    return lay_out(check_of(fit, table, seed), width=6, columns=2)


def check_of(fit: Displayable, table: Any, seed: int = 0) -> list[Panel]:
    """The panels of a posterior predictive check."""
    if not (responses := fit._replicated(table, seed)):
        raise SettingError(
            "Only a fit from eg.regression can draw responses. For a model of your own, simulate "
            "them with fit.predict."
        )
    return predictive_panels(*responses)
