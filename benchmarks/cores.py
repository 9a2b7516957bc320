"""How much faster two cores are than one, on the tall posteriors.

    python benchmarks/cores.py --data FOLDER [NAME ...]

A new process on one core and another on two each make a fit with no settings, and then take turns
to run the chains of its kept draws again, gathering their batches included. The best turn counts.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import tall

import ergodica as eg
from ergodica.chains.chains import Chains
from ergodica.run import job

TURNS = 4


def serve(folder, name):
    """Print the seconds of a fit, and then for each line of input the µs of a step."""
    posterior, build_fit, last = tall.POSTERIORS[name](folder), job.build_fit, []
    job.build_fit = lambda *arguments: last.append(arguments) or build_fit(*arguments)
    fit = eg.sample(posterior.model, posterior.data, progress=False)
    assert fit.verdict.ok
    print(fit.cost.seconds, flush=True)
    stage, ended, *_ = last[-1]
    for _ in sys.stdin:
        began = time.perf_counter()
        chains = Chains(ended.posterior, stage.setup, ended.seed, ended.theta, stage.first)
        list(chains.run(stage.draws_at(1000)))
        print(1e6 * (time.perf_counter() - began) / (chains.steps - stage.first), flush=True)


def started(count, folder, name):
    cores = sorted(os.sched_getaffinity(0))[:count]
    process = subprocess.Popen(
        [sys.executable, __file__, "--data", str(folder), "--here", name],
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    return process, json.loads(process.stdout.readline())


def turn(process):
    print(file=process.stdin, flush=True)
    return json.loads(process.stdout.readline())


def measure(folder, name):
    (one, fit_on_one), (two, fit_on_two) = (started(count, folder, name) for count in (1, 2))
    with one, two:
        slow, fast = map(min, zip(*((turn(one), turn(two)) for _ in range(TURNS)), strict=True))
    steps = {"µs a step on one": slow, "on two": fast, "gain": slow / fast}
    return steps | {"seconds a fit on one": fit_on_one, "a fit on two": fit_on_two}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(tall.POSTERIORS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--here", action="store_true", help="be one of the two processes")
    options = parser.parse_args()
    if options.here:
        serve(options.data, options.names[0])
        return
    table = pd.DataFrame({name: measure(options.data, name) for name in options.names})
    print(table.T.round(2).to_string())


if __name__ == "__main__":
    main()
