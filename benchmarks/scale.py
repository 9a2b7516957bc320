"""How time and memory grow with the rows, on a memory-mapped logistic table of 20 columns.

    python benchmarks/scale.py --scratch FOLDER [--rows 2e6 2e7] [--processes 1 2]
        [--release PYTHON]

Each fit runs in new processes, on one core each, which are joined on loopback. Memory is the first
one's. A few hundred rows alone decide the last coefficient.
The answer is Laplace's approximation in float64, which at this size is exact to about 0.02 sd.
"""

import argparse
import json
import os
import socket
import threading
import time
import timeit
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from processes import COLD, add_release_option, compared, in_turn, result, start

COLUMNS, RARE_ROWS, PART = 20, 800, 2**20
TRUTH = np.linspace(-0.5, 0.5, COLUMNS)


def parts(rows):
    return [slice(first, min(first + PART, rows)) for first in range(0, rows, PART)]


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


def measure(folder, port, index, count):
    import jax

    import ergodica as eg

    if count > 1:
        address = f"127.0.0.1:{port}"
        options = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
        jax.distributed.initialize(address, count, index, **options)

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
    with jax.set_mesh(jax.make_mesh((count,), ("processes",))) if count > 1 else nullcontext():
        fit = eg.sample(model, data, progress=False)
    seconds, megabytes = time.perf_counter() - began, peaks[0]

    rows = jax.device_put({name: np.array(column[: 2 * PART]) for name, column in data.items()})
    gradient = jax.jit(jax.grad(lambda b, rows: model.log_likelihood(b, rows).sum()))
    runs = timeit.repeat(lambda: gradient(TRUTH, rows).block_until_ready(), number=1, repeat=9)
    mean, sd = np.load(folder / "answer.npy")
    return {
        "ok": fit.verdict.ok,
        "mean error": float(abs((fit.draws.mean((0, 1), float) - mean) / sd).max()),
        "sd error": float(abs(fit.draws.std((0, 1), float) / sd - 1).max()),
        "batch": fit.settings.batch_size,
        "passes": fit.cost.full_gradients,
        "MB": megabytes,
        "seconds": seconds,
        "ns a row's gradient": 1e9 * np.median(runs) / len(rows["y"]),
    }


def on_processes(python, folder, count):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [python, __file__, "--scratch", folder, "--here", port]
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()} | COLD
    processes = [start([*command, k, count], [k], env) for k in range(count)]
    results = [result(process) for process in processes]
    return results[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=Path, required=True, help="84 bytes a row go here")
    parser.add_argument("--rows", type=float, nargs="+", default=[2e6, 2e7])
    parser.add_argument("--processes", type=int, nargs="+", default=[1])
    parser.add_argument("--here", type=int, nargs=3, help="be one process: port, index, count")
    add_release_option(parser)
    options = parser.parse_args()
    if max(options.processes) > len(os.sched_getaffinity(0)) and not options.here:
        parser.error("each process needs a core")
    if options.here:
        print(json.dumps(measure(options.scratch, *options.here)))
        return

    def fit(python, rows, processes):
        return on_processes(python, options.scratch / str(rows), processes)

    runs = []
    for rows in map(int, options.rows):
        folder = options.scratch / str(rows)
        if not (folder / "answer.npy").exists():
            folder.mkdir(parents=True, exist_ok=True)
            write_table(folder, rows)
        for name in "xy":  # into the page cache, or the first to run would pay for the disk
            np.load(folder / f"{name}.npy", mmap_mode="r").max()
        for count in options.processes:
            runs += in_turn(fit, options.release, rows=rows, processes=count)
    figures = ["ok", "mean error", "sd error", "batch", "passes", "MB", "ns a row's gradient"]
    table = compared(runs, ["rows", "processes"], dict.fromkeys(figures, "first")).reset_index()
    growth = table.groupby("processes")[["rows", "seconds"]].diff()
    added = growth["rows"] * table["ns a row's gradient"].min() / 1e9
    table["added time, in gradients"] = growth["seconds"] / added
    print(table.round(3).to_string(index=False))


if __name__ == "__main__":
    main()
