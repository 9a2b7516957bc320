"""Accuracy and time on posteriors far from normal, beside a rival given the model's best form.

    PYTHONPATH=benchmarks python -m hard [NAME ...] [--seeds 5] [--rivals]

Each fit runs in a new process on one core, with no settings and no compilation cache.
"""

import argparse
import json
import signal
import subprocess
import sys
import time

import pandas as pd
from processes import cold, reported

import ergodica as eg
from hard import problems

FIGURES = {
    "mean error": "max",
    "sd error": "max",
    "quantile error": "max",
    "passed": "sum",
    "stopped": "sum",
    "ESS": "min",
    "CPU seconds": "median",
    "seconds": "median",
}


def measure(problem, is_rival, seed):
    signal.setitimer(signal.ITIMER_PROF, problem.limit)
    cpu, wall = time.process_time(), time.perf_counter()
    if is_rival:
        draws, run = problem.rival(seed), {}
    else:
        fit = eg.sample(*problem.build(), seed=seed, progress=False)
        draws, run = fit.draws, {"passed": fit.verdict.ok}
    run |= {"CPU seconds": time.process_time() - cpu, "seconds": time.perf_counter() - wall}
    signal.setitimer(signal.ITIMER_PROF, 0)
    errors = problem.errors(draws).add_suffix(" error").to_dict()
    return errors | {"ESS": problem.least_ess(draws)} | run


def apart(name, entrant, seed):
    command = [sys.executable, "-m", "hard", name, "--only-seed", seed]
    try:
        run = cold(command + ["--rivals"] * (entrant == "rival"))
    except subprocess.CalledProcessError as error:
        if error.returncode != -signal.SIGPROF:
            raise
        run = {"stopped": True, "CPU seconds": problems()[name].limit}
    return reported({"posterior": name, "entrant": entrant, "seed": seed} | run)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(problems()))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rivals", action="store_true", help="run each rival too, at one seed")
    parser.add_argument(
        "--only-seed", type=int, help="fit once, here, and print JSON; with --rivals, the rival"
    )
    options = parser.parse_args()
    if set(options.names) - set(problems()):
        parser.error(f"the posteriors are {', '.join(problems())}")
    if options.only_seed is not None:
        print(json.dumps(measure(problems()[options.names[0]], options.rivals, options.only_seed)))
        return
    runs = []
    for name in options.names:
        runs += [apart(name, "Ergodica", seed) for seed in range(options.seeds)]
        if options.rivals and problems()[name].rival:
            runs.append(apart(name, "rival", 0))
    table = pd.DataFrame(runs, columns=["posterior", "entrant", *FIGURES])
    table = table.astype(dict.fromkeys(FIGURES, float))
    print(table.groupby(["posterior", "entrant"], sort=False).agg(FIGURES).round(3).to_string())


if __name__ == "__main__":
    main()
