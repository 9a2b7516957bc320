"""Wall time of the README's flights command, from file to summary, and of `ergodica --help`.

    python benchmarks/command.py --data ../shared/data [--runs 5]

Each run is a new process. The first has an empty cache of compiled code, and the others reuse it.
Python keeps bytecode for all of them, as it does for an installed package.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FORMULA = "I(arr_delay > 15) ~ hour + distance + carrier + origin + C(month) + dest"
OPTIONS = ["--family", "bernoulli", "--prior-scale", "2.5"]
IMPORTS = "import ergodica.cli.output, ergodica.cli.app"


def timed(arguments, settings):
    """In seconds. A failed verdict stops the benchmark."""
    began = time.perf_counter()
    subprocess.check_output([sys.executable, *map(str, arguments)], env=settings)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=5, help="after the first; their median counts")
    options = parser.parse_args()
    fit = ["-m", "ergodica", "fit", options.data / "tables/flights.csv.gz", FORMULA, *OPTIONS]
    with tempfile.TemporaryDirectory() as folder:
        settings = {n: value for n, value in os.environ.items() if n != "PYTHONDONTWRITEBYTECODE"}
        settings["JAX_COMPILATION_CACHE_DIR"] = f"{folder}/compiled"
        settings.setdefault("PYTHONPYCACHEPREFIX", f"{folder}/bytecode")
        timed(["-c", IMPORTS], settings)
        for name, arguments, runs in [
            ("fit, first run", fit, 1),
            ("fit, later runs", fit, options.runs),
            ("--help", ["-m", "ergodica", "--help"], options.runs),
        ]:
            seconds = [timed(arguments, settings) for _ in range(runs)]
            spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
            print(f"{name}: {statistics.median(seconds):.2f} s ({spread})", flush=True)


if __name__ == "__main__":
    main()
