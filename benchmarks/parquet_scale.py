"""Time and memory of `ergodica fit --out` on a Parquet file, as its rows grow.

The table has five numeric columns, one of text, and a missing value in 1% of its rows. Its
responses come from known coefficients, so each mean should lie within a few sds of its own.
It takes 150 bytes a row in TMPDIR.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import arguments
import duckdb
import manual
from processes import MemoryWatch, all_cores, output, start

ROWS = {"10 million": 10**7, "100 million": 10**8}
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


def row(name):
    """A failed verdict stops the benchmark, and so does a mean 5 sd from its coefficient."""
    with tempfile.TemporaryDirectory() as folder:
        write_table(file := Path(folder, "table.parquet"), ROWS[name])
        words = ["fit", file, FORMULA, "--family=bernoulli", "--json", "--out", Path(folder, "fit")]
        began = time.perf_counter()
        process = start([sys.executable, "-m", "ergodica", *words], range(all_cores()))
        memory, found = MemoryWatch(process.pid), json.loads(output(process))["parameters"]
        seconds, size = time.perf_counter() - began, file.stat().st_size
    if wrong := [x for x in TRUTH if abs(found[x]["mean"] - TRUTH[x]) > 5 * found[x]["sd"]]:
        sys.exit(f"These are far from their true values: {', '.join(wrong)}.")
    return {"rows": name, "file's MB": size / 1e6, "seconds": seconds, "MB": memory.peak}


def main():
    manual.write("parquet", map(row, arguments.parse(__doc__, ROWS).names))


if __name__ == "__main__":
    main()
