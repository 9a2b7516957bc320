"""Wall time of the README's flights command, from file to summary, and of `ergodica --help`.

    python benchmarks/command.py --data FOLDER [--release PYTHON] [--runs 5]

Each run is a new process on all cores. The release keeps a cache of compiled code, which is empty
for a first fit, and which a later one reuses.
`make .venv/release` compiles both sides' bytecode, as an installation does.
"""

import argparse
import os
import tempfile
import time
from functools import partial
from pathlib import Path

from processes import add_release_option, compared, in_turn, output, start

FORMULA = "I(arr_delay > 15) ~ hour + distance + carrier + origin + C(month) + dest"
OPTIONS = ["--family", "bernoulli", "--prior-scale", "2.5"]


def measure(arguments, cache, python, command):
    """A failed verdict stops the benchmark."""
    env = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{cache}/{hash(python)}"}
    cores, began = range(len(os.sched_getaffinity(0))), time.perf_counter()
    output(start([python, "-m", "ergodica", *arguments[command]], cores, env))
    return {"seconds": time.perf_counter() - began}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=5, help="of each; their median counts")
    add_release_option(parser)
    options = parser.parse_args()
    fit = ["fit", options.data / "tables/flights.csv.gz", FORMULA, *OPTIONS]
    arguments, runs = {"first fit": fit, "later fit": fit, "--help": ["--help"]}, []
    for _ in range(options.runs):
        with tempfile.TemporaryDirectory() as cache:
            for name in arguments:
                runs += in_turn(partial(measure, arguments, cache), options.release, command=name)
    print(compared(runs, "command", {}).round(2).to_string())


if __name__ == "__main__":
    main()
