"""How soon Ctrl-C is answered, at moments spread over whole runs.

    python benchmarks/interrupts.py --data ../shared/data [--moments 10] [--only fit topics]

Each run is a new process with no cache of compiled code, and is sent one SIGINT. The latency is
the time until the process has ended or, for a Python program, until `eg.sample` has raised or
returned. A `fit` that has draws says that it is stopping, and goes on to summarise and write them
with status 3. There the latency is the time to that notice, and the time to the end is given too.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from command import FORMULA, OPTIONS

EARLIEST = 0.2  # seconds; before this, Python itself is starting
PROGRAM = """
import os
import jax.numpy as jnp, numpy as np, ergodica as eg

rng = np.random.default_rng(0)
x = rng.normal(size=({rows}, 20)).astype("float32")
y = (rng.logistic(size=len(x)) < x[:, 0]).astype("float32")

def log_likelihood(b, row):
    return row["y"] * (row["x"] @ b) - jnp.logaddexp(0, row["x"] @ b)

model, sample = eg.Model(lambda b: -b @ b / 2, log_likelihood, eg.real(20)), eg.sample
sampler = {sampler}
print("ready", flush=True)
try:
    sample(model, dict(x=x, y=y), sampler=sampler)
except KeyboardInterrupt:
    os._exit(130)
os._exit(0)
"""


class Answer(NamedTuple):
    latency: float
    ended: float
    status: int
    errors: str


def run(arguments, moment=None):
    """None if the run ends before `moment`. With no moment, times are from the start."""
    settings = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    is_program = arguments[0] == "-c"
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE if is_program else subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=settings,
        # A shell's background jobs inherit a SIGINT that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        if is_program:
            process.stdout.readline()
        if moment:
            time.sleep(moment)
            if process.poll() is not None:
                return None
            process.send_signal(signal.SIGINT)
        began = time.perf_counter()
        lines = [(line, time.perf_counter() - began) for line in process.stderr]
    ended, status = time.perf_counter() - began, process.returncode
    notices = [seconds for line, seconds in lines if line.startswith("Stopping") and status == 3]
    return Answer(min([ended, *notices]), ended, status, "".join(line for line, _ in lines))


def measure(name, arguments, count, out):
    if (whole := run(arguments)).status not in (0, 3):
        sys.exit(whole.errors)
    moments = np.linspace(EARLIEST, 0.95 * whole.ended, count)
    answers = {moment: answer for moment in moments if (answer := run(arguments, moment))}
    worst = max(answers, key=lambda moment: answers[moment].latency)
    latencies, ends, statuses, errors = zip(*answers.values(), strict=True)
    print(
        f"{name}: worst {max(latencies):.2f} s, at {worst:.1f} s of {whole.ended:.1f}; "
        f"median {np.median(latencies):.2f} s; slowest end {max(ends):.2f} s; "
        f"runs by status {dict(Counter(statuses))}; "
        f"{sum('Traceback' in text for text in errors)} tracebacks; "
        f"{len(list(out.rglob('.*partial*')))} half-written",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--moments", type=int, default=10)
    parser.add_argument("--only", nargs="+", help="predict needs fit before it")
    options = parser.parse_args()
    flights = options.data / "tables/flights.csv.gz"
    with tempfile.TemporaryDirectory() as folder:
        out, command = Path(folder), ["-m", "ergodica"]
        corpus = options.data / "text/docword.enwiki.txt.gz"
        pd.read_csv(flights).dropna(subset="arr_delay").to_csv(out / "new.csv", index=False)
        cases = {
            "fit": [*command, "fit", flights, FORMULA, *OPTIONS, "--out", out, "--overwrite"],
            "predict": [*command, "predict", out, out / "new.csv"],
            "topics": [*command, "topics", corpus, "--out", out / "topics", "--overwrite"],
            "sample": ["-c", PROGRAM.format(rows=300_000, sampler=None)],
            "nuts": ["-c", PROGRAM.format(rows=10_000, sampler="eg.nuts()")],
        }
        for name in options.only or cases:
            measure(name, cases[name], options.moments, out)


if __name__ == "__main__":
    main()
