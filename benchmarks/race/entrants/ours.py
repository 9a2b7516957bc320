"""Ergodica with no settings, on the general `Model`. It answers once, after its verdict."""

import numpy as np

import ergodica as eg


def default(entry):
    fit = eg.sample(entry.posterior.model, entry.posterior.data, seed=entry.seed, progress=False)
    entry.notes["verdict"] = bool(fit.verdict.ok)
    yield np.dstack([fit.draws[name] for name in entry.posterior.model.params])
