"""Group terms on simulated tables: post-stratification, and crossed terms of growing size.

    python benchmarks/simulated_groups.py [NAME ...] [--draws N]

NAME is `survey`, or the number of rows of a crossed table, which has an effect for each ten rows.
Each fit runs in a new process on one core, timed as in multilevel.py. `covered` is the share of
the true effects that lie in their 90% intervals.
"""

import argparse
import json
import resource
import sys
import time
from itertools import combinations

import numpy as np
import pandas as pd
from processes import cold, reported


def survey(rng):
    """45,000 answers. States lie within regions, and small interactions have small sds."""
    sizes = {"state": 50, "age": 6, "income": 5, "ethnicity": 4}
    shares = {name: rng.dirichlet(np.full(size, 2)) for name, size in sizes.items()}
    table = pd.DataFrame({name: rng.choice(len(p), 45_000, p=p) for name, p in shares.items()})
    table["region"] = table["state"] % 5
    pairs = [":".join(pair) for pair in combinations(sizes, 2)] + ["region:ethnicity"]
    return table, dict.fromkeys(table, 0.3) | dict.fromkeys(pairs, 0.1)


def crossed(rng, rows):
    levels = {"user": rows * 8 // 100, "item": rows * 2 // 100}
    table = pd.DataFrame({name: rng.integers(count, size=rows) for name, count in levels.items()})
    return table, {"user": 0.7, "item": 0.5}


def simulated(name):
    """A table with a binary response, its formula, and the true effects by name."""
    rng = np.random.default_rng(0)
    table, sds = survey(rng) if name == "survey" else crossed(rng, int(name))
    x = rng.integers(2, size=len(table))
    eta, truth = 0.3 * x - 0.2, {}
    for term, sd in sds.items():
        codes, levels = pd.MultiIndex.from_frame(table[term.split(":")]).factorize()
        effects = rng.normal(0, sd, len(levels))
        names = (f"{term}[{':'.join(map(str, level))}]" for level in levels)
        eta, truth = eta + effects[codes], truth | dict(zip(names, effects, strict=True))
    formula = " + ".join(["y ~ x", *(f"(1|{term})" for term in sds)])
    return table.assign(x=x, y=eta > rng.logistic(size=len(x))), formula, pd.Series(truth)


def fit_ours(name, draws):
    (table, formula, truth), began = simulated(name), time.perf_counter()
    cpu = time.process_time()
    import ergodica as eg

    fit = eg.regression(formula, table, "bernoulli", draws=draws, progress=False)
    summary = fit.summary()
    seconds, effects = time.perf_counter() - began, summary.loc[truth.index]
    return {
        "parameters": len(summary),
        "ok": fit.verdict.ok,
        "ESS": summary["ess_bulk"].min(),
        "covered": truth.between(effects["q5"], effects["q95"]).mean(),
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
        "seconds": seconds,
        "CPU seconds": time.process_time() - cpu,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["survey", "30000", "300000"])
    parser.add_argument("--draws", type=int, default=1000, help="for each of the four chains")
    parser.add_argument("--here", action="store_true", help="fit once, here, and print JSON")
    options = parser.parse_args()
    if options.here:
        print(json.dumps(fit_ours(options.names[0], options.draws)))
        return
    command = [sys.executable, __file__, "--here", f"--draws={options.draws}"]
    runs = [reported({"name": name} | cold([*command, name])) for name in options.names]
    print(pd.DataFrame(runs).round(2).to_string(index=False))


if __name__ == "__main__":
    main()
