"""Accuracy, memory and speed beside the release, on the tall posteriors and the midsize tables.

    python benchmarks/speed.py --data FOLDER [--release PYTHON] [--seeds 5] [NAME ...]

Each fit runs in a new process on one core, with no settings and no compilation cache. The release
and the present code take turns, and the ratio is the release's median time over ours.
"""

import argparse
import json
import resource
import signal
import subprocess
import sys
import threading
import time
from hashlib import sha256
from pathlib import Path
from statistics import geometric_mean

import midsize
import tall
from processes import add_release_option, cold, compared, in_turn

import ergodica as eg

LIMIT = 60  # seconds, after which a run is stopped and counts as failed
SETS = {"tall": tall.POSTERIORS, "midsize": midsize.TABLES}
POSTERIORS = tall.POSTERIORS | midsize.TABLES
FIGURES = {
    "mean error": "max",
    "sd error": "max",
    "ok": "all",
    "ESS": "min",
    "batch": "median",
    "passes": "median",
    "MB": "max",
}


class MemoryWatch(threading.Thread):
    """The most resident memory beyond what was in use at the start, the data included."""

    def __init__(self):
        super().__init__(daemon=True)
        self.before = self.peak = self.resident()
        self.start()

    @staticmethod
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()

    def run(self):
        while True:
            self.peak = max(self.peak, self.resident())
            time.sleep(0.02)


def measure(folder, name, seed):
    posterior = POSTERIORS[name](folder)
    reference = midsize.references().get(name) or tall.reference(folder, name)
    signal.alarm(LIMIT)
    memory, began = MemoryWatch(), time.perf_counter()
    fit = eg.sample(posterior.model, posterior.data, seed=seed, progress=False)
    seconds, megabytes = time.perf_counter() - began, (memory.peak - memory.before) / 1e6
    draws = tall.named_draws(posterior, fit.draws)
    errors = tall.errors(draws, reference["parameters"]).abs().max()
    return {
        "mean error": errors["mean"],
        "sd error": errors["sd"],
        "ok": fit.verdict.ok,
        "ESS": fit.summary()["ess_bulk"].min(),
        "batch": fit.settings.batch_size or len(posterior.data["y"]),
        "passes": fit.cost.full_gradients,
        "MB": megabytes,
        "seconds": seconds,
        "checksum": sha256(draws.to_numpy().tobytes()).hexdigest()[:12],
    }


def apart(folder, name, seed, python=sys.executable, cores=1):
    try:
        return cold([python, __file__, "--data", folder, "--only-seed", seed, name], cores)
    except subprocess.CalledProcessError as error:
        if error.returncode != -signal.SIGALRM:
            raise
        return {"ok": False, "seconds": LIMIT}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(POSTERIORS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only-seed", type=int, help="fit once, here, and print JSON")
    add_release_option(parser)
    options = parser.parse_args()
    if set(options.names) - set(POSTERIORS):
        parser.error(f"the posteriors are {', '.join(POSTERIORS)}")
    if options.only_seed is not None:
        print(json.dumps(measure(options.data, options.names[0], options.only_seed)))
        return

    def fit(python, posterior, seed):
        return apart(options.data, posterior, seed, python)

    runs = []
    for name in options.names:
        for seed in range(options.seeds):
            runs += in_turn(fit, options.release, posterior=name, seed=seed)
    table = compared(runs, "posterior", FIGURES)
    print(table.round(3).to_string())
    for label, names in SETS.items():
        if options.release and (done := [name for name in names if name in table.index]):
            mean = geometric_mean(table["ratio"][done])
            print(f"{label}, {len(done)} of {len(names)}: geometric mean ratio {mean:.2f}")


if __name__ == "__main__":
    main()
