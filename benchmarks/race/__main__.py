"""Error against wall time, for Ergodica and its rivals.

    PYTHONPATH=benchmarks python -m race --data FOLDER [--only ENTRANT ...] [POSTERIOR ...]
    PYTHONPATH=benchmarks python -m race --redraw

Each run is a new process on one core. It replaces its own record in results.json, from which
the picture and tables of docs/rivals.md are then drawn.
"""

import argparse
import json
import os
import platform
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import tall
from processes import cold

from race.entrants import ENTRANTS
from race.track import Entry, Grader, follow, time_to_grade, typical

POSTERIORS = ["flights_logistic", "covertype_logistic", "bike_negbinomial"]
REPEATING_ROWS = ["flights_logistic"]  # where merging equal rows gains anything
RESULTS = Path(__file__).with_name("results.json")
DOCS = Path(__file__).parents[2] / "docs"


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


def run_here(folder, name, key, cap, seed, trial):
    if key != "ergodica":
        shorten_compilation(name)
    entrant, (entry, grader) = ENTRANTS[key], prepare(folder, name, seed)
    entry.trial = trial
    run = follow(entrant.load()(entry), grader, cap or entrant.cap)
    versions = {"Python": platform.python_version()} | {p: version(p) for p in entrant.packages}
    return {"versions": versions, "notes": entry.notes, **run}


def run_apart(folder, name, key, cap, seed):
    options = ["--data", folder, "--only", key, "--cap", cap or 0, "--seed", seed]
    return cold([sys.executable, "-m", "race", "--here", *options, name])


def load():
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def store(name, key, run):
    results = load()
    results.setdefault(name, {})[key] = run
    RESULTS.write_text(json.dumps(results, separators=(",", ":")).replace("]},", "]},\n") + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=POSTERIORS, metavar="POSTERIOR")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", action="append", choices=ENTRANTS, help="may be repeated")
    parser.add_argument("--cap", type=float, help="seconds a run, in place of each entrant's own")
    parser.add_argument("--seed", type=int, default=0, help="with --here")
    parser.add_argument("--redraw", action="store_true", help="run nothing")
    parser.add_argument("--here", action="store_true", help="run once, here, and print JSON")
    parser.add_argument("--settings", type=json.loads, default={}, help="JSON, to try with --here")
    options = parser.parse_args()
    if not (options.data or options.redraw):
        parser.error("give --data FOLDER, or --redraw")
    if set(options.names) - set(POSTERIORS):
        parser.error(f"the posteriors are {', '.join(POSTERIORS)}")
    if options.here:
        name, key = options.names[0], options.only[0]
        run = run_here(options.data, name, key, options.cap, options.seed, options.settings)
        print(json.dumps(run))
        return
    for name in [] if options.redraw else options.names:
        for key in options.only or ENTRANTS:
            if key not in ("nutpie-merged", "formula") or name in REPEATING_ROWS:
                run = typical(partial(run_apart, options.data, name, key, options.cap))
                store(name, key, run)
                print(name, key, "NUTS-grade at", time_to_grade(run), run["curve"][-1:], flush=True)
    redraw()


def redraw():
    from race import page, picture

    picture.draw(load(), DOCS / "race.svg")
    page.rewrite(load(), DOCS / "rivals.md")


if __name__ == "__main__":
    main()
