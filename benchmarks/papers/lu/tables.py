"""The page's tables. The paper's figures are read from its plots."""

from itertools import groupby

import manual
import numpy as np

from papers.lu import logistic, step_range, synthetic

MOVING = 0.01  # the share of steps below which a chain counts as stopped

PAPER_STEP = {  # the ratio of peak ESS, and where the Newtonian and relativistic samplers stop
    "Banana": ("1.0", "0.16", "0.16"),
    "GMM1": ("2.8", "3.2", "past 8"),
    "GMM2": ("1.8", "3.8", "past 8"),
    "GMM3": ("3.1", "4.4", "past 8"),
}
PAPER_PEAKS = {"Banana": ("250", "0.3", "any"), "GMM1": ("20", "2.5", "4")}
PAPER_LOGISTIC = {
    "HMC": "",
    "relativistic HMC": "holds up to 1",
    "SGHMC": "unstable above 0.006",
    "relativistic SGHMC": "stays finite, but worsens",
    "SGNHT": "unstable above 0.006",
    "relativistic SGNHT": "holds up to 0.2",
}


def number(value, digits=2):
    if not np.isfinite(value):
        return "overflow"
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,g}" if rounded < 1e6 else f"{rounded:.0e}"


def write(name, header, rows):
    manual.write(f"lu-{name}", [dict(zip(header, row, strict=True)) for row in rows])


def last(steps, holds):
    """The step before `holds` first fails."""
    return f"past {number(steps[-1])}" if holds.all() else number(steps[holds.argmin() - 1])


def longest_run(steps, holds):
    runs = [list(run) for held, run in groupby(range(len(steps)), holds.__getitem__) if held]
    if not runs:
        return "nowhere"
    longest = max(runs, key=len)
    return f"{number(steps[longest[0]])}–{number(steps[longest[-1]])}"


def beside(ours, theirs):
    return [f"{our} ({their})" for our, their in zip(ours, theirs, strict=True)]


def against_step(results):
    def row(name):
        newtonian, relativistic = both = results[name].values()
        gain = relativistic["ess"].max() / newtonian["ess"].max()
        moving = [last(synthetic.STEPS[name], scores["moved"] > MOVING) for scores in both]
        gap = np.log(newtonian["stein"][-1] / relativistic["stein"][-1])
        theirs = "" if name == "Banana" else " (1.7–2.8)"
        return [name, *beside([f"{gain:.1f}", *moving], PAPER_STEP[name]), f"{gap:.1f}{theirs}"]

    header = ["density", "gain in peak ESS", "Newtonian moves up to", "relativistic moves up to"]
    write("step", [*header, "gap in log discrepancy"], map(row, results))


def peaks(by_reach, by_mass):
    def row(name):
        (steps, reaches), ess = synthetic.GRIDS[name], by_reach[name]
        reach, step = np.unravel_index(ess.argmax(), ess.shape)
        ours = map(number, [ess.max(), steps[step], reaches[reach]])
        return [name, *beside(ours, PAPER_PEAKS[name]), "1"]

    ess, mass = beside(map(number, [by_mass.max(), synthetic.MASSES[by_mass.argmax()]]), [21, 1])
    held = map(number, [synthetic.REACH / synthetic.SPEED_LIMIT, synthetic.REACH])
    header = ["density", "peak ESS", "step", "step × speed limit", "mass"]
    write("peaks", header, [*map(row, by_reach), ["GMM1, by mass", ess, *held, mass]])


def regression(results):
    def row(name):
        values = results[name]
        holds = logistic.STEPS[values <= 3 * values.min()].max()
        return [name, *map(number, [values.min(), holds, values[-1]]), PAPER_LOGISTIC[name]]

    header = ["sampler", "least discrepancy", "within 3 times that up to", "at step 1"]
    write("logistic", [*header, "the paper"], map(row, results))


def ranges(results):
    def cells(errors, moved):
        steps = step_range.STEPS
        return [longest_run(steps, errors <= step_range.TOLERANCE), last(steps, moved > MOVING)]

    header = [f"{name}: {kind}" for name in step_range.POWERS for kind in ("accurate", "moving")]
    rows = [
        [name, *(cell for scores in densities.values() for cell in cells(*scores))]
        for name, densities in results.items()
    ]
    write("range", ["sampler", *header], rows)
