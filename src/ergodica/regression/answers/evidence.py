"""A regression's marginal likelihood, by bridge sampling in the coordinates that are sampled.

A fit reports its draws as written, so the model is sampled afresh. The sampled density leaves out
constants of the priors and of the family, and those are put back.
"""

import math
import warnings
from contextlib import nullcontext
from typing import Any

import numpy as np

from ergodica.backend.lazy import jax
from ergodica.files.blocks import slices
from ergodica.recipe.arguments import require_count
from ergodica.regression.answers.refit import problem_of
from ergodica.regression.fitted import FittedRegression
from ergodica.regression.fitting.sampling import prepared
from ergodica.regression.likelihood.closed_form import Likelihood
from ergodica.regression.model import RegressionModel
from ergodica.regression.posterior import RegressionPosterior
from ergodica.regression.prediction.coefficients import NamedDraws
from ergodica.regression.prediction.predictive import Predictive
from ergodica.regression.problem import Problem
from ergodica.run.evidence import Evidence, bridged, doubt_about, draws_needed, usable_draws
from ergodica.run.sample import sample
from ergodica.target.table import Rounded

CHAINS = 4


class UnreportedModel(RegressionModel):
    """A copy of a model, whose draws stay in the coordinates that are sampled."""

    def __init__(self, model: RegressionModel) -> None:
        vars(self).update(vars(model))

    def _report(self, draws: dict[str, np.ndarray]) -> Any:
        return draws


def log_evidence(fit: FittedRegression, table: Any, options: dict[str, Any]) -> Evidence:
    """`RegressionFit.log_evidence`. The `options` are for `sample`."""
    require_count("draws", options["draws"])
    problem = problem_of(fit, table)
    least = math.ceil(draws_needed(len(problem.regression.coordinate_names())) / CHAINS)
    options = options | {"chains": CHAINS, "draws": max(options["draws"], least)}
    log_prior_total = problem.regression.log_prior_integral()
    model, data, _, in_float64 = prepared(problem, options)
    assert isinstance(model, RegressionModel) and isinstance(data, Rounded)
    with jax.enable_x64() if in_float64 else nullcontext():
        refit = sample(UnreportedModel(model), data, **options)
    theta = usable_draws(refit, model)
    rows = Likelihood.in_float64(problem.regression, data.in_dtype(np.dtype(float)))
    posterior = RegressionPosterior(model, rows)
    value, se = bridged(posterior, theta, np.random.default_rng(options["seed"]))
    kernel, _ = posterior.evaluate(theta[-1], with_prior=False)
    constant = _log_likelihood(problem, model, theta[-1]) - kernel
    evidence = Evidence(float(value + constant - log_prior_total), se)
    if doubt := doubt_about(evidence, refit):
        warnings.warn(doubt, stacklevel=4)
    return evidence


def _log_likelihood(problem: Problem, model: RegressionModel, theta: np.ndarray) -> float:
    """The table's log likelihood at one theta, normalised and in the response's units."""
    draws = NamedDraws(model._draws(theta[None, None]).by_name(), slice(None), 1)
    cases, total = problem.cases, 0.0
    for some in (cases[rows] for rows in slices(len(cases), cases.width)):
        predictive = Predictive(problem.specification, some, draws, seed=0)
        total += sum(block.sum() for block in predictive.log_likelihoods(some, "float64"))
    return total
