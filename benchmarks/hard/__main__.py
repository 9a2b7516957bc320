"""Accuracy and time on posteriors far from normal, beside a rival given the model's best form.

`--alone` leaves out the rivals.
"""

import subprocess
import time

import arguments
import fits
import manual
from processes import apart

import ergodica as eg
from hard import problems

FIGURES = "mean's error", "sd's error", "quantile's error", "ESS", "seconds"


def graded(problem, draws, began):
    seconds = time.perf_counter() - began
    errors = problem.errors(draws).add_suffix("'s error").to_dict()
    return errors | {"ESS": problem.least_ess(draws), "seconds": seconds}


def fit_ours(name, seed):
    problem, began = problems()[name], time.perf_counter()
    fit = eg.sample(*problem.build(), seed=seed, progress=False)
    return graded(problem, fit.draws, began) | {"ok": fit.verdict.ok}


def fit_rival(name):
    problem, began = problems()[name], time.perf_counter()
    return graded(problem, problem.rival(0), began)


def rivals_cells(name):
    limit = problems()[name].limit
    try:
        run = apart(fit_rival, name, limit=limit)
    except subprocess.TimeoutExpired:
        run = {"ESS": None, "seconds": f"stopped at {limit}"}
    return {"rival's ESS": run["ESS"], "rival's seconds": run["seconds"]}


def row(name, seeds):
    problems()[name].reference()  # once, and not within a rival's time limit
    runs = [apart(fit_ours, name, seed) for seed in range(seeds)]
    ours = fits.cells(runs, *(column for column in FIGURES if column in runs[0]))
    return {"posterior": f"`{name}`"} | dict.fromkeys(FIGURES) | ours


def main():
    options = arguments.parse(__doc__, problems(), seeds=5, alone=False)
    rows = [
        row(x, options.seeds) | ({} if options.alone else rivals_cells(x)) for x in options.names
    ]
    manual.write("hard", rows, manual.machine("numpyro"))


if __name__ == "__main__":
    main()
