"""A run that is killed with SIGKILL at random moments must end with an unbroken run's draws."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import arguments
import numpy as np
from processes import all_cores, calling, start

DRAWS = 10_000


def work(checkpoint, result):
    import ranks

    import ergodica as eg

    _, data = ranks.hierarchical(np.random.default_rng(0))
    sample, model = eg.sample, ranks.MODELS[ranks.hierarchical]
    print("started", flush=True)
    fit = sample(model, data, draws=DRAWS, checkpoint=checkpoint, progress=False)
    np.savez(result, **fit.draws, **fit.stats)


def survives(folder, checkpoint, result, seconds=None):
    """Whether a new process finishes within `seconds` of calling `eg.sample`."""
    # Compiled code is cached, so that most kills fall in the work and not in the compiler.
    cache = {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
    cache["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    cache["JAX_ENABLE_COMPILATION_CACHE"] = "true"
    with start(calling(work, checkpoint, result), range(all_cores()), cache) as process:
        process.stdout.readline()
        try:
            if process.wait(seconds):
                sys.exit("The run failed.")
        except subprocess.TimeoutExpired:
            process.kill()
            return False
    return True


def place(checkpoint):
    if not checkpoint.exists():
        return "before the first checkpoint"
    header = json.loads(str(np.load(checkpoint)["header"]))
    return f"{'pilot' if header['stage']['pilot_steps'] else 'sampling'}, step {header['steps']}"


def main(kills, folder):
    rng = np.random.default_rng(0)
    survives(folder, None, folder / "unbroken.npz")
    unbroken, checkpoint, done = np.load(folder / "unbroken.npz"), folder / "run", 0
    while done < kills or checkpoint.exists():
        seconds = rng.uniform(0.5, 4) if done < kills else None
        if not survives(folder, checkpoint, folder / "broken.npz", seconds):
            done += 1
            print(f"kill {done}: {place(checkpoint)}", flush=True)
            continue
        broken = np.load(folder / "broken.npz")
        if not all(np.array_equal(unbroken[name], broken[name]) for name in unbroken):
            sys.exit("The draws differ.")
        print(f"finished after {done} kills in all: every draw is identical")
        checkpoint.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.parse(__doc__, kills=20).kills, Path(scratch))
