"""Five logistic tables of 35,000 rows, for speed.py, and the making of their references.

    PYTHONPATH=benchmarks python -m midsize --data FOLDER [NAME ...]

This runs nutpie, for about five minutes in all, and rewrites midsize.json.
"""

import json
from pathlib import Path

import arguments
import numpy as np
import pandas as pd
import tall

ROWS = 35_000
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
        make_initial_point_fn=lambda _: density.start(),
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
        "parameters": summary.map(lambda value: float(f"{value:.6g}")).to_dict(),
    }


def references():
    return json.loads(REFERENCES.read_text())


def main():
    options = arguments.parse(__doc__, TABLES)
    for name in options.names:
        made = run_nutpie(TABLES[name](options.data))
        REFERENCES.write_text(json.dumps(references() | {name: made}) + "\n")


if __name__ == "__main__":
    main()
