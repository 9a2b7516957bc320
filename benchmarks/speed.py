"""Accuracy, speed against the NUTS clock, and memory, on the five tall posteriors.

    python benchmarks/speed.py --data FOLDER [--seeds 5] [NAME ...]

Each fit runs in a new process on one core, with no settings and no compilation cache.
"""

import argparse
import json
import resource
import sys
import threading
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from processes import on_one_core

TARGETS = {
    "flights_logistic": 500,
    "flights_hierarchical": 40,
    "covertype_logistic": 100,
    "diamonds_student": 12,
    "bike_negbinomial": 8,
}


def gradient_seconds(posterior):
    """One jitted float32 gradient on all rows.

    A sum of vmapped rows sometimes compiles badly, which would flatter us. So the model is also
    timed with the whole table in place of one row, and the quicker form counts.
    """
    import jax

    model, data = posterior.model, jax.device_put(posterior.data)
    params = {
        name: np.full(support.shape, 0.1, np.float32) for name, support in model.params.items()
    }
    forms = (model.log_likelihood, jax.vmap(model.log_likelihood, (None, 0)))
    times = []
    for form in forms:
        gradient = jax.jit(jax.grad(lambda p, d, form=form: model.log_prior(p) + form(p, d).sum()))
        runs = timeit.repeat(
            lambda g=gradient: jax.block_until_ready(g(params, data)), number=1, repeat=30
        )
        times.append(np.median(runs[1:]))
    return min(times)


class MemoryWatch(threading.Thread):
    """The most resident memory beyond what was in use at the start, the data included."""

    def __init__(self):
        super().__init__(daemon=True)
        self.before = self.peak = self.resident()
        self.start()

    @staticmethod
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    def run(self):
        while True:
            self.peak = max(self.peak, self.resident())
            time.sleep(0.02)


def measure(folder, name, seed):
    import tall

    import ergodica as eg

    posterior, reference = tall.POSTERIORS[name](folder), tall.reference(folder, name)
    memory, began = MemoryWatch(), time.perf_counter()
    fit = eg.sample(posterior.model, posterior.data, seed=seed, progress=False)
    seconds, megabytes = time.perf_counter() - began, (memory.peak - memory.before) / 1e6
    errors = (
        tall.errors(tall.named_draws(posterior, fit.draws), reference["parameters"]).abs().max()
    )
    gradients = 4 * reference["nuts_warmup_gradients_per_chain"]
    gradients += 2000 * reference["nuts_gradients_per_effective_draw"]
    return {
        "posterior": name,
        "seed": seed,
        "mean error": errors["mean"],
        "sd error": errors["sd"],
        "ok": fit.verdict.ok,
        "ESS": fit.summary()["ess_bulk"].min(),
        "batch": fit.settings.batch_size,
        "repairs": len(fit.settings.repairs),
        "passes": fit.cost.full_gradients,
        "seconds": seconds,
        "NUTS clock": gradients * gradient_seconds(posterior),
        "MB": megabytes,
    }


def in_a_new_process(folder, name, seed):
    command = [sys.executable, __file__, "--data", folder, "--only-seed", str(seed), name]
    return on_one_core(command)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TARGETS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only-seed", type=int, help="fit once, here, and print JSON")
    options = parser.parse_args()
    if options.only_seed is not None:
        print(json.dumps(measure(options.data, options.names[0], options.only_seed)))
        return
    seeds = range(options.seeds)
    runs = pd.DataFrame(in_a_new_process(options.data, n, s) for n in options.names for s in seeds)
    worst = {"mean error": "max", "sd error": "max", "ok": "all", "ESS": "min", "MB": "max"}
    typical = dict.fromkeys(["batch", "passes", "seconds", "NUTS clock"], "median")
    table = runs.groupby("posterior", sort=False).agg(worst | typical)
    table["speed"], table["target"] = table["NUTS clock"] / table["seconds"], pd.Series(TARGETS)
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
