"""Bayesian neural networks beside ensembles, the `posteriors` library and NUTS, on one core.

It needs Fashion-MNIST's IDX files, as in Debian's dataset-fashion-mnist. Times include compilation,
and leave out imports and prediction.
"""

from pathlib import Path

import arguments
import manual
from processes import apart

from networks import exact, rival, with_jax, with_torch
from networks.images import row

OURS, ENSEMBLE = "Ergodica", "five AdamW runs"


def compare(seeds, folders, methods):
    """A row for each method, which is a function and its last arguments. They run in turn."""
    runs = {name: [] for name in methods}
    for seed in range(seeds):
        for name, (function, *rest) in methods.items():
            runs[name].append(apart(function, folders, seed, *rest))
    return [row(name, own) for name, own in runs.items()]


def in_jax(seeds, folders):
    methods = {OURS: (with_jax.posterior,), ENSEMBLE: (with_jax.ensemble,)}
    untempered = {"`sampler=eg.sghmc()`, one seed": (with_jax.posterior, False)}
    return compare(seeds, folders, methods) + compare(1, folders, untempered)


def with_rival(seeds, folders):
    tuned = {"SGHMC of `posteriors`": (rival.posterior, apart(rival.tuned, folders))}
    return compare(seeds, folders, {OURS: (with_torch.posterior, "dense")} | tuned)


def on_fashion(seeds, folders):
    sides = {OURS: with_torch.posterior, ENSEMBLE: with_torch.ensemble}
    methods = {name: (function, "convolutional") for name, function in sides.items()}
    return compare(seeds, folders[::-1], methods)


def step_costs(seeds, folders):
    return [{"batch": size} | apart(with_torch.step_cost, folders, size) for size in (100, 240)]


TABLES = {
    "jax": in_jax,
    "torch": with_rival,
    "fashion": on_fashion,
    "step": step_costs,
    "curve": lambda seeds, folders: apart(exact.curve)["rows"],
    "head": lambda seeds, folders: [apart(exact.head, folders[::-1])],
}


def main():
    fashion = Path("/usr/share/datasets/fashion-mnist")
    options = arguments.parse(__doc__, TABLES, seeds=3, fashion=fashion)
    for name in options.names:
        rows = TABLES[name](options.seeds, (options.data / "mnist", options.fashion))
        manual.write(f"network-{name}", rows, manual.machine("torch"))


if __name__ == "__main__":
    main()
