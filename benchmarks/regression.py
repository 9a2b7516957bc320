"""Each family beside Bambi, and flights_aircraft beside PyMC, both sampled by nutpie.

    python benchmarks/regression.py --data FOLDER --rival-python PYTHON [--store FOLDER] [NAME ...]

PYTHON has bambi and nutpie, which need Python 3.12. Each fit runs in a new process on one core, and
is timed from before its library is imported. `--store` keeps the rivals' results for a later run.
"""

import argparse
import json
import re
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from processes import cold

SCALE = 2.5


def standardised(table, columns):
    """For both tools alike, since NUTS is slow on a column far from zero."""
    return table.assign(**{c: (table[c] - table[c].mean()) / table[c].std() for c in columns})


def wine(folder):
    table = pd.read_csv(folder / "tables/winequality-white.csv", sep=";")
    table = table.rename(columns={"residual sugar": "sugar", "volatile acidity": "acid"})
    table["good"] = (table.quality >= 7).astype(int)
    table["grade"] = pd.Categorical(table.quality, ordered=True)
    return standardised(table, ["alcohol", "sugar", "acid", "density"])


def diamonds(folder):
    table = pd.read_csv(folder / "tables/diamonds.csv.gz")[::10].reset_index()
    table = table.assign(size=np.log(table.carat), cost=table.price / 1000)
    return standardised(table.assign(log_cost=np.log(table.cost)), ["size", "depth", "table"])


def flights(folder):
    table = pd.read_csv(folder / "tables/flights.csv.gz")
    return table.assign(late=(table.arr_delay > 15).astype(int), lost=table.dep_time.isna())


def routes(folder):
    groups = flights(folder).dropna(subset="arr_delay").groupby(["carrier", "origin", "month"])
    return groups.late.agg(late="sum", n="size").reset_index()


def days(folder):
    groups = flights(folder).groupby(["origin", "month", "day"])
    return groups.lost.agg(lost="sum", n="size").reset_index()


def bike(folder):
    return pd.read_csv(folder / "tables/bike_hour.csv.gz")


def aircraft(folder):
    table = flights(folder).dropna(subset="arr_delay").query("month <= 3")
    return table.assign(hour=(table.hour - 13) / 5)


@dataclass
class Case:
    table: object
    formula: str
    family: str
    bambi_family: str | None = None
    priors: dict = field(default_factory=dict)


CASES = {
    "gaussian": Case(wine, "alcohol ~ density + sugar + acid", "gaussian"),
    "student": Case(diamonds, "log_cost ~ size + depth + cut", "student", "t"),
    "bernoulli": Case(wine, "good ~ alcohol * sugar + acid", "bernoulli"),
    "binomial": Case(routes, "p(late, n) ~ origin + (1|carrier) + (1|month)", "binomial"),
    "poisson": Case(days, "lost ~ origin + C(month) + offset(log(n))", "poisson"),
    "negbinomial": Case(
        bike,
        "cnt ~ yr + workingday + temp + atemp + hum + windspeed"
        " + C(season) + C(weathersit) + C(hr)",
        "negbinomial",
        "negativebinomial",
        priors={"phi": "exponential(0.1)"},
    ),
    "gamma": Case(diamonds, "cost ~ size + color", "gamma", priors={"shape": "gamma(1, 0.1)"}),
    "categorical": Case(diamonds, "cut ~ size + table", "categorical"),
    "ordinal": Case(wine, "grade ~ alcohol + sugar + acid", "ordinal", "cumulative"),
    "aircraft": Case(aircraft, "I(arr_delay > 15) ~ hour + (1|tailnum) + (1|dest)", "bernoulli"),
}


def fit_ergodica(case, table, seed):
    import ergodica as eg

    options = {"priors": case.priors, "seed": seed, "progress": False}
    fit = eg.regression(case.formula, table, case.family, SCALE, **options)
    return fit.summary, {"ok": fit.verdict.ok, "sampler": fit.settings.sampler}


def fit_bambi(case, table, seed):
    import bambi as bmb
    import pymc as pm

    normal = bmb.Prior("Normal", mu=0, sigma=SCALE)
    tenth = bmb.Prior("Exponential", lam=0.1)
    effects = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=1))
    priors = {"Intercept": normal, "common": normal, "group_specific": effects}
    if case.family in ("gaussian", "student"):
        unit = table[case.formula.split()[0]].std(ddof=0)
        priors |= {"sigma": bmb.Prior("HalfNormal", sigma=unit), "nu": 4}
    if case.family == "ordinal":
        start = np.linspace(-2, 2, table.grade.nunique() - 1)
        ordered = pm.distributions.transforms.ordered
        priors["threshold"] = bmb.Prior(
            "Normal", mu=0 * start, sigma=SCALE, transform=ordered, initval=start
        )
    model = bmb.Model(
        case.formula.replace("log(", "np.log("),
        table,
        family=case.bambi_family or case.family,
        link="log" if case.family == "gamma" else None,
        priors=priors | ({"alpha": tenth} if case.family in ("gamma", "negbinomial") else {}),
        center_predictors=False,
        auto_scale=False,
    )
    trace = model.fit(
        inference_method="nutpie", chains=4, cores=1, random_seed=seed, progressbar=False
    )
    return lambda: summary_of(trace), {}


def fit_pymc(case, table, seed):
    """Non-centred, as the reference is. The warm-up is timed apart, to scale the rest by ESS."""
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        logit = pm.Normal("Intercept", 0, SCALE) + pm.Normal("hour", 0, SCALE) * table.hour.values
        for group in ("tailnum", "dest"):
            codes, levels = pd.factorize(table[group], sort=True)
            effects = pm.Normal(f"{group}_offset", shape=len(levels))
            effects = pm.Deterministic(group, effects * pm.HalfNormal(f"{group}_sd"))
            logit += effects[codes]
        pm.Bernoulli("late", logit_p=logit, observed=table.late.values)
    compiled, began = nutpie.compile_pymc_model(model), time.perf_counter()
    trace = nutpie.sample(compiled, chains=4, cores=1, draws=500, seed=seed, progress_bar=False)
    seconds = time.perf_counter() - began
    kept, warm_up = (int(trace[g].n_steps.sum()) for g in ("sample_stats", "warmup_sample_stats"))
    return lambda: summary_of(trace), {"seconds drawing": seconds * kept / (kept + warm_up)}


def summary_of(trace):
    import arviz

    return arviz.summary(trace, var_names="~_offset", filter_vars="like", round_to="none")


def measure(tool, folder, name, seed):
    case = CASES[name]
    table, began = case.table(folder), time.perf_counter()
    fit = fit_ergodica if tool == "ours" else fit_pymc if name == "aircraft" else fit_bambi
    summarise, facts = fit(case, table, seed)
    seconds = time.perf_counter() - began
    summary = summarise()[["mean", "sd", "mcse_mean", "ess_bulk"]].astype(float)
    return facts | {"seconds": seconds, "summary": summary.to_dict()}


def our_name(name, family):
    """Bambi's name for a parameter, as we spell it."""
    name = re.sub(r"^1\|(\w+)_sigma$", r"sd(\1)", name)
    name = name.replace("alpha", "shape" if family == "gamma" else "phi")
    if family in ("categorical", "ordinal") or name.startswith("1|"):
        return name.removeprefix("1|")
    return re.sub(r"^(?:C\()?(\w+)\)?\[(.*)\]$", r"\1=\2", name)


def reference(folder):
    stored = json.loads((folder / "tall/flights_aircraft/reference.json").read_text())
    truth = pd.DataFrame(stored["parameters"]).T
    names = truth.index.str.replace(r"^b\[(.*)\]$", r"\1", regex=True)
    return truth.set_axis(names.str.replace(r"^tau_(.*)", r"sd(\1)", regex=True))


def compared(folder, name, ours, rival):
    mine, theirs = pd.DataFrame(ours["summary"]), pd.DataFrame(rival["summary"])
    size, rival_size = mine.ess_bulk.min(), theirs.ess_bulk.min()
    if name == "aircraft":
        truth = reference(folder)
        drawing = rival["seconds drawing"]
        speed = (rival["seconds"] + drawing * (size / rival_size - 1)) / ours["seconds"]
    else:
        truth = theirs.rename(index=lambda label: our_name(label, CASES[name].family))
        cuts = [t.filter(regex="threshold|cutpoint", axis=0).index for t in (truth, mine)]
        truth = truth.rename(index=dict(zip(*cuts, strict=True)))
        speed = (size / ours["seconds"]) / (rival_size / rival["seconds"])
    assert set(truth.index) == set(mine.index), set(truth.index) ^ set(mine.index)
    shift = abs(mine["mean"] - truth["mean"])
    return {
        "case": name,
        "parameters": len(mine),
        "ok": ours["ok"],
        "mean error": (shift / truth.sd).max(),
        "in MCSE": (shift / np.hypot(mine.mcse_mean, truth.get("mcse_mean", np.nan))).max(),
        "sd error": abs(mine.sd / truth.sd - 1).max(),
        "seconds": ours["seconds"],
        "ESS": size,
        "rival's seconds": rival["seconds"],
        "rival's ESS": rival_size,
        "speed": speed,
    }


def rival_result(options, name):
    path = options.store and options.store / f"{name}.json"
    if path and path.exists():
        return json.loads(path.read_text())
    command = [options.rival_python, __file__, "--data", options.data, "--tool", "rival", name]
    result = cold(command)
    if path:
        path.write_text(json.dumps(result))
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rival-python", default=sys.executable)
    parser.add_argument("--store", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tool", choices=["ours", "rival"], help="fit once, here, and print JSON")
    options = parser.parse_args()
    if options.tool:
        print(json.dumps(measure(options.tool, options.data, options.names[0], options.seed)))
        return
    command = [sys.executable, __file__, "--data", options.data, "--seed", options.seed]
    rows = []
    for name in options.names:
        rival, ours = rival_result(options, name), cold([*command, "--tool", "ours", name])
        rows.append(compared(options.data, name, ours, rival))
    print(pd.DataFrame(rows).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
