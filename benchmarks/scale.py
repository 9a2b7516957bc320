"""How time and memory grow with the rows, on a memory-mapped logistic table of 20 columns.

    python benchmarks/scale.py --scratch FOLDER [--rows 2e6 2e7]

Each fit runs in a new process on one core. A few hundred rows alone decide the last coefficient.
The answer is Laplace's approximation in float64, which at this size is exact to about 0.02 sd.
"""

import argparse
import json
import sys
import threading
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from processes import on_one_core

COLUMNS, RARE_ROWS, PART = 20, 800, 2**20
TRUTH = np.linspace(-0.5, 0.5, COLUMNS)


def parts(rows):
    return [slice(start, min(start + PART, rows)) for start in range(0, rows, PART)]


def write_table(folder, rows):
    """With the exact mode and sds, by two Newton steps from the true coefficients."""
    rng = np.random.default_rng(0)
    x = np.lib.format.open_memmap(folder / "x.npy", "w+", np.float32, (rows, COLUMNS))
    y = np.lib.format.open_memmap(folder / "y.npy", "w+", np.float32, (rows,))
    for part in parts(rows):
        block = rng.standard_normal(x[part].shape, np.float32)
        block[:, 0], block[:, 2] = 1, block[:, 1] + 0.1 * block[:, 2]
        block[:, -1] = rng.random(len(block)) < RARE_ROWS / rows
        x[part], y[part] = block, block @ TRUTH + rng.logistic(size=len(block)) > 0
    mode = TRUTH
    for _ in range(2):
        gradient, hessian = -mode / 2.5**2, np.eye(COLUMNS) / 2.5**2
        for part in parts(rows):
            block = x[part].astype(float)
            chance = 1 / (1 + np.exp(-block @ mode))
            gradient = gradient + (y[part] - chance) @ block
            hessian += block.T * (chance * (1 - chance)) @ block
        mode = mode + np.linalg.solve(hessian, gradient)
    np.save(folder / "answer.npy", [mode, np.sqrt(np.diag(np.linalg.inv(hessian)))])


def allocated():
    """Resident megabytes, without the file's pages, which the system may drop at any time."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]) / 1000


def measure(folder):
    import jax

    import ergodica as eg

    def watch():
        while True:
            peaks[0] = max(peaks[0], allocated())
            time.sleep(0.02)

    data = {name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in "xy"}
    model = eg.Model(
        lambda b: -0.5 * b @ b / 2.5**2,
        lambda b, row: jax.nn.log_sigmoid((2 * row["y"] - 1) * (row["x"] @ b)),
        eg.real(COLUMNS),
    )
    peaks = [0]
    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    fit = eg.sample(model, data, progress=False)
    seconds, megabytes = time.perf_counter() - began, peaks[0]

    rows = jax.device_put({name: np.array(column[: 2 * PART]) for name, column in data.items()})
    gradient = jax.jit(jax.grad(lambda b, rows: model.log_likelihood(b, rows).sum()))
    runs = timeit.repeat(lambda: gradient(TRUTH, rows).block_until_ready(), number=1, repeat=9)
    mean, sd = np.load(folder / "answer.npy")
    return {
        "rows": len(data["y"]),
        "ok": fit.verdict.ok,
        "mean error": float(abs((fit.draws.mean((0, 1), float) - mean) / sd).max()),
        "sd error": float(abs(fit.draws.std((0, 1), float) / sd - 1).max()),
        "batch": fit.settings.batch_size,
        "passes": fit.cost.full_gradients,
        "MB": megabytes,
        "seconds": seconds,
        "ns a row's gradient": 1e9 * np.median(runs) / len(rows["y"]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=Path, required=True, help="84 bytes a row go here")
    parser.add_argument("--rows", type=float, nargs="+", default=[2e6, 2e7])
    parser.add_argument("--here", action="store_true", help="fit the table in --scratch, once")
    options = parser.parse_args()
    if options.here:
        print(json.dumps(measure(options.scratch)))
        return
    runs = []
    for rows in map(int, options.rows):
        folder = options.scratch / str(rows)
        if not (folder / "answer.npy").exists():
            folder.mkdir(parents=True, exist_ok=True)
            write_table(folder, rows)
        runs.append(on_one_core([sys.executable, __file__, "--scratch", folder, "--here"]))
    table = pd.DataFrame(runs)
    added = table["rows"].diff() * table["ns a row's gradient"].min() / 1e9
    table["added time, in gradients"] = table["seconds"].diff() / added
    print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
