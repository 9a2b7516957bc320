"""The worst error so far against wall time, with each line labelled at the right."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import NullLocator
from scipy.optimize import isotonic_regression

from race.entrants import ENTRANTS
from race.page import projected, seconds
from race.track import GRADE, time_to_grade

PICTURES = {
    "flights_logistic": ("race.svg", "Logistic regression: 327,346 flights, 134 coefficients"),
    "covertype_logistic": (
        "race-covertype.svg",
        "Logistic regression: 92,962 rows, 55 coefficients",
    ),
    "bike_negbinomial": (
        "race-bike.svg",
        "Negative binomial regression: 17,379 rows, 37 parameters",
    ),
}
COLOURS = {
    "ergodica": "#d62839",
    "nutpie": "#6aa5d8",
    "nutpie-indexed": "#2272b5",
    "nutpie-merged": "#0b3c6f",
    "numpyro": "#8257b5",
    "hmcecs": "#c06fae",
    "sghmc": "#c98514",
    "hmc": "#16897b",
    "laplace": "#555555",
    "glum": "#555555",
}
STYLE = {
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "xtick.color": "#555555",
    "ytick.color": "#555555",
    "svg.hashsalt": "race",  # the same file from the same results
}
LOW, HIGH = 0.03, 5.0


def caption(key, runs):
    run, label = runs[key], ENTRANTS[key].label
    if time_to_grade(run):
        return f"{label}: {seconds(time_to_grade(run))} s"
    if key == "nutpie" and projected(runs):
        return f"{label}: about {seconds(projected(runs))} s (extrapolated)"
    return label if run["curve"] else f"{label}: no draws in {seconds(run['seconds'])} s"


def spread(heights, gap):
    """The nearest heights that keep their order and lie at least `gap` apart."""
    order, steps = np.argsort(heights), gap * np.arange(len(heights))
    placed = np.empty(len(heights))
    placed[order] = isotonic_regression(np.sort(heights) - steps).x + steps
    return placed


def plot(runs, title):
    figure, axes = plt.subplots(figsize=(8.4, 4.5))
    figure.subplots_adjust(left=0.085, right=0.68, top=0.86, bottom=0.12)
    right = 1.15 * max(run["seconds"] for run in runs.values())
    left = 0.6 * min(run["seconds"] for run in runs.values())
    axes.set(xscale="log", yscale="log", xlabel="seconds on one core, from a cold start")
    axes.set_ylabel("worst error of any mean or sd, in sd")
    for axis, ticks in [
        (axes.xaxis, [0.1, 0.3, 1, 3, 10, 30, 100]),
        (axes.yaxis, [0.1, 0.3, 1, 3]),
    ]:
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
        axis.set_minor_locator(NullLocator())
    axes.set(xlim=(left, right), ylim=(LOW, HIGH))
    axes.axhspan(LOW, GRADE, color="#e9f5ea", linewidth=0)
    axes.text(1.1 * left, 0.93 * GRADE, "NUTS-grade", color="#2e7d32", va="top")
    figure.text(0.085, 0.94, title, size=13, weight="bold")
    subtitle = "Each label gives the time to NUTS-grade, if the entrant got there."
    figure.text(0.085, 0.89, subtitle, color="#555555")

    ends = {}
    for key, run in runs.items():
        points = [(time, max(errors)) for time, *errors in run["curve"]]
        times, errors = np.transpose(points or [(run["seconds"], HIGH)])
        end, colour = (times[-1], np.clip(errors[-1], LOW, HIGH)), COLOURS[key]
        axes.plot(times, errors, color=colour, linewidth=1.7)
        size = 12 if key == "ergodica" else 5
        axes.plot(*end, "o" if errors[-1] < HIGH else "^", color=colour, ms=size, clip_on=False)
        near = {"textcoords": "offset points", "color": colour, "ha": "center"}
        if key == "ergodica":
            axes.annotate(caption(key, runs), end, (0, -22), size=13, weight="bold", **near)
        elif key == "glum":
            axes.annotate("glum (no sds)", end, (0, -16), **near)
        elif key == "laplace":
            axes.annotate(caption(key, runs), end, (0, 7), **near)
        else:
            ends[key] = end
    heights = 10 ** spread(np.log10([end[1] for end in ends.values()]), 0.145)
    for (key, end), height in zip(ends.items(), heights, strict=True):
        leader = {"color": COLOURS[key], "linewidth": 0.7, "linestyle": ":", "clip_on": False}
        axes.plot([end[0], 1.08 * right], [end[1], height], **leader)
        axes.text(1.12 * right, height, caption(key, runs), color=COLOURS[key], va="center")
    return figure


def draw(results, folder):
    for name, runs in results.items():
        file, title = PICTURES[name]
        with plt.rc_context(STYLE):
            plot(runs, title).savefig(folder / file, facecolor="white", metadata={"Date": None})
