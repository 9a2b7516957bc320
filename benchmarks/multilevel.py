"""Multilevel posteriors, beside the point estimates of lme4 and GPBoost, and PyMC with nutpie."""

import json
import re
import time
from typing import NamedTuple

import arguments
import beside_bambi
import fits
import in_r
import manual
import pandas as pd
from processes import apart


class Case(NamedTuple):
    file: str
    formula: str
    family: str = "gaussian"
    rivals: tuple[str, ...] = ("lme4",)
    prior_scale: float | None = None


CASES = {
    "sleepstudy": Case("sleepstudy.csv", "Reaction ~ Days + (Days|Subject)"),
    "insteval": Case(
        "insteval.csv.gz", "y ~ service + (1|s) + (1|d) + (1|dept)", rivals=("lme4", "GPBoost")
    ),
    "chem97": Case("chem97.csv.gz", "score ~ gcsecnt + (gcsecnt|school) + (1|lea)"),
    "flights_aircraft": Case(
        "flights.csv.gz",
        "late ~ hour + (1|tailnum) + (1|dest)",
        "bernoulli",
        ("lme4", "GPBoost", "PyMC"),
        prior_scale=2.5,
    ),
    "baseball": Case(
        "baseball.parquet",
        "so | trials(pa) ~ 1 + (1|batter) + (1|pitcher) + (1|year)",
        "binomial",
        ("GPBoost",),
    ),
}


def table_of(folder, name):
    path = folder / "tables" / CASES[name].file
    if name == "flights_aircraft":
        table = beside_bambi.flights(folder).dropna(subset="arr_delay").query("month <= 3")
        return table.assign(hour=(table.hour - 13) / 5)[["late", "hour", "tailnum", "dest"]]
    if path.suffix == ".parquet":
        import duckdb

        return duckdb.read_parquet(str(path)).df()
    return pd.read_csv(path)


def reference(folder, name):
    if name != "flights_aircraft":
        return pd.read_csv(folder / f"multilevel/{name}.csv", index_col=0)
    stored = json.loads((folder / "tall/flights_aircraft/reference.json").read_text())
    truth = pd.DataFrame(stored["parameters"]).T
    names = truth.index.str.replace(r"^b\[(.*)\]$", r"\1", regex=True)
    return truth.set_axis(names.str.replace(r"^tau_(.*)", r"sd(\1)", regex=True))


def fit_ours(folder, name, seed):
    table, case, truth = table_of(folder, name), CASES[name], reference(folder, name)
    given = case.formula, table, case.family, case.prior_scale
    _, summary, figures = fits.timed_regression(*given, seed=seed)
    found = summary.loc[truth.index]
    return figures | {
        "mean's error": (abs(found["mean"] - truth["mean"]) / truth["sd"]).max(),
        "sd's error": abs(found["sd"] / truth["sd"] - 1).max(),
    }


def fit_gpboost(folder, name):
    """For varying intercepts alone."""
    table, case, began = table_of(folder, name), CASES[name], time.perf_counter()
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


def fit_pymc(folder, name, draws=500):
    """For flights_aircraft alone. It is non-centred, as the reference is."""
    table, scale, began = table_of(folder, name), CASES[name].prior_scale, time.perf_counter()
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        logit = pm.Normal("Intercept", 0, scale) + pm.Normal("hour", 0, scale) * table.hour.values
        for group in ("tailnum", "dest"):
            codes, levels = pd.factorize(table[group], sort=True)
            effects = pm.Normal(f"{group}_offset", shape=len(levels))
            effects = pm.Deterministic(group, effects * pm.HalfNormal(f"{group}_sd"))
            logit += effects[codes]
        pm.Bernoulli("late", logit_p=logit, observed=table.late.values)
    compiled = nutpie.compile_pymc_model(model)
    trace = nutpie.sample(compiled, chains=4, cores=1, draws=draws, seed=0, progress_bar=False)
    seconds = time.perf_counter() - began
    return {"seconds": seconds, "ESS": beside_bambi.summary_of(trace)["ess_bulk"].min()}


def rivals_seconds(options, name, rival):
    case = CASES[name]
    if rival == "lme4":
        table = table_of(options.data, name)
        return in_r.lme4(options.rscript, table, case.formula, case.family)["seconds"]
    if rival == "GPBoost":
        return apart(fit_gpboost, options.data, name)["seconds"]
    run = apart(fit_pymc, options.data, name)
    return f"{run['seconds']:,.0f} (ESS {run['ESS']:,.0f})"


def row(options, name):
    runs = [apart(fit_ours, options.data, name, seed) for seed in range(options.seeds)]
    ours = fits.cells(runs, "rows", "parameters", "mean's error", "sd's error", "ESS", "seconds")
    theirs = {f"{rival}'s": rivals_seconds(options, name, rival) for rival in CASES[name].rivals}
    return {"posterior": name} | ours | theirs


def main():
    options = arguments.parse(__doc__, CASES, seeds=3, rscript="Rscript")
    rows = [row(options, name) for name in options.names]
    on = f"{manual.machine('gpboost', 'pymc')}, {in_r.version(options.rscript, 'lme4')}"
    manual.write("multilevel", rows, on)


if __name__ == "__main__":
    main()
