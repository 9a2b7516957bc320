"""A regression in each of nine families, beside Bambi sampled by nutpie."""

import re
import time
from dataclasses import dataclass, field

import arguments
import fits
import manual
import numpy as np
import pandas as pd
from processes import apart

SCALE = 2.5
COMPARED = ["mean", "sd", "mcse_mean"]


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
}


def fit_ours(folder, name):
    case = CASES[name]
    given = case.formula, case.table(folder), case.family, SCALE
    _, summary, figures = fits.timed_regression(*given, priors=case.priors)
    return figures | {"summary": summary[COMPARED].to_dict()}


def fit_bambi(folder, name):
    case = CASES[name]
    table, began = case.table(folder), time.perf_counter()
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
        inference_method="nutpie", chains=4, cores=1, random_seed=0, progressbar=False
    )
    seconds, summary = time.perf_counter() - began, summary_of(trace)
    figures = {"ESS": summary["ess_bulk"].min(), "seconds": seconds}
    return figures | {"summary": summary[COMPARED].to_dict()}


def summary_of(trace):
    import arviz

    summary = arviz.summary(trace, var_names="~_offset", filter_vars="like", round_to="none")
    return summary.astype(float)


def our_name(name, family):
    """Bambi's name for a parameter, as we spell it."""
    name = re.sub(r"^1\|(\w+)_sigma$", r"sd(\1)", name)
    name = name.replace("alpha", "shape" if family == "gamma" else "phi")
    if family in ("categorical", "ordinal") or name.startswith("1|"):
        return name.removeprefix("1|")
    return re.sub(r"^(?:C\()?(\w+)\)?\[(.*)\]$", r"\1=\2", name)


def row(folder, name):
    ours, rival = apart(fit_ours, folder, name), apart(fit_bambi, folder, name)
    mine, theirs = pd.DataFrame(ours["summary"]), pd.DataFrame(rival["summary"])
    theirs = theirs.rename(index=lambda label: our_name(label, CASES[name].family))
    cuts = [t.filter(regex="threshold|cutpoint", axis=0).index for t in (theirs, mine)]
    theirs = theirs.rename(index=dict(zip(*cuts, strict=True)))
    assert set(theirs.index) == set(mine.index), set(theirs.index) ^ set(mine.index)
    gaps = abs(mine["mean"] - theirs["mean"]) / np.hypot(mine.mcse_mean, theirs.mcse_mean)
    return {
        "family": f"`{name}`",
        "rows": ours["rows"],
        "means differ": gaps.max(),
        "sds differ": f"{abs(mine.sd / theirs.sd - 1).max():.0%}",
        **fits.cells([ours], "seconds", "ESS"),
        "Bambi's seconds": rival["seconds"],
        "Bambi's ESS": rival["ESS"],
    }


def main():
    options = arguments.parse(__doc__, CASES)
    rows = [row(options.data, name) for name in options.names]
    manual.write("bambi", rows, manual.machine("bambi", "nutpie"))


if __name__ == "__main__":
    main()
