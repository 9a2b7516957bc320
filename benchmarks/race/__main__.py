"""Error against wall time, for Ergodica and its rivals.

To tune a rival, give `--only ENTRANT`, and `--settings` to try as JSON.
"""

import json
import os
from functools import partial

import arguments
import manual
import pandas as pd
import tall
from processes import apart

from race.entrants import ENTRANTS
from race.track import POSTERIORS, Entry, Grader, follow, typical

REPEATING_ROWS = ["flights_logistic"]  # where merging equal rows gains anything
MERGING = ["nutpie-merged", "formula"]
PACKAGES = ["blackjax", "glum", "numba", "numpyro", "nutpie"]


def shorten_compilation(name):
    """Give a rival the XLA options that shorten its cold start. The second slows a long run."""
    flags = "--xla_backend_optimization_level=1"
    brief = "" if name == "flights_logistic" else " --xla_cpu_use_fusion_emitters=false"
    os.environ["XLA_FLAGS"] = flags + brief


def prepare(folder, name, seed):
    posterior = tall.POSTERIORS[name](folder)
    order = [f"b[{label}]" for label in posterior.labels["b"]] + list(posterior.model.params)[1:]
    truth = pd.DataFrame(tall.reference(folder, name)["parameters"])[order].T
    return Entry(name, posterior, seed), Grader(truth["mean"].to_numpy(), truth["sd"].to_numpy())


def run(folder, name, key, cap, trial, seed):
    if key != "ergodica":
        shorten_compilation(name)
    entrant, (entry, grader) = ENTRANTS[key], prepare(folder, name, seed)
    entry.trial = trial
    return follow(entrant.load()(entry), grader, cap or entrant.cap) | {"notes": entry.notes}


def runs_on(name, options):
    keys = [key for key in ENTRANTS if key not in MERGING or name in REPEATING_ROWS]
    trial = json.loads(options.settings)
    return {
        key: typical(partial(apart, run, options.data, name, key, options.cap, trial))
        for key in keys
        if options.only in ("all", key)
    }


def main():
    from race import picture, table  # here, so that no entrant's process imports Matplotlib

    options = arguments.parse(__doc__, POSTERIORS, only="all", cap=0.0, settings="{}")
    results = {name: runs_on(name, options) for name in options.names}
    manual.write("race", table.rows(results), manual.machine(*PACKAGES))
    if results.get(picture.POSTERIOR):
        picture.draw(results[picture.POSTERIOR])


if __name__ == "__main__":
    main()
