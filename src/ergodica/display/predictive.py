"""The observed response beside responses drawn from the fitted model."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ergodica.display.panels import BLUE, INK, LITERAL, PALE_BLUE, Panel, label
from ergodica.display.survival import survival_panel
from ergodica.families.known import Known

BINS = 40
TAIL = 0.005  # the share at each end that a histogram leaves out


def predictive_panels(
    observed: pd.Series, replicated: np.ndarray, known: Known | None = None
) -> list[Panel]:
    """The panels of a posterior predictive check.

    With any censored row they are survival curves. Otherwise they show the responses' distribution,
    and for counts or amounts that can be 0, the share of zeros.

    `replicated` has axes (draw, row), and holds codes where `observed` is categorical.
    """
    title = label("response" if observed.name is None else observed.name, 50)
    if isinstance(observed.dtype, pd.CategoricalDtype):
        names, codes = list(observed.cat.categories), observed.cat.codes.to_numpy()
        return [Panel(title, 3, partial(_bars, codes, replicated, np.arange(len(names)), names))]
    values, replicated = observed.to_numpy(float), replicated.astype(float)
    if known is not None and np.any(known.is_censored):
        return [survival_panel(title, values, replicated, known)]
    both = np.vstack([values, replicated])
    if np.nanmin(both) != 0 or np.isin(both, (0, 1)).all():
        return [_distribution(title, values, replicated)]
    zeros = Panel("share of zeros", 3, partial(_zeros, np.mean(both == 0, axis=1)))
    if (both > np.floor(both)).any():  # a density leaves out the zeros, which have none
        both = np.where(both == 0, np.nan, both)
    return [_distribution(title, both[0], both[1:]), zeros]


def _distribution(title: str, values: np.ndarray, replicated: np.ndarray) -> Panel:
    """Bars for small counts, and otherwise histograms."""
    seen, drawn = (x[np.isfinite(x)] for x in (values, replicated))
    ends = [np.quantile(x, [TAIL, 1 - TAIL], method="nearest") for x in (seen, drawn) if x.size]
    low, high = np.min(ends), np.max(ends)
    if (seen % 1).any() or (drawn % 1).any():
        edges = np.histogram_bin_edges([low, high], min(BINS, 5 + int(len(values) ** 0.5)))
    elif high - low < BINS:
        counts = np.arange(low - (low == high > 0), high + 1 + (low == high == 0))
        names = [f"{count:.0f}" for count in counts]
        return Panel(title, 3, partial(_bars, values, replicated, counts, names))
    else:
        width = np.ceil((high - low + 1) / BINS)  # so that each bin holds as many whole numbers
        edges = np.arange(low, high + width + 1, width) - 0.5
    return Panel(title, 3, partial(_histograms, values, replicated, edges))


def _bars(
    observed: np.ndarray, replicated: np.ndarray, values: np.ndarray, names: Sequence, axes: Axes
) -> None:
    edges = np.append(values, values[-1] + 1) - 0.5
    low, middle, high = np.quantile(_shares(replicated, edges), [0.05, 0.5, 0.95], axis=0)
    axes.bar(values, _shares(observed[None], edges)[0], color=PALE_BLUE, label="observed")
    spread = [middle - low, high - middle]
    axes.errorbar(values, middle, spread, fmt="o", ms=3, color=INK, label="replicated, 90%")
    labels = [label(name, 16) for name in names]
    step = -(-len(labels) // (12 if max(map(len, labels)) < 4 else 20))
    crowded = max(map(len, labels)) * len(labels[::step]) > 45
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(values[::step], labels[::step], minor=False, **LITERAL | slant)
    _finish(axes, "share of rows")


def _histograms(
    observed: np.ndarray, replicated: np.ndarray, edges: np.ndarray, axes: Axes
) -> None:
    centres, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    drawn = _shares(replicated, edges).T / width
    lines = axes.plot(centres, drawn, color=BLUE, alpha=0.2, linewidth=0.7)
    lines[0].set(label="replicated", alpha=0.6)
    axes.plot(centres, _shares(observed[None], edges)[0] / width, color=INK, label="observed")
    _finish(axes, "density")


def _zeros(shares: np.ndarray, axes: Axes) -> None:
    """The first of the `shares` is the observed one."""
    axes.hist(shares[1:], bins=10, color=PALE_BLUE, label="replicated")
    axes.axvline(shares[0], ymax=0.87, color=INK, label="observed")
    axes.margins(x=0.1)
    _finish(axes, "replications")


def _shares(rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.array([np.histogram(row, edges)[0] / len(row) for row in rows])


def _finish(axes: Axes, quantity: str) -> None:
    axes.set(ylabel=quantity, ylim=(0, 1.15 * axes.get_ylim()[1]))
    axes.legend(frameon=False, fontsize=9, ncols=2, loc="upper right", borderaxespad=0)
