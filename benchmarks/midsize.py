"""Accuracy and speed against the NUTS clock, on logistic tables of 35,000 rows.

    python benchmarks/midsize.py --data FOLDER [--seeds 3] [NAME ...]

Each fit runs in a new process on one core, with no settings and no compilation cache. The
references in midsize.json are nutpie's; `--references` makes them again, in about five minutes.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tall
from processes import on_one_core
from speed import gradient_seconds

import ergodica as eg

ROWS = 35_000
TARGET = 20
REFERENCES = Path(__file__).with_suffix(".json")


def standardised(columns):
    return (columns - columns.mean()) / columns.std()


def flights(folder, rescale):
    """Miles, clock times such as 1545 and days, beside four factors with some rare levels."""
    table = pd.read_csv(folder / "tables/flights.csv.gz").dropna(subset="arr_delay")
    table = table.sample(ROWS, random_state=0)
    numeric = ["distance", "sched_dep_time", "day"]
    table[numeric] = rescale(table[numeric])
    busiest = table.dest.value_counts().index[:50]
    table["dest"] = table.dest.where(table.dest.isin(busiest), "other")
    x, names = tall.design(table, numeric, ["carrier", "origin", "month", "dest"])
    return tall.logistic(x, table.arr_delay > 15, names)


def covertype(folder, rescale):
    """Collinear indicators, some of which separate the classes. The rest lie in [0, 1]."""
    table = pd.read_csv(folder / "tables/covertype_subset.csv.gz").sample(ROWS, random_state=0)
    columns = table.drop(columns="Cover_Type")
    columns = columns.loc[:, columns.nunique() > 1]
    numeric = columns.columns[columns.nunique() > 2]
    columns[numeric] = rescale(columns[numeric])
    x = np.column_stack([np.ones(ROWS), columns]).astype(np.float32, order="C")
    return tall.logistic(x, table.Cover_Type == 2, ["Intercept", *columns])


def synthetic(columns=40):
    """Correlated columns with heavy tails, off centre, in units from 0.1 to 100."""
    rng, count = np.random.default_rng(0), columns - 1
    z = rng.standard_t(5, (ROWS, count)) + rng.normal(size=(ROWS, 3)) @ rng.normal(size=(3, count))
    y = rng.logistic(size=ROWS) < z @ rng.normal(0, 0.1, count) - 1
    values = (z + rng.normal(size=count)) * np.geomspace(0.1, 100, count)
    x = np.column_stack([np.ones(ROWS), values]).astype(np.float32, order="C")
    return tall.logistic(x, y, ["Intercept", *(f"x{index}" for index in range(count))])


TABLES = {
    "flights_raw": lambda folder: flights(folder, lambda columns: columns),
    "flights_rescaled": lambda folder: flights(folder, standardised),
    "covertype_raw": lambda folder: covertype(folder, lambda columns: columns),
    "covertype_rescaled": lambda folder: covertype(folder, standardised),
    "synthetic": lambda folder: synthetic(),
}


def run_nutpie(posterior, chains=2, draws=3000):
    """A reference in the form of the tall ones: float64, a low-rank metric, default warm-up."""
    import nutpie
    from arviz_stats.base import array_stats
    from nutpie.compiled_pyfunc import from_pyfunc
    from race.by_hand import Logistic
    from race.indexed import Indexed

    density = Logistic(Indexed(posterior.data["x"]), posterior.data["y"])
    model = from_pyfunc(
        density.dimension,
        make_logp_fn=lambda: density,
        make_expand_fn=lambda *_: lambda b: {"b": b.copy()},
        expanded_dtypes=[np.dtype(float)],
        expanded_shapes=[(density.dimension,)],
        expanded_names=["b"],
        make_initial_point_fn=lambda _: density.start(),  # a random start would lengthen the clock
    )
    options = {"cores": 1, "seed": 0, "progress_bar": False, "low_rank_modified_mass_matrix": True}
    trace = nutpie.sample(model, chains=chains, draws=draws, **options)
    b = trace.posterior["b"].to_numpy()
    ess = array_stats.ess(b, chain_axis=0, draw_axis=1).min()
    summary = tall.named_draws(posterior, {"b": b}).agg(["mean", "std"]).rename({"std": "sd"})
    return {
        "nutpie": nutpie.__version__,
        "n_draws": chains * draws,
        "min_ess_bulk": round(ess),
        "max_r_hat": round(array_stats.rhat(b, chain_axis=0, draw_axis=1).max(), 4),
        "divergences": int(trace.sample_stats["diverging"].sum()),
        "nuts_warmup_gradients_per_chain": int(trace.warmup_sample_stats["n_steps"].sum())
        // chains,
        "nuts_gradients_per_effective_draw": round(
            int(trace.sample_stats["n_steps"].sum()) / ess, 1
        ),
        "parameters": summary.map(lambda value: float(f"{value:.6g}")).to_dict(),
    }


def references():
    return json.loads(REFERENCES.read_text()) if REFERENCES.exists() else {}


def measure(name, posterior, seed):
    reference, began = references()[name], time.perf_counter()
    fit = eg.sample(posterior.model, posterior.data, seed=seed, progress=False)
    seconds = time.perf_counter() - began
    errors = tall.errors(tall.named_draws(posterior, fit.draws), reference["parameters"]).abs()
    gradients = 4 * reference["nuts_warmup_gradients_per_chain"]
    gradients += 2000 * reference["nuts_gradients_per_effective_draw"]
    return {
        "posterior": name,
        "columns": len(errors),
        "mean error": errors["mean"].max(),
        "sd error": errors["sd"].max(),
        "ok": fit.verdict.ok,
        "ESS": fit.summary()["ess_bulk"].min(),
        "batch": fit.settings.batch_size,
        "passes": fit.cost.full_gradients,
        "seconds": seconds,
        "NUTS clock": gradients * gradient_seconds(posterior),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TABLES))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--references", action="store_true", help="run nutpie, not Ergodica")
    parser.add_argument("--only-seed", type=int, help="fit once, here, and print JSON")
    options = parser.parse_args()
    if options.references:
        for name in options.names:
            made = run_nutpie(TABLES[name](options.data))
            REFERENCES.write_text(json.dumps(references() | {name: made}) + "\n")
    elif options.only_seed is not None:
        name = options.names[0]
        print(json.dumps(measure(name, TABLES[name](options.data), options.only_seed)))
    else:
        command = [sys.executable, __file__, "--data", options.data, "--only-seed"]
        seeds = range(options.seeds)
        runs = pd.DataFrame(on_one_core([*command, s, n]) for n in options.names for s in seeds)
        worst = {
            "columns": "max",
            "mean error": "max",
            "sd error": "max",
            "ok": "all",
            "ESS": "min",
        }
        typical = dict.fromkeys(["batch", "passes", "seconds", "NUTS clock"], "median")
        table = runs.groupby("posterior", sort=False).agg(worst | typical)
        table["speed"], table["target"] = table["NUTS clock"] / table["seconds"], TARGET
        print(table.round(3).to_string())


if __name__ == "__main__":
    main()
