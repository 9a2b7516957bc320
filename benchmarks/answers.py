"""CPU time and peak memory of `average` and `effects` on a census, and the size of a saved fit.

    python benchmarks/answers.py

The model is logistic, with a spline of age, a factor and 50 states, and has 4,000 draws.
"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd

import ergodica as eg


def people(rows, rng):
    school = pd.Categorical.from_codes(rng.integers(4, size=rows), list("abcd"))
    age, state = rng.integers(18, 90, rows), rng.integers(50, size=rows)
    return pd.DataFrame({"age": age, "school": school, "state": state, "w": rng.random(rows)})


def measure(name, function):
    tracemalloc.start()
    began = time.process_time()
    function()
    seconds, (_, peak) = time.process_time() - began, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"{name}: {seconds:.1f} s, {peak / 1e6:.0f} MB")


def main():
    rng = np.random.default_rng(0)
    survey, census = people(20_000, rng), people(5_000_000, rng)
    odds = np.sin(survey["age"] / 15) + rng.normal(0, 0.4, 50)[survey["state"]]
    survey["votes"] = odds + rng.logistic(size=len(survey)) > 0
    fit = eg.regression("votes ~ ns(age, 4) + school + (1|state)", survey, "bernoulli")
    distinct = census[:100_000].assign(age=rng.uniform(18, 89, 100_000))
    measure("average, 5 million rows in 14,400 cells", lambda: fit.average(census, "state", "w"))
    measure("a slope, on the same", lambda: fit.effects("age", census, "state", "w"))
    measure("average, 100,000 distinct rows", lambda: fit.average(distinct, "state", "w"))
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder, "fit.nc"))
        print(f"the predictors in the saved fit: {eg.load(path)._cells.nbytes / 1e3:.0f} kB")


if __name__ == "__main__":
    main()
