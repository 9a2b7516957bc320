"""How much faster two cores are than one, on the tall posteriors.

    python benchmarks/cores.py --data FOLDER [--runs 5] [NAME ...]

Each run is a whole fit in a new process, with no settings and no compilation cache. One core and
two take turns, and their median times count. All have one seed, and so should have the same draws.
"""

import argparse
from pathlib import Path

import pandas as pd
import speed
import tall
from processes import reported


def measure(folder, name, count):
    runs = pd.DataFrame(
        reported({"posterior": name, "cores": cores} | speed.apart(folder, name, 0, cores=cores))
        for _ in range(count)
        for cores in (1, 2)
    )
    one, two = runs.groupby("cores")["seconds"].median()
    return {
        "posterior": name,
        "ok": runs["ok"].all(),
        "seconds on one": one,
        "on two": two,
        "gain": one / two,
        "identical draws": runs["checksum"].nunique() == 1,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(tall.POSTERIORS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    table = pd.DataFrame(measure(options.data, name, options.runs) for name in options.names)
    print(table.round(2).to_string(index=False))


if __name__ == "__main__":
    main()
