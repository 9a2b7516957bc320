"""Group terms on simulated tables: post-stratification, and crossed terms of growing size.

A crossed table has an effect for each ten rows. For another size, give `--rows N crossed`.
"""

import resource
from itertools import combinations

import arguments
import fits
import manual
import numpy as np
import pandas as pd
from processes import apart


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


def simulated(name, rows):
    """A table with a binary response, its formula, and the true effects by name."""
    rng = np.random.default_rng(0)
    table, sds = survey(rng) if name == "survey" else crossed(rng, rows)
    x = rng.integers(2, size=len(table))
    eta, truth = 0.3 * x - 0.2, {}
    for term, sd in sds.items():
        codes, levels = pd.MultiIndex.from_frame(table[term.split(":")]).factorize()
        effects = rng.normal(0, sd, len(levels))
        names = (f"{term}[{':'.join(map(str, level))}]" for level in levels)
        eta, truth = eta + effects[codes], truth | dict(zip(names, effects, strict=True))
    formula = " + ".join(["y ~ x", *(f"(1|{term})" for term in sds)])
    return table.assign(x=x, y=eta > rng.logistic(size=len(x))), formula, pd.Series(truth)


def measure(name, rows, draws=1000):
    table, formula, truth = simulated(name, rows)
    _, summary, figures = fits.timed_regression(formula, table, "bernoulli", draws=draws)
    effects = summary.loc[truth.index]
    return figures | {
        "covered": f"{truth.between(effects['q5'], effects['q95']).mean():.0%}",
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    }


def main():
    times = {"survey": 1, "crossed": 1, "tenfold": 10}
    options = arguments.parse(__doc__, times, rows=30_000, draws=1000)
    runs = {x: [apart(measure, x, times[x] * options.rows, options.draws)] for x in options.names}
    columns = "rows", "parameters", "ESS", "covered", "GB", "seconds"
    manual.write("simulated-groups", [{"table": x} | fits.cells(runs[x], *columns) for x in runs])


if __name__ == "__main__":
    main()
