"""The page's pictures."""

import manual
import numpy as np
from matplotlib.figure import Figure

from papers.lu import logistic, step_range, synthetic

SCORES = {
    "ess": "ESS per 1,000 draws",
    "histogram": "histogram error",
    "stein": "Stein discrepancy",
}
FAMILIES = ["SGHMC", "SGNHT", "HMC", "NUTS"]


def against_step(results):
    figure, axes = panels(3, 4, (12, 7), sharex="col")
    for column, (name, samplers) in zip(axes.T, results.items(), strict=True):
        for panel, score in zip(column, SCORES, strict=True):
            for sampler, scores in samplers.items():
                panel.plot(synthetic.STEPS[name], scores[score], label=sampler)
            panel.set(yscale="linear" if score == "ess" else "log")
        column[0].set(title=name)
        column[-1].set(xlabel="step size")
    for panel, label in zip(axes[:, 0], SCORES.values(), strict=True):
        panel.set(ylabel=label)
    axes[1, 1].legend()
    save(figure, "step")


def peaks(by_reach, by_mass):
    figure, (*maps, line) = panels(1, 3, (12, 3.2))
    for panel, (name, ess) in zip(maps, by_reach.items(), strict=True):
        figure.colorbar(panel.imshow(ess, origin="lower", aspect="auto"), label=SCORES["ess"])
        for axis, values in zip((panel.xaxis, panel.yaxis), synthetic.GRIDS[name], strict=True):
            axis.set_ticks(range(len(values)), [f"{value:g}" for value in values])
        panel.set(title=name, xlabel="step size", ylabel="step × speed limit")
    line.semilogx(synthetic.MASSES, by_mass, marker=".")
    line.set(title="GMM1", xlabel="mass", ylabel=SCORES["ess"])
    save(figure, "peaks")


def regression(results):
    figure, axes = panels(1, 3, (12, 3.2), sharey=True)
    for panel, family in zip(axes, ["HMC", "SGHMC", "SGNHT"], strict=True):
        _twins(panel, family, logistic.STEPS, results)
    axes[0].set(ylabel=SCORES["stein"])
    axes[0].legend()
    save(figure, "logistic")


def ranges(results):
    figure, axes = panels(2, 4, (12, 5), sharex=True, sharey=True)
    for row, target in zip(axes, step_range.POWERS, strict=True):
        errors = {name: targets[target][0] for name, targets in results.items()}
        for panel, family in zip(row, FAMILIES, strict=True):
            _twins(panel, family, step_range.STEPS, errors)
            panel.axhline(step_range.TOLERANCE, color="grey", linestyle=":")
            panel.label_outer()
        row[0].set(ylabel=f"worst error, {target}")
    axes[0, 0].legend()
    save(figure, "range")


def _twins(panel, family, steps, curves):
    """A line ends where its sampler overflows."""
    names = {
        "Newtonian": family,
        "relativistic": f"relativistic {family}",
        "relativistic, joint": f"relativistic {family}, joint",
    }
    for label, name in names.items():
        if name in curves:
            finite = np.where(np.isfinite(curves[name]), curves[name], np.nan)
            panel.loglog(steps, finite, marker=".", label=label)
    panel.set(title=family, xlabel="step size")


def panels(rows, columns, size, **options):
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def save(figure, name):
    manual.picture(figure, f"papers/lu-{name}.png", dpi=72)
