"""Multilevel posteriors, beside the point estimates of R's lme4 and of GPBoost.

    python benchmarks/multilevel.py --data FOLDER [--rscript PATH] [--gpboost PYTHON] [NAME ...]

Each fit runs in a new process on one core. It is timed from before its library is imported to its
summary, with the table already in memory. PATH is an Rscript that has lme4, and PYTHON has gpboost.
"""

import argparse
import json
import re
import sys
import time
from pathlib import Path
from typing import NamedTuple

import lme4
import numpy as np
import pandas as pd
import regression
from processes import cold, reported


class Case(NamedTuple):
    file: str
    formula: str
    family: str = "gaussian"
    rivals: tuple[str, ...] = ("lme4",)
    limit: float = 0.15
    prior_scale: float | None = None


CASES = {
    "sleepstudy": Case("sleepstudy.csv", "Reaction ~ Days + (Days|Subject)", limit=0.1),
    "insteval": Case(
        "insteval.csv.gz", "y ~ service + (1|s) + (1|d) + (1|dept)", rivals=("lme4", "gpboost")
    ),
    "chem97": Case("chem97.csv.gz", "score ~ gcsecnt + (gcsecnt|school) + (1|lea)"),
    "flights_aircraft": Case(
        "flights.csv.gz",
        "late ~ hour + (1|tailnum) + (1|dest)",
        "bernoulli",
        ("lme4", "gpboost"),
        prior_scale=2.5,
    ),
    "baseball": Case(
        "baseball.parquet",
        "so | trials(pa) ~ 1 + (1|batter) + (1|pitcher) + (1|year)",
        "binomial",
        ("gpboost",),
    ),
}


def table_of(folder, name):
    path = folder / "tables" / CASES[name].file
    if name == "flights_aircraft":
        return regression.aircraft(folder)[["late", "hour", "tailnum", "dest"]]
    if path.suffix == ".parquet":
        import duckdb

        return duckdb.read_parquet(str(path)).df()
    return pd.read_csv(path)


def fit_ours(folder, name, table, seed):
    began, case = time.perf_counter(), CASES[name]
    import ergodica as eg

    fit = eg.regression(
        case.formula, table, case.family, case.prior_scale, seed=seed, progress=False
    )
    summary = fit.summary()
    seconds = time.perf_counter() - began
    if name == "flights_aircraft":
        truth = regression.reference(folder)
    else:
        truth = pd.read_csv(folder / f"multilevel/{name}.csv", index_col=0)
    found = summary.loc[truth.index]
    errors = abs(found["mean"] - truth["mean"]) / truth["sd"], abs(found["sd"] / truth["sd"] - 1)
    return {
        "seconds": seconds,
        "ok": fit.verdict.ok and bool(np.max(errors) < case.limit),
        "mean error": errors[0].max(),
        "sd error": errors[1].max(),
        "ESS": summary["ess_bulk"].min(),
    }


def fit_gpboost(name, table):
    """For varying intercepts alone."""
    began, case = time.perf_counter(), CASES[name]
    import gpboost

    left, right = case.formula.split("~")
    y, *trials = (table[column] for column in re.findall(r"\b(?!trials)\w+", left))
    x = table[[term for term in right.split() if term in table]].assign(intercept=1.0)
    model = gpboost.GPModel(
        group_data=table[re.findall(r"\|(\w+)\)", right)],
        likelihood={"bernoulli": "bernoulli_logit", "binomial": "binomial_logit"}.get(
            case.family, case.family
        ),
        matrix_inversion_method="iterative",
        weights=trials[0].to_numpy(float) if trials else None,
    )
    model.fit(y=(y / trials[0] if trials else y).to_numpy(float), X=x)
    return {"seconds": time.perf_counter() - began}


def measure(options, name, tool, seed):
    if tool != "lme4":
        python = sys.executable if tool == "ours" else options.gpboost
        return cold([python, __file__, "--data", options.data, "--only", tool, seed, "--", name])
    case, table = CASES[name], table_of(options.data, name)
    return {"seconds": lme4.fit(options.rscript, table, case.formula, case.family)["seconds"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rscript", metavar="PATH")
    parser.add_argument("--gpboost", metavar="PYTHON")
    parser.add_argument("--only", nargs=2, metavar=("TOOL", "SEED"), help="fit once, here")
    options = parser.parse_args()
    if options.only:
        (tool, seed), name = options.only, options.names[0]
        table = table_of(options.data, name)
        ours = tool == "ours"
        print(
            json.dumps(
                fit_ours(options.data, name, table, int(seed)) if ours else fit_gpboost(name, table)
            )
        )
        return
    present, runs = {"lme4": options.rscript, "gpboost": options.gpboost}, []
    for name in options.names:
        turns = [("ours", seed) for seed in range(options.seeds)]
        for tool, seed in [*turns, *((tool, 0) for tool in CASES[name].rivals if present[tool])]:
            runs.append(reported({"name": name, "tool": tool} | measure(options, name, tool, seed)))
    runs = pd.DataFrame(runs)
    figures = {"ok": "all", "mean error": "max", "sd error": "max", "ESS": "min"}
    table = runs[runs["tool"] == "ours"].groupby("name", sort=False).agg(figures)
    print(table.join(runs.pivot_table("seconds", "name", "tool", "median")).round(3).to_string())


if __name__ == "__main__":
    main()
