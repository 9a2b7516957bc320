"""Regressions whose draws are made up, for tests of what is computed from draws."""

import numpy as np
from made import fit_of
from posed import model_of

from ergodica.regression.problem import pose
from ergodica.regression.result import RegressionFit


def unfitted(formula, table, family="gaussian", count=20, **options):
    """A fit of two chains, whose sampled coordinates are random numbers near 0."""
    problem = pose(formula, table, family, **options)
    model = model_of(problem)
    theta = np.random.default_rng(1).normal(0.1, 0.2, (2, count, model._space.size))
    return RegressionFit._of(fit_of(model._draws(theta).by_name()), problem)
