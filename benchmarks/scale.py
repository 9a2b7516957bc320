"""How time and memory grow with the rows, on a memory-mapped logistic table of 20 columns.

Each fit runs in new processes, on one core each, which are joined on loopback. Memory is the first
one's. The answer is Laplace's approximation in float64, which at this size is exact to about
0.02 sd. The table takes 84 bytes a row in TMPDIR.
"""

import os
import socket
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import arguments
import fits
import manual
import numpy as np
from processes import MemoryWatch, calling, reported, result, start

CASES = {
    "2 million": (2 * 10**6, 1),
    "10 million": (10**7, 1),
    "10 million, two processes": (10**7, 2),
    "100 million": (10**8, 1),
}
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


def measure(folder, port=None, index=0, count=1):
    import jax

    import ergodica as eg

    if count > 1:
        address = f"127.0.0.1:{port}"
        options = {"cluster_detection_method": "deactivate", "coordinator_bind_address": address}
        jax.distributed.initialize(address, count, index, **options)

    data = {name: np.load(folder / f"{name}.npy", mmap_mode="r") for name in "xy"}
    model = eg.Model(
        lambda b: -0.5 * b @ b / 2.5**2,
        lambda b, row: jax.nn.log_sigmoid((2 * row["y"] - 1) * (row["x"] @ b)),
        eg.real(COLUMNS),
    )
    memory, began = MemoryWatch(), time.perf_counter()
    with jax.set_mesh(jax.make_mesh((count,), ("processes",))) if count > 1 else nullcontext():
        fit = eg.sample(model, data, progress=False)
    seconds, megabytes = time.perf_counter() - began, memory.peak
    mean, sd = np.load(folder / "answer.npy")
    return {
        "ok": fit.verdict.ok,
        "mean's error": abs((fit.draws.mean((0, 1), float) - mean) / sd).max(),
        "sd's error": abs(fit.draws.std((0, 1), float) / sd - 1).max(),
        "MB": megabytes,
        "seconds": seconds,
    }


def on_processes(folder, count):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    direct = {name: "" for name in os.environ if "proxy" in name.lower()}
    processes = [start(calling(measure, folder, port, k, count), [k], direct) for k in range(count)]
    first, *_ = map(result, processes)
    return reported(first)


def row(name):
    rows, count = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        write_table(Path(folder), rows)  # which leaves it in the page cache
        run = on_processes(Path(folder), count)
    return {"rows": name} | fits.cells([run], "seconds", "MB", "mean's error", "sd's error")


def main():
    manual.write("memory-maps", map(row, arguments.parse(__doc__, CASES).names))


if __name__ == "__main__":
    main()
