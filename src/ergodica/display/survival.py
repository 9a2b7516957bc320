"""The share of rows above each value, estimated from censored responses."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from ergodica.display.panels import BLUE, INK, LITERAL, Panel
from ergodica.families.known import Known

POINTS = 300
MOST_ROUNDS, SETTLED = 1000, 1e-9  # of Turnbull's iteration


def survival_panel(title: str, y: np.ndarray, replicated: np.ndarray, known: Known) -> Panel:
    """The observed survival curve among those of `replicated`, (draw, row), which is uncensored."""
    low, high, entry, ub = np.broadcast_arrays(known.low, known.high, known.lb, known.ub)
    censored = known.is_censored
    ends = np.concatenate([y, low[censored], high[censored]])
    ends = np.unique(ends[np.isfinite(ends)])
    at = ends[np.unique(np.linspace(0, len(ends) - 1, POINTS).round().astype(int))]
    if ((low == y) & (high == ub))[censored].all():
        name, style, observed = "Kaplan-Meier", "steps-post", kaplan_meier(at, y, ~censored, entry)
        drawn = [kaplan_meier(at, own, np.ones(len(y), bool), entry) for own in replicated]
    else:
        low, high = np.where(censored, [low, high], [np.nextafter(y, -np.inf), y])
        name, style, observed = "Turnbull", "default", turnbull(at, low, high)
        drawn = [1 - np.sort(own).searchsorted(at, "right") / len(y) for own in replicated]
    curves = partial(_curves, at, observed, np.array(drawn), name, style, title)
    return Panel("survival curve", 3, curves)


def kaplan_meier(at: np.ndarray, y: np.ndarray, ended: np.ndarray, entry: np.ndarray) -> np.ndarray:
    """The Kaplan-Meier estimate of P(Y > at).

    A row is at risk from its `entry` to y, where it `ended` or was censored.
    """
    times, events = np.unique(y[ended], return_counts=True)
    entered = np.sort(np.minimum(entry, np.nextafter(y, -np.inf))).searchsorted(times)
    at_risk = entered - np.sort(y).searchsorted(times)
    return np.append(1, np.cumprod(1 - events / at_risk))[times.searchsorted(at, "right")]


def turnbull(at: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Turnbull's estimate of P(Y > at), where each row lies in (low, high].

    Each round shares every row among the cells of its interval, in proportion to their masses.
    """
    edges, places = np.unique(np.concatenate([low, high]), return_inverse=True)
    (first, last), below = places.reshape(2, -1), np.linspace(0, 1, len(edges))
    for _ in range(MOST_ROUNDS):
        claims = 1 / (below[last] - below[first])
        changes = np.bincount(first, claims, len(edges)) - np.bincount(last, claims, len(edges))
        masses = np.diff(below) * changes.cumsum()[:-1] / len(low)
        below, before = np.append(0, masses.cumsum()), below
        if abs(below - before).max() < SETTLED:
            break
    return 1 - below[(edges.searchsorted(at, "right") - 1).clip(0)]


def _curves(
    at: np.ndarray,
    observed: np.ndarray,
    drawn: np.ndarray,
    name: str,
    style: str,
    response: str,
    axes: Axes,
) -> None:
    lines = axes.plot(at, drawn.T, color=BLUE, alpha=0.2, linewidth=0.7, drawstyle=style)
    lines[0].set(label="replicated", alpha=0.6)
    axes.plot(at, observed, color=INK, drawstyle=style, label=f"observed ({name})")
    axes.set_xlabel(response, **LITERAL)
    axes.set(ylabel="share above")
    axes.legend(frameon=False, fontsize=9, loc="lower left")
