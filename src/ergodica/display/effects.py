"""A predictor's effect: a curve with a band, or for a factor points with intervals."""

from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from ergodica.display.panels import BLUE, CHAINS, GREY, INK, LITERAL, Panel, label
from ergodica.regression.prediction.curves import Curves

COLOURS = (*CHAINS, INK, GREY)
MOST_LABELS = 30  # past which levels are sorted, and only those at the ends are named
HEIGHT, ROW_INCHES = 2.9, 0.2


def effect_panels(curves: Curves) -> list[Panel]:
    """The panels of one column's curves.

    Colours stand for the levels of `by`, or else for the response's. With both, each level of the
    response has a panel.
    """
    if not curves.by:
        return [_panel(curves, curves.bands[0].swapaxes(0, 1), curves.outcomes, "", "")]
    return [
        _panel(curves, curves.bands[:, :, i], curves.lines, curves.by, outcome)
        for i, outcome in enumerate(curves.outcomes)
    ]


def _panel(curves: Curves, bands: np.ndarray, names: list[str], key: str, outcome: str) -> Panel:
    """One panel, from `bands` with axes (colour, value, figure)."""
    quantity = label(f"{curves.response} = {outcome}" if outcome else curves.response, 40)
    height, count = HEIGHT, len(curves.values)
    if not isinstance(curves.values, list):
        draw = _lines
    elif count > MOST_LABELS:
        draw = _sorted
    else:
        draw, height = _points, 1.1 + ROW_INCHES * max(count * len(names) ** 0.5, 4)

    def with_legend(axes: Axes) -> None:
        handles = draw(curves, bands, _colours(len(names)), quantity, axes)
        if len(names) > 1:
            shown = np.unique(np.linspace(0, len(names) - 1, 10).round().astype(int))
            legend = axes.legend(
                [handles[i] for i in shown],
                [label(names[i], 16) for i in shown],
                title=label(key, 16),
                loc="center left",
                bbox_to_anchor=(1, 0.5),
                **{"frameon": False, "fontsize": 9, "title_fontsize": 9, "handlelength": 1},
            )
            for text in (*legend.get_texts(), legend.get_title()):
                text.set(**LITERAL)

    return Panel(label(curves.column, 50), height, with_legend)


def _colours(count: int) -> list:
    if count <= len(COLOURS):
        return [*COLOURS[:count]] if count > 1 else [BLUE]
    return list(colormaps["viridis"](np.linspace(0, 0.9, count)))


def _lines(curves: Curves, bands: np.ndarray, colours: list, quantity: str, axes: Axes) -> list:
    handles = []
    for (median, lower, upper), colour in zip(bands.swapaxes(1, 2), colours, strict=True):
        axes.fill_between(curves.values, lower, upper, color=colour, alpha=0.22, linewidth=0)
        handles += axes.plot(curves.values, median, color=colour, linewidth=1.6)
    if np.asarray(curves.values).dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    rug = partial(axes.vlines, transform=axes.get_xaxis_transform(), color=GREY, linewidth=0.5)
    rug(np.unique(curves.ticks), 0, 0.025)
    axes.set(xlabel=label(curves.column, 50), ylabel=quantity)
    axes.margins(x=0.01, y=0.08)
    return handles


def _points(curves: Curves, bands: np.ndarray, colours: list, quantity: str, axes: Axes) -> list:
    rows, handles = np.arange(len(curves.values)), []
    shifts = (np.arange(len(bands)) - (len(bands) - 1) / 2) * 0.6 / len(bands)
    for (median, *ends), colour, shift in zip(bands.swapaxes(1, 2), colours, shifts, strict=True):
        axes.hlines(rows + shift, *ends, color=colour, linewidth=1.6)
        handles += axes.plot(median, rows + shift, "o", color=colour, markersize=4)
    axes.set_yticks(rows, [label(level) for level in curves.values], **LITERAL)
    axes.set(xlabel=quantity, ylim=(len(rows) - 0.4, -0.6), axisbelow=True)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y", color="#e6e9ed", linewidth=0.6)
    return handles


def _sorted(curves: Curves, bands: np.ndarray, colours: list, quantity: str, axes: Axes) -> list:
    order, handles = np.argsort(bands[0, :, 0]), []
    places = np.unique(np.linspace(0, len(order) - 1, 300).round().astype(int))
    width = float(np.clip(100 / len(places), 0.4, 1.6))
    for own, colour in zip(bands[:, order[places]], colours, strict=True):
        axes.vlines(places, own[:, 1], own[:, 2], color=colour, alpha=0.35, linewidth=width)
        handles += axes.plot(places, own[:, 0], ".", color=colour, markersize=3)
    ends = [label(curves.values[i], 16) for i in order[[0, -1]]]
    axes.set_xticks([0, len(order) - 1], ends, **LITERAL)
    axes.set(xlabel=f"{len(order):,} levels, in order", ylabel=quantity)
    return handles
