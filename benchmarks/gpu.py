"""The tests and the fits that matter on a GPU, within nine minutes. It needs no data.

Each fit runs on the GPU and then, while time remains, on all the cores of the same machine.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import arguments
import fits
import jax
import manual
import numpy as np
import scale
import simulated_groups
import speed
from hard.__main__ import fit_ours as fit_hard
from processes import all_cores, apart

import ergodica as eg

TEST_SECONDS, FIT_SECONDS, MOST_WORKERS = 240, 300, 8
# Those of the code that runs on the device: the samplers, the compiled loop, the passes and tuning.
TESTS = [
    "tests/chains",
    "tests/integrators",
    "tests/posterior",
    "tests/samplers/test_exact.py",
    "tests/samplers/test_moments.py",
    "tests/run/test_checkpoints.py",
    "tests/run/test_tuned.py",
    "tests/regression/test_regression.py",
]


def require_gpu():
    """The name of JAX's GPU. Without one, the program ends."""
    device = jax.devices()[0]
    if device.platform != "gpu":
        sys.exit(
            f"JAX sees no GPU, only {device.device_kind}. Check that `nvidia-smi` lists one, that "
            "CUDA_VISIBLE_DEVICES and JAX_PLATFORMS allow it, and that make's CUDA= suits the "
            "driver."
        )
    return device.device_kind


def tests_pass():
    """The tests' own matrix products, which give their answers, must not be rounded either."""
    env = os.environ | {"JAX_DEFAULT_MATMUL_PRECISION": "highest"}
    pytest = [sys.executable, "-m", "pytest", "-q", f"-n={min(all_cores(), MOST_WORKERS)}", *TESTS]
    limited = ["timeout", "--verbose", "--signal=INT", "--kill-after=10", str(TEST_SECONDS)]
    return subprocess.run([*limited, *pytest], cwd=manual.ROOT, env=env).returncode == 0


def fit_network(rows):
    """A 784-100-10 network, on rows labelled by a linear rule."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, 784), np.float32)
    data = {"x": x, "y": (x @ rng.standard_normal((784, 10), np.float32)).argmax(1)}

    def log_likelihood(p, row):
        return jax.nn.log_softmax(jax.nn.relu(row["x"] @ p["in"]) @ p["out"])[row["y"]]

    start = {"in": rng.normal(0, 0.05, (784, 100)), "out": rng.normal(0, 0.1, (100, 10))}
    model = eg.Model(lambda p: -sum((w**2).sum() for w in p.values()) / 0.18, log_likelihood, start)
    began = time.perf_counter()
    fit = eg.sample(model, data, chains=5, draws=8, progress=False)
    return {"seconds": time.perf_counter() - began, "ok": fit.verdict.ok}


def cases(folder, rows):
    scale.write_table(folder, 30 * rows)
    return {
        "logistic, midsize": (speed.measure, None, "synthetic", 0),
        f"logistic, {30 * rows:,} rows": (scale.measure, folder),
        "mixture": (fit_hard, "mixture", 0),
        f"crossed terms, {rows // 2:,} rows": (simulated_groups.measure, "crossed", rows // 2),
        f"network, {rows:,} rows": (fit_network, rows),
    }


def attempt(call, deadline, env=None):
    """A run, whose `seconds` give the reason if it did not finish."""
    try:
        return apart(*call, cores=all_cores(), env=env, limit=max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        return {"seconds": "out of time", "ok": False}
    except subprocess.CalledProcessError:
        return {"seconds": "crashed", "ok": False}


def main():
    rows = arguments.parse(__doc__, rows=60_000).rows
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several processes share the GPU
    hardware = f"{require_gpu()}, beside {manual.machine()}"
    passed, deadline = tests_pass(), time.monotonic() + FIT_SECONDS
    with tempfile.TemporaryDirectory() as folder:
        calls = cases(Path(folder), rows)
        on_gpu = {name: attempt(call, deadline) for name, call in calls.items()}
        on_cpu = {x: attempt(call, deadline, {"JAX_PLATFORMS": "cpu"}) for x, call in calls.items()}
    table = [
        {"fit": name, "seconds on the GPU": run["seconds"], "on the CPU": on_cpu[name]["seconds"]}
        | {error: run.get(error) for error in ("mean's error", "sd's error")}
        | fits.failures(run)
        for name, run in on_gpu.items()
    ]
    manual.write("gpu", table, hardware)
    if not passed or fits.failures(*on_gpu.values()):
        sys.exit("A test or a fit failed on the GPU, or the tests ran out of time: see above.")


if __name__ == "__main__":
    main()
