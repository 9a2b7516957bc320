"""How much faster two cores are than one, on the tall posteriors.

    python benchmarks/cores.py --data FOLDER [NAME ...]

Each fit runs in a new process, with no settings. Sampling is the time that the chains take for
the kept draws, gathering their batches included. The whole is a second fit, which compiles nothing.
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
from ergodica.run.job import Job


def measure(folder, name):
    posterior, collect, stages = tall.POSTERIORS[name](folder), Job._collect, []

    def timed(job):
        began, before = time.perf_counter(), job._state[1].steps
        state = collect(job)
        stages.append(1e6 * (time.perf_counter() - began) / (state[1].steps - before))
        return state

    Job._collect = timed
    cold, warm = (eg.sample(posterior.model, posterior.data, progress=False) for _ in range(2))
    assert warm.verdict.ok
    return {"µs a step": stages[-1], "whole": warm.cost.seconds, "cold": cold.cost.seconds}


def on_cores(count, folder, name):
    cores = sorted(os.sched_getaffinity(0))[:count]
    output = subprocess.check_output(
        [sys.executable, __file__, "--data", str(folder), "--here", name],
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    return json.loads(output.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(tall.POSTERIORS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--here", action="store_true", help="fit in this process, and print JSON")
    options = parser.parse_args()
    if options.here:
        print(json.dumps(measure(options.data, options.names[0])))
        return
    one, two = (
        pd.DataFrame({name: on_cores(count, options.data, name) for name in options.names}).T
        for count in (1, 2)
    )
    print(pd.concat({"one": one, "two": two, "gain": one / two}, axis=1).round(2).to_string())


if __name__ == "__main__":
    main()
