"""Time and memory of `ergodica fit --out` on a Parquet file, as its rows grow.

    python benchmarks/parquet_scale.py --scratch FOLDER [--rows 1e7 1e8]

The table has five numeric columns, one of text, and a missing value in 1% of its rows. Its
responses come from known coefficients, so each mean should lie within a few sds of its own.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import duckdb
import pandas as pd

import ergodica as eg

FORMULA = "late ~ a + b + c + d + log(size) + shop"
SLOPES = {"a": 0.5, "b": -0.3, "c": 0.1, "d": 0.0, "log(size)": 0.4}
TRUTH = {"Intercept": -1.0, **SLOPES, **{f"shop=s{i}": i / 10 for i in range(1, 10)}}


def write_table(file, rows):
    columns = [f"(random() * 4 - 2)::FLOAT AS {name}" for name in "abcd"]
    columns += ["(1 + random() * 9)::FLOAT AS size", "floor(random() * 10)::INT AS shop"]
    terms = " + ".join(f"{slope} * {name.replace('log', 'ln')}" for name, slope in SLOPES.items())
    duckdb.execute("SET threads = 1; SELECT setseed(0)").fetchall()
    duckdb.sql(
        f"""
        SELECT a, b, c, if(random() < 0.01, NULL, d) AS d, size, 's' || shop AS shop,
            random() < 1 / (1 + exp(1 - shop / 10 - ({terms}))) AS late
        FROM (SELECT {", ".join(columns)} FROM range({rows}))
        """
    ).to_parquet(str(file))


def measure(file):
    """The command runs in a new process, with no compiled code kept."""
    out, free = file.with_suffix(""), shutil.disk_usage(file.parent).free
    command = [sys.executable, "-m", "ergodica", "fit", file, FORMULA, "--family=bernoulli"]
    settings = {"TMPDIR": str(file.parent), "JAX_ENABLE_COMPILATION_CACHE": "false"}
    began, megabytes, least_free = time.perf_counter(), 0, free
    with subprocess.Popen(
        [*command, "--json", "--out", out, "--overwrite"],
        env=os.environ | settings,
        stdout=subprocess.PIPE,
    ) as process:
        while process.poll() is None:
            megabytes = max(megabytes, allocated(process.pid))
            least_free = min(least_free, shutil.disk_usage(file.parent).free)
            time.sleep(0.02)
        seconds, results = time.perf_counter() - began, json.load(process.stdout)
    found = results["parameters"]
    return {
        "rows": results["rows"] + results["dropped"],
        "file MB": file.stat().st_size / 1e6,
        "ok": results["verdict"]["ok"],
        "seconds": seconds,
        "of them in sample": eg.load(out).cost.seconds,
        "MB allocated": megabytes,
        "scratch MB": (free - least_free) / 1e6,
        "worst z": max(abs(found[n]["mean"] - TRUTH[n]) / found[n]["sd"] for n in TRUTH),
    }


def allocated(process):
    """Resident megabytes, without files' pages, which the system may drop at any time."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=Path, required=True, help="150 bytes a row go here")
    parser.add_argument("--rows", type=float, nargs="+", default=[1e7])
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    files = {rows: options.scratch / f"{rows}.parquet" for rows in map(int, options.rows)}
    for rows, file in files.items():
        if not file.exists():
            write_table(file, rows)
    print(pd.DataFrame(map(measure, files.values())).round(1).to_string(index=False))


if __name__ == "__main__":
    main()
