"""The text and tables of docs/papers/lu.md. The paper's figures are read from its plots."""

import textwrap
from itertools import groupby

import numpy as np

from papers.lu import logistic, pictures, step_range, synthetic
from papers.lu.targets import TARGETS

MOVING = 0.01  # the share of steps below which a chain counts as stopped

PAPER_STEP = {  # peak ESS (relativistic, Newtonian), and where each sampler stops
    "Banana": ((145, 145), "0.16", "0.16"),
    "GMM1": ((180, 65), "3.2", "past 8"),
    "GMM2": ((115, 65), "3.8", "past 8"),
    "GMM3": ((215, 70), "4.4", "past 8"),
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


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def last(steps, holds):
    """The step before `holds` first fails."""
    return f"past {number(steps[-1])}" if holds.all() else number(steps[holds.argmin() - 1])


def longest_run(steps, holds):
    runs = [list(run) for held, run in groupby(range(len(steps)), holds.__getitem__) if held]
    if not runs:
        return "nowhere"
    longest = max(runs, key=len)
    return f"{number(steps[longest[0]])} to {number(steps[longest[-1]])}"


def step_section(results):
    def row(name):
        newtonian, relativistic = results[name].values()
        steps, (peaks, *stops) = synthetic.STEPS[name], PAPER_STEP[name]
        best = relativistic["ess"].max(), newtonian["ess"].max()
        moving = [last(steps, scores["moved"] > MOVING) for scores in (newtonian, relativistic)]
        return [
            name,
            f"{best[0]:.0f} ÷ {best[1]:.0f} = {best[0] / best[1]:.1f}",
            f"{peaks[0]} ÷ {peaks[1]} = {peaks[0] / peaks[1]:.1f}",
            *(f"{ours} ({theirs})" for ours, theirs in zip(moving, stops, strict=True)),
            f"{np.log(newtonian['stein'][-1] / relativistic['stein'][-1]):.1f}"
            + ("" if name == "Banana" else " (1.7 to 2.8)"),
        ]

    header = ["target", "peak ESS, relativistic ÷ Newtonian", "the paper's"]
    header += ["Newtonian moves up to", "relativistic moves up to", "gap in log discrepancy"]
    return f"""
## HMC against step size (figure 3)

{pictures.against_step(results)}

{table(header, map(row, results))}

The paper's values are in brackets. A sampler moves while it accepts over {MOVING:.0%} of its
proposals, and the gap is at the largest step. Compare the ratios of ESS, not its levels: ours is
for 1,000 draws, and each peak is the largest of several noisy estimates.

The main claim holds: on the mixtures, Newtonian HMC stops where relativistic HMC still samples
well, and on the banana they are alike. Three things differ. The gain in peak ESS is smaller than
the paper's, and absent on GMM3. Newtonian HMC stops somewhat sooner. And on the banana neither
sampler stops: both worsen past the peak, and the relativistic one ends with the higher discrepancy.

The paper gives no mass, speed limit, path length or bins. We take a mass of 1, step × speed limit
of {synthetic.REACH:g}, and {TARGETS["GMM1"].leapfrog_steps} leapfrog steps
({TARGETS["Banana"].leapfrog_steps} on the banana). Each point is {synthetic.CHAINS} chains of
{synthetic.DRAWS:,} draws, started from exact draws. The histogram error is the total variation
distance over {synthetic.BINS} bins of equal probability, and the discrepancy is of
{synthetic.SCORED:,} thinned draws. The ESS and the histogram are of the worst coordinate.
"""


def peaks_section(by_reach, by_mass):
    def row(name):
        (steps, reaches), ess = synthetic.GRIDS[name], by_reach[name]
        reach, step = np.unravel_index(ess.argmax(), ess.shape)
        ours = [ess.max(), steps[step], reaches[reach]]
        return [name, *(f"{number(a)} ({b})" for a, b in zip(ours, PAPER_PEAKS[name], strict=True))]

    header = ["target", "peak ESS per 1,000 draws", "at step", "at step × speed limit"]
    return f"""
## Speed limit and mass (figures 1 and 2)

{pictures.peaks(by_reach, by_mass)}

{table(header, map(row, by_reach))}

On GMM1, with a speed limit of {synthetic.SPEED_LIMIT} and our choice of step,
{number(synthetic.REACH / synthetic.SPEED_LIMIT)}, the ESS peaks at {number(by_mass.max())} per
1,000 draws, at a mass of {number(synthetic.MASSES[by_mass.argmax()])}. The paper's peak is 21, at
a mass of 1.

The peaks lie near the paper's. The height of the banana's depends on our choice of path length, and
is far lower with the mixtures' one. GMM1's is higher than the paper's, on an
uneven surface with a second peak at a tight limit. Our best mass is heavier than the paper's.
Chains and path lengths are as above.
"""


def logistic_section(results):
    def row(name):
        values = results[name]
        holds = logistic.STEPS[values <= 3 * values.min()].max()
        ours = [number(values.min()), number(holds), number(values[-1])]
        return [name, *ours, PAPER_LOGISTIC[name]]

    header = ["sampler", "lowest discrepancy", "within 3 times that up to", "at step 1"]
    return f"""
## Logistic regression (figure 4)

{pictures.regression(results)}

{table([*header, "the paper"], map(row, results))}

Relativistic HMC and the relativistic thermostat hold at steps where their twins fail, and
relativistic SGHMC worsens as in the paper. But our Newtonian samplers last well past the paper's
0.006, and Newtonian SGHMC neither overflows nor does much worse than its twin. At the smallest
steps the chains are too short to mix.

As in the paper, there are {logistic.ROWS} simulated rows of {len(logistic.WEIGHTS)} inputs, batches
of {logistic.BATCH}, a burn-in of {logistic.BURN_IN:,}, and then {logistic.EXACT_DRAWS} HMC draws or
{logistic.NOISY_DRAWS:,} minibatch ones. We chose standard normal inputs and priors, weights of
{logistic.WEIGHTS.tolist()}, a start at zero, a mass and friction of 1, and step × speed limit of
{logistic.REACH}. Each point is the median of {logistic.CHAINS} chains.
"""


def range_section(results):
    def cells(errors, moved):
        steps = step_range.STEPS
        return [longest_run(steps, errors <= step_range.TOLERANCE), last(steps, moved > MOVING)]

    header = ["sampler"]
    for target in step_range.POWERS:
        header += [f"{target}: accurate", "finite and moving up to"]
    rows = [
        [name, *(cell for scores in targets.values() for cell in cells(*scores))]
        for name, targets in results.items()
    ]
    return f"""
## Which step sizes work

This experiment is not in the paper. The targets are exp(−Σx²/2) and the light-tailed exp(−Σx⁴/4),
in {step_range.DIMENSION} dimensions. A step is accurate if every mean and sd is within
{step_range.TOLERANCE} sd of the truth.

{pictures.ranges(results)}

{table(header, rows)}

A speed limit keeps a minibatch sampler finite at every step tried, but widens its accurate range
by far less. **A relativistic chain that has not overflowed may still be badly wrong.** An exact
sampler never overflows: at too large a step it stops moving.

Mass, friction and speed limit are 1. Steps run from {number(step_range.STEPS[0])} to
{number(step_range.STEPS[-1])} by factors of √2, and the lower end of a range only shows where these
runs are too short. There are {step_range.CHAINS} chains, started at {step_range.START}, of which
the first quarter is dropped. The minibatch samplers take {step_range.NOISY_STEPS:,} steps with the
default integrator, on gradients with added noise of variance 1. The exact ones make
{step_range.EXACT_STEPS} draws.
"""


def wrapped(block):
    return block if block.startswith(("|", "`", "!")) else textwrap.fill(block, 100)


def page(toys, regression, ranges, machine):
    introduction = f"""# Relativistic Monte Carlo, reproduced

The sampling experiments of Lu, Perrone, Hasenclever, Teh and Vollmer, "Relativistic Monte Carlo"
(AISTATS 2017), rerun with Ergodica's samplers. To redraw this page ({machine}):

```
cd benchmarks && python -m papers.lu
```

The paper's values are read from its plots, and it leaves several settings unstated, so expect
shapes to agree and not numbers. Momenta are separable, as there, unless marked joint. The paper
cites the Stein discrepancy of Gorham and Mackey (2015); ours is `eg.stein_discrepancy`, their
kernel one of 2017, so the levels do not compare.
"""
    text = "".join(
        [
            introduction,
            step_section(toys["step"]),
            peaks_section(toys["reach"], toys["mass"]),
            logistic_section(regression),
            range_section(ranges),
        ]
    )
    return "\n\n".join(map(wrapped, text.strip().split("\n\n"))) + "\n"
