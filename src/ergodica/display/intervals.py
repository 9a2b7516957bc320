"""Each parameter's median and 90% interval."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ergodica.display.panels import BLUE, GREY, LITERAL, PALE_BLUE, Panel, label
from ergodica.display.terms import LONG, TermDraws

SPREAD = 25  # the most by which terms that share an axis may differ in size
MOST_LINES = 1000  # in a caterpillar, which has no pixels for more
ROW_INCHES = 0.21


def interval_panels(terms: Sequence[TermDraws], summary: pd.DataFrame) -> list[Panel]:
    """The main terms, on shared axes where their sizes allow, and a panel for each other term."""
    rows = summary[["q5", "q50", "q95"]]
    tables = [rows.loc[list(term.columns)] for term in terms]
    main = [table for term, table in zip(terms, tables, strict=True) if term.is_main]
    panels = [_listed("", table) for table in _sharing_axes(main)]
    for term, table in zip(terms, tables, strict=True):
        if term.size > LONG:
            part = f"{len(table):,} of " * (len(table) < term.size)
            kind = "levels" if term.is_group else "parameters"
            title = f"{label(term.name)}: {part}{term.size:,} {kind}"
            panels.append(Panel(title, 2.6, partial(_caterpillar, table)))
        elif term.is_group:
            panels.append(_listed(label(term.name), table.sort_values("q50", ascending=False)))
    return panels


def _sharing_axes(tables: Sequence[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The tables, joined into groups of like magnitude that can share an axis."""
    sizes = np.nan_to_num([table.abs().max(axis=None) for table in tables], posinf=0)
    bands: list[list[int]] = []
    for position in np.argsort(-sizes, kind="stable"):
        if not bands or sizes[position] * SPREAD < sizes[bands[-1][0]]:
            bands.append([])
        bands[-1].append(position)
    for band in sorted(map(sorted, bands)):
        table = pd.concat([tables[position] for position in band])
        for part in np.array_split(np.arange(len(table)), -(-len(table) // (LONG + 10))):
            yield table.iloc[part]


def _listed(title: str, table: pd.DataFrame) -> Panel:
    return Panel(title, 0.65 + ROW_INCHES * len(table), partial(_forest, table))


def _forest(table: pd.DataFrame, axes: Axes) -> None:
    rows = np.arange(len(table))
    axes.hlines(rows, table["q5"], table["q95"], color=BLUE, linewidth=1.6)
    axes.plot(table["q50"], rows, "o", color=BLUE, markersize=4)
    axes.set_yticks(rows, [label(name) for name in table.index], **LITERAL)
    axes.set_ylim(len(table) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="y", color="#e6e9ed", linewidth=0.6)
    axes.set_axisbelow(True)
    low, high = axes.get_xlim()
    if low - (high - low) < 0 < high + (high - low):
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)


def _caterpillar(table: pd.DataFrame, axes: Axes) -> None:
    ranks = np.linspace(1, len(table), min(len(table), MOST_LINES)).round().astype(int)
    table = table.sort_values("q50").iloc[ranks - 1]
    width, dense = float(np.clip(150 / len(table), 0.35, 2)), len(table) > 200
    axes.vlines(ranks, table["q5"], table["q95"], color=PALE_BLUE, lw=width, rasterized=dense)
    axes.plot(ranks, table["q50"], "-" if dense else ".", color=BLUE, markersize=3)
    if table["q5"].min() < 0 < table["q95"].max():
        axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set_xlabel("in order of median")
    axes.margins(x=0.02, y=0.14)
    for row, corner, side in ((0, 0.02, "left"), (-1, 0.98, "right")):
        name, edge = label(table.index[row]), "top" if row else "bottom"
        axes.text(
            corner, corner, name, size=8, ha=side, va=edge, transform=axes.transAxes, **LITERAL
        )
