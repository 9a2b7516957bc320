"""Draws docs/papers/mnist.md and its figure from the results of `papers.mnist`."""

import io
import textwrap
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

from papers.mnist_training import (
    BATCH_SIZE,
    EPOCHS,
    OPTIMISERS,
    SCHEDULES,
    SEEDS,
    TUNING_WINDOW,
    VALIDATION_ROWS,
)

PAGE = Path(__file__).resolve().parents[2] / "docs/papers/mnist.md"
FIGURE = PAGE.with_name("mnist-curves.png")
OURS = "Relativistic SGD"
TARGET_PERCENT = 2.0
FAILURE_PERCENT = 5
# Test error in percent, read off the paper's curves at about 80 epochs.
PAPER = {
    "784-100-10": {OURS: 1.88, "Adam": 2.20},
    "784-500-300-10": {OURS: 1.48, "Adam": 1.57},
    "784-400-400-10": {OURS: 1.53, "Adam": 1.54},
}

TEMPLATE = """\
# MNIST: relativistic SGD beside other optimisers

Lu et al. ([2017](https://arxiv.org/abs/1609.04388)) train three networks on MNIST, and find that
[relativistic SGD](../optimiser.md) ends at or below Adam's test error. This page reruns that
experiment with more rivals. Our figures are test errors in percent: the mean ± the standard
deviation over {seeds} seeds.

## The 30-epoch target

{target}

## Beside the paper

These runs take {epochs} epochs at a constant step size. The paper has curves and no table, so its
figures are approximate. It states no settings, so its Adam stands beside both of ours: tuned, and
untuned at Optax's defaults with a step of 0.001. Its third optimiser, Santa, is not rerun.

{beside}

{agreement}

The next table gives how far each rival's error lies above relativistic SGD's, with the standard
error of that gap over seeds. It is a tie unless a paired t-test rejects zero at the 5% level. The
test set's own sampling error comes on top.

{gaps}

![Test error against epoch, for each network and schedule]({figure})

## All optimisers

The lowest mean of each column is in bold. At a constant step size:

{constant}

With the step size decayed to zero along a cosine:

{cosine}

## Method

The networks have ReLU units and Glorot-uniform starting weights, with no dropout or augmentation.
Pixels lie in [0, 1], and the loss is the mean cross-entropy of a batch of {batch_size}.

Each tuned optimiser gets a grid of the same size, searched afresh for each network and schedule.
The search holds out the last {validation_rows:,} training images, uses one further seed, and ranks
by the mean validation error of the last {window} epochs. The winner is retrained on all training
images, and scored on the test set after its last epoch. One seed cannot separate close settings,
so a small gap between two optimisers may be an accident of the search.

{grids}

A run failed if its validation error was above {failure}%. Relativistic SGD has mass 1,
`friction = 0.1 / step_size` and `speed_limit = largest_move / step_size`. The search chose these
settings, in the order above. A † marks a value at an end of its range.

{chosen}

## Rerunning

```sh
cd benchmarks
python -m papers.mnist --data DIR           # everything: minutes on a GPU, days on a CPU
python -m papers.mnist --data DIR --target  # the target alone: a minute or two on a CPU
python -m papers.mnist --redraw             # this page, from papers/mnist.json
```

`DIR/mnist` holds the four gzipped IDX files. `--resume` continues an interrupted run. The
{epochs}-epoch runs used one {hardware}, at the default precision of matrix products.

MNIST is the work of Yann LeCun, Corinna Cortes and Christopher Burges.
"""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def paragraph(text):
    return textwrap.fill(text, 100, break_on_hyphens=False)


def spread(errors):
    return f"{np.mean(errors):.2f} ± {np.std(errors, ddof=1):.2f}"


def target_line(target):
    settings = ", ".join(f"`{name}={value:.3g}`" for name, value in target["settings"].items())
    verdict = "meets" if np.mean(target["errors"]) <= TARGET_PERCENT else "misses"
    each = ", ".join(f"{error:.2f}" for error in target["errors"])
    return paragraph(
        f"On 784-100-10, relativistic SGD reaches **{spread(target['errors'])}%** after "
        f"{target['epochs']} epochs. The mean {verdict} the target of {TARGET_PERCENT}% or less, "
        f"with a standard error of {stats.sem(target['errors']):.2f}; the seeds give {each}. "
        f"The settings are {settings}. Hardware: {target['hardware']}."
    )


def beside_paper(networks):
    def ours(name):
        return [spread(runs[name]["constant"]["errors"]) for runs in networks.values()]

    def theirs(name):
        return [f"{PAPER[network][name]:.2f}" for network in networks]

    rows = [
        [f"{OURS}, the paper", *theirs(OURS)],
        [f"{OURS}, tuned", *ours(OURS)],
        ["Adam, the paper", *theirs("Adam")],
        ["Adam, tuned", *ours("Adam")],
        ["Adam, untuned", *ours("Adam, untuned")],
    ]
    return table(["", *networks], rows)


def agreement(networks):
    def where_ahead(rival, schedule):
        ahead = [
            network
            for network, runs in networks.items()
            if np.mean(runs[OURS][schedule]["errors"]) < np.mean(runs[rival][schedule]["errors"])
        ]
        return "every network" if ahead == list(networks) else " and ".join(ahead) or "no network"

    return paragraph(
        "The paper has relativistic SGD ahead of Adam on every network. By our means, it is ahead "
        f"of untuned Adam on {where_ahead('Adam, untuned', 'constant')}, of tuned Adam on "
        f"{where_ahead('Adam', 'constant')}, and of plain momentum on "
        f"{where_ahead('Plain momentum', 'constant')}. When every step size decays along a cosine, "
        f"it is ahead of tuned Adam on {where_ahead('Adam', 'cosine')}, and of AdamW on "
        f"{where_ahead('AdamW', 'cosine')}."
    )


def gap(runs, rival):
    differences = np.subtract(runs[rival]["constant"]["errors"], runs[OURS]["constant"]["errors"])
    clear = stats.ttest_1samp(differences, 0).pvalue < 0.05
    outcome = "tie" if not clear else "rival loses" if differences.mean() > 0 else "rival wins"
    return f"{differences.mean():+.2f} ± {stats.sem(differences):.2f}, {outcome}"


def gaps(networks):
    paper = [f"{PAPER[network]['Adam'] - PAPER[network][OURS]:+.2f}" for network in networks]
    rivals = [name for name in OPTIMISERS if name != OURS]
    rows = [[name, *(gap(runs, name) for runs in networks.values())] for name in rivals]
    return table(["rival", *networks], [["Adam, the paper", *paper], *rows])


def final_errors(networks, schedule):
    def cell(runs, name):
        errors = runs[name][schedule]["errors"]
        lowest = min(np.mean(run[schedule]["errors"]) for run in runs.values())
        return f"**{spread(errors)}**" if np.mean(errors) == lowest else spread(errors)

    rows = [[name, *(cell(runs, name) for runs in networks.values())] for name in OPTIMISERS]
    return table(["", *networks], rows)


def tuned_grids():
    grids = {name: optimiser.grid for name, optimiser in OPTIMISERS.items()}
    return {name: grid for name, grid in grids.items() if len(grid["step_size"]) > 1}


def searched(networks):
    def row(name, grid):
        ranges = [f"`{key}`: {', '.join(f'{x:g}' for x in grid[key])}" for key in grid]
        scores = np.ravel([[s["validation"] for s in r[name].values()] for r in networks.values()])
        return [name, *ranges, f"{np.sum(scores > FAILURE_PERCENT)} of {scores.size}"]

    rows = [row(name, grid) for name, grid in tuned_grids().items()]
    return table(["", "first setting", "second setting", "failed runs"], rows)


def chosen(networks):
    def cell(grid, settings):
        return ", ".join(
            f"{settings[key]:g}" + "†" * (settings[key] in (values[0], values[-1]))
            for key, values in grid.items()
        )

    rows = [
        [name, schedule, *(cell(grid, r[name][schedule]["settings"]) for r in networks.values())]
        for name, grid in tuned_grids().items()
        for schedule in SCHEDULES
    ]
    return table(["", "schedule", *networks], rows)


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


def save_with_palette(figure, path):
    """A PNG of 64 colours, which is a third of the size."""
    buffer = io.BytesIO()
    figure.savefig(buffer)
    Image.open(buffer).quantize(64).save(path, optimize=True)


def is_complete(results):
    return all(results["networks"].get(name, {}).keys() == OPTIMISERS.keys() for name in PAPER)


def write_page(results):
    networks = {name: results["networks"][name] for name in PAPER}
    save_with_palette(draw_curves(networks), FIGURE)
    page = TEMPLATE.format(
        seeds=len(SEEDS),
        epochs=EPOCHS,
        batch_size=BATCH_SIZE,
        validation_rows=VALIDATION_ROWS,
        window=TUNING_WINDOW,
        failure=FAILURE_PERCENT,
        figure=FIGURE.name,
        hardware=results["hardware"],
        target=target_line(results["target"]),
        beside=beside_paper(networks),
        agreement=agreement(networks),
        gaps=gaps(networks),
        grids=searched(networks),
        chosen=chosen(networks),
        **{schedule: final_errors(networks, schedule) for schedule in SCHEDULES},
    )
    PAGE.write_text(page, encoding="utf-8")
