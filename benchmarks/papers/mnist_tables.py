"""The tables and the picture of docs/papers/mnist.md, from the results of `papers.mnist`."""

import manual
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from papers.mnist_training import OPTIMISERS, SCHEDULES, SEEDS

OURS = "Relativistic SGD"
# Test error in percent, read off the paper's curves at about 80 epochs.
PAPER = {
    "784-100-10": {OURS: 1.88, "Adam": 2.20},
    "784-500-300-10": {OURS: 1.48, "Adam": 1.57},
    "784-400-400-10": {OURS: 1.53, "Adam": 1.54},
}


def cell(runs, name, schedule):
    """Bold if it is the lowest, and with † if a paired t-test tells it from relativistic SGD's."""
    errors, ours = (runs[x][schedule]["errors"] for x in (name, OURS))
    text = f"{np.mean(errors):.2f} ± {np.std(errors, ddof=1):.2f}"
    text += "†" * bool(name != OURS and stats.ttest_rel(errors, ours).pvalue < 0.05)
    lowest = min(np.mean(run[schedule]["errors"]) for run in runs.values())
    return f"**{text}**" if np.mean(errors) == lowest else text


def final_errors(networks, schedule):
    return [
        {"optimiser": name} | {x: cell(runs, name, schedule) for x, runs in networks.items()}
        for name in OPTIMISERS
    ]


def the_papers():
    return [
        {"optimiser": f"{name}, the paper"} | {x: f"{PAPER[x][name]:.2f}" for x in PAPER}
        for name in (OURS, "Adam")
    ]


def draw_curves(networks):
    figure = Figure(figsize=(11, 6), dpi=90, layout="constrained")
    panels = figure.subplots(len(SCHEDULES), len(networks), sharex=True, sharey=True)
    for row, schedule in zip(panels, SCHEDULES, strict=True):
        for panel, (network, runs) in zip(row, networks.items(), strict=True):
            for name in OPTIMISERS:
                curve = runs[name][schedule]["curve"]
                style = {"color": "black", "zorder": 3} if name == OURS else {"linewidth": 0.8}
                panel.plot(np.arange(len(curve)) + 1, curve, label=name, **style)
            panel.set(title=f"{network}, {schedule} step", ylim=(1.2, 2.8))
            panel.spines[["top", "right"]].set_visible(False)
    figure.supylabel(f"test error (%), mean of {len(SEEDS)} seeds", fontsize="medium")
    figure.supxlabel("epoch", fontsize="medium")
    handles, labels = panels[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=4, frameon=False)
    return figure


def write(results):
    networks, hardware = {name: results["networks"][name] for name in PAPER}, results["hardware"]
    manual.write("mnist-constant", final_errors(networks, "constant") + the_papers(), hardware)
    manual.write("mnist-cosine", final_errors(networks, "cosine"), hardware)
    manual.picture(draw_curves(networks), "papers/mnist-curves.png")
