"""Fits made by hand from random draws, for tests of what is done with a fit."""

from collections import OrderedDict

import numpy as np

from ergodica.diagnostics.verdict import Fault, Finding, Verdict
from ergodica.run.fit import Fit
from ergodica.run.settings import Cost, Settings

SETTINGS = Settings(
    "nuts", "leapfrog", 0.5, None, "all rows", False, "dense", 1.0, 200, 1, 0, "float32", ()
)


def scalars(names, shape=(2, 20), seed=0):
    """Draws laid out as a regression's: parameter j is normal about j."""
    values = np.random.default_rng(seed).normal(np.arange(len(names)), 1, (*shape, len(names)))
    return OrderedDict(zip(names, np.moveaxis(values, -1, 0), strict=True))


def fit_of(draws, kind=Fit, reasons=(), **fields):
    shape = next(iter(draws.values())).shape[:2]
    verdict = Verdict(tuple(Finding(Fault.SLOW, reason) for reason in reasons))
    stats = {"step_size": np.full(shape, 0.5), "diverging": np.zeros(shape, bool)}
    return kind(draws, stats, SETTINGS, Cost(1234.0, 5.6), verdict, **fields)
