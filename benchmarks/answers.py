"""CPU time and peak memory of `average` and `effects` on a census.

The model is logistic, with a spline of age, a factor and 50 states, and has 4,000 draws.
"""

import time
import tracemalloc

import arguments
import manual
import numpy as np
import pandas as pd

import ergodica as eg


def people(rows, rng):
    school = pd.Categorical.from_codes(rng.integers(4, size=rows), list("abcd"))
    age, state = rng.integers(18, 90, rows), rng.integers(50, size=rows)
    return pd.DataFrame({"age": age, "school": school, "state": state, "w": rng.random(rows)})


def measure(question, rows, function, *given):
    tracemalloc.start()
    began = time.process_time()
    function(*given, "state", "w")
    seconds, (_, peak) = time.process_time() - began, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {"question": question, "rows": rows, "seconds": seconds, "MB": peak / 1e6}


def main():
    size = arguments.parse(__doc__, rows=5_000_000).rows
    rng = np.random.default_rng(0)
    survey, census = people(20_000, rng), people(size, rng)
    odds = np.sin(survey["age"] / 15) + rng.normal(0, 0.4, 50)[survey["state"]]
    survey["votes"] = odds + rng.logistic(size=len(survey)) > 0
    fit = eg.regression("votes ~ ns(age, 4) + school + (1|state)", survey, "bernoulli")
    distinct = census[: size // 50].assign(age=rng.uniform(18, 89, size // 50))
    in_cells = f"{size:,}, in 14,400 cells"
    rows = [
        measure("`average`", in_cells, fit.average, census),
        measure("`effects`", in_cells, fit.effects, "age", census),
        measure("`average`", f"{len(distinct):,}, all distinct", fit.average, distinct),
    ]
    manual.write("answers", rows)


if __name__ == "__main__":
    main()
