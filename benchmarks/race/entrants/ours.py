"""Ergodica with no settings. It answers once, after its verdict."""

import numpy as np

import ergodica as eg

FLIGHTS = "late ~ hour + distance + carrier + origin + C(month) + dest"


def default(entry):
    """On the general `Model`."""
    fit = eg.sample(entry.posterior.model, entry.posterior.data, seed=entry.seed, progress=False)
    entry.notes["verdict"] = bool(fit.verdict.ok)
    yield np.dstack([fit.draws[name] for name in entry.posterior.model.params])


def by_formula(entry):
    """From the table's own columns, so that building the design is on the clock."""
    table, labels = entry.posterior.table, entry.posterior.labels["b"]
    fit = eg.regression(FLIGHTS, table, "bernoulli", 2.5, seed=entry.seed, progress=False)
    entry.notes["verdict"] = bool(fit.verdict.ok)
    yield np.dstack([fit.draws[label] for label in labels])
