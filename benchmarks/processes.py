"""Measuring in new processes on chosen cores, and beside the release."""

import json
import os
import subprocess
import sys

COLD = {"JAX_ENABLE_COMPILATION_CACHE": "false"}


def start(command, cores=(0,), env=os.environ, **options):
    """`cores` are positions among those that this process may use. The first word is a Python."""
    allowed, command = sorted(os.sched_getaffinity(0)), list(map(str, command))
    if max(cores) >= len(allowed):
        sys.exit(f"This needs {max(cores) + 1} cores, and has {len(allowed)}.")
    if command[0] != sys.executable:  # or another environment might import this checkout
        env = {name: value for name, value in env.items() if name != "PYTHONPATH"}
    pinned = ["taskset", "-c", ",".join(str(allowed[core]) for core in cores), *command]
    return subprocess.Popen(pinned, env=env, text=True, **{"stdout": subprocess.PIPE} | options)


def output(process):
    printed = process.communicate()[0]
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return printed


def result(process):
    """The JSON that it prints on its last line."""
    return json.loads(output(process).splitlines()[-1])


def cold(command, cores=1):
    """The result of a new process with no cache of compiled code."""
    return result(start(command, range(cores), os.environ | COLD))


def reported(run):
    cells = (f"{k} {round(v, 3) if isinstance(v, float) else v}" for k, v in run.items())
    print(", ".join(cells), file=sys.stderr, flush=True)
    return run


def add_release_option(parser):
    parser.add_argument("--release", metavar="PYTHON", help="has the release, to be timed in turn")


def in_turn(measure, release, **case):
    """The run `measure(python, **case)` of the release, if given, and then of the present code."""
    sides = {"release": release, "present": sys.executable}
    return [
        reported({"code": code} | case | measure(python, **case))
        for code, python in sides.items()
        if python
    ]


def compared(runs, by, figures, time="seconds"):
    """The present code's `figures` and median time, and the release's time over that: `ratio`."""
    import pandas as pd

    sides = {code: own.groupby(by, sort=False) for code, own in pd.DataFrame(runs).groupby("code")}
    table = sides["present"].agg(figures | {time: "median"})
    if "release" in sides:
        table["release"] = sides["release"][time].median()
        table["ratio"] = table["release"] / table[time]
    return table
