"""How soon Ctrl-C is answered, at moments spread over whole runs.

    python benchmarks/interrupts.py --data ../shared/data [--moments 10] [--only fit topics]

Each run is a new process with no cache of compiled code, and is sent one SIGINT. The latency is
the time until the process has ended or, for a Python program, until `eg.sample` has raised or
returned. A command that ends with status 3 has summarised and printed its draws so far by then.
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

import numpy as np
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


def run(arguments, moment=None):
    """The seconds from the signal (or with none, from the start) to the end; status; stderr."""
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
        began = time.perf_counter()
        try:
            errors = process.communicate(timeout=moment)[1]
            if moment:
                return None
        except subprocess.TimeoutExpired:
            began = time.perf_counter()
            process.send_signal(signal.SIGINT)
            errors = process.communicate()[1]
    return time.perf_counter() - began, process.returncode, errors


def measure(name, arguments, count, out):
    whole, status, errors = run(arguments)
    if status not in (0, 3):
        sys.exit(errors)
    moments = np.linspace(EARLIEST, 0.95 * whole, count)
    answers = {moment: answer for moment in moments if (answer := run(arguments, moment))}
    worst = max(answers, key=lambda moment: answers[moment][0])
    statuses = Counter(status for _, status, _ in answers.values())
    print(
        f"{name}: worst {answers[worst][0]:.2f} s, at {worst:.1f} s of {whole:.1f}; "
        f"median {np.median([seconds for seconds, _, _ in answers.values()]):.2f} s; "
        f"runs by status {dict(statuses)}; "
        f"{sum('Traceback' in errors for _, _, errors in answers.values())} tracebacks; "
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
        cases = {
            "fit": [*command, "fit", flights, FORMULA, *OPTIONS, "--out", out, "--overwrite"],
            "predict": [*command, "predict", out, flights],
            "topics": [*command, "topics", corpus, "--out", out / "topics", "--overwrite"],
            "sample": ["-c", PROGRAM.format(rows=300_000, sampler=None)],
            "nuts": ["-c", PROGRAM.format(rows=10_000, sampler="eg.nuts()")],
        }
        for name in options.only or cases:
            measure(name, cases[name], options.moments, out)


if __name__ == "__main__":
    main()
