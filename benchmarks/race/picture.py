"""The worst error so far against wall time, beside the order of finishing."""

import itertools

import manual
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import NullLocator

from race.entrants import ENTRANTS
from race.table import projected, ranked
from race.track import GRADE, time_to_grade

POSTERIOR = "flights_logistic"
TITLE = "Logistic regression on 327,346 flights, with 134 coefficients"
SUBTITLE = (
    "Ergodica has no settings. The rivals are tuned, and start from a Hessian derived by hand."
)
GREY = "#555555"
COLOURS = {
    "ergodica": "#d62839",
    "formula": "#8f1020",
    "nutpie": "#4a7f9f",
    "nutpie-indexed": "#1f6fd0",
    "nutpie-merged": "#0b3c6f",
    "numpyro": "#7a4fb5",
    "hmcecs": "#b5508f",
    "sghmc": "#a86a00",
    "hmc": "#0f7f70",
}
STYLE = {
    "font.size": 11,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "svg.fonttype": "none",
    "svg.hashsalt": "race",  # the same file from the same results
}
LOW, HIGH = 0.03, 1.2


def frame(runs):
    figure, axes = plt.subplots(figsize=(8.6, 4.3))
    figure.subplots_adjust(left=0.085, right=0.635, top=0.83, bottom=0.13)
    figure.text(0.02, 0.935, TITLE, size=13, weight="bold")
    figure.text(0.02, 0.88, SUBTITLE, color=GREY)
    axes.set(xscale="log", yscale="log", xlabel="seconds on one core, compilation included")
    axes.set_ylabel("worst error of a mean or sd, in sd")
    for axis, ticks in [(axes.xaxis, [0.1, 0.3, 1, 3, 10, 30, 100]), (axes.yaxis, [0.1, 0.3, 1])]:
        axis.set_ticks(ticks, [f"{tick:g}" for tick in ticks])
        axis.set_minor_locator(NullLocator())
    lengths = [run["seconds"] for run in runs.values()]
    axes.set(xlim=(0.7 * min(lengths), 1.2 * max(lengths)), ylim=(LOW, HIGH))
    axes.axhspan(LOW, GRADE, color="#e9f5ea", linewidth=0)
    axes.text(0.77 * min(lengths), 0.92 * GRADE, "NUTS-grade", color="#2e7d32", va="top")
    return figure, axes


def badge(canvas, where, place, colour):
    disc = {"boxstyle": "circle,pad=0.2", "color": colour}
    style = {"color": "white", "size": 9, "weight": "bold", "ha": "center", "va": "center"}
    canvas.text(*where, place, bbox=disc, **style)


def result(key, runs):
    if time_to_grade(runs[key]):
        return f"{manual.cell(time_to_grade(runs[key]))} s"
    return f"{manual.cell(projected(runs))} s*" if key == "nutpie" and projected(runs) else "–"


def plot(runs):
    figure, axes = frame(runs)
    figure.text(0.66, 0.79, "Time to NUTS-grade", weight="bold")
    figure.text(0.66, 0.04, "– not reached; * extrapolated", color=GREY, size=10)
    places = itertools.count(1)
    for row, key in enumerate(ranked(runs), start=1):
        run, colour, height = runs[key], COLOURS.get(key, GREY), 0.795 - 0.063 * row
        style = {"color": colour, "weight": "bold" if key in ("ergodica", "formula") else "normal"}
        figure.text(0.69, height, ENTRANTS[key].label, va="center", **style)
        figure.text(0.985, height, result(key, runs), va="center", ha="right", **style)
        until = time_to_grade(run) or np.inf
        points = [(time, max(errors)) for time, *errors in run["curve"] if time <= until]
        if points:
            place = next(places)
            axes.plot(*np.transpose(points), color=colour, linewidth=1.6)
            badge(axes, points[-1], place, colour)
            badge(figure, (0.67, height), place, colour)
        if key == "ergodica":
            beside = {"xytext": (12, 0), "textcoords": "offset points", "va": "center", "size": 13}
            axes.annotate("Ergodica", points[-1], **beside, **style)
    return figure


def draw(runs):
    """On a white card, which reads the same on light and dark pages."""
    with plt.rc_context(STYLE):
        manual.picture(plot(runs), "race.svg", facecolor="white", metadata={"Date": None})
