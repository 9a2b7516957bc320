"""Sampling a regression's posterior, once its model and data are built."""

from contextlib import nullcontext, suppress
from dataclasses import fields, replace
from typing import Any

import jax
import numpy as np

from ergodica.errors import FileError
from ergodica.files.blocks import summed
from ergodica.models.regression.merging import merged
from ergodica.models.regression.problem import Problem
from ergodica.models.regression.result import RegressionFit
from ergodica.run.fit import Fit
from ergodica.run.sample import sample
from ergodica.target.table import RESIDENT_BYTES

HEAVIEST = 2**20  # the length of the vector of weights that float32 can bear


def fit_problem(problem: Problem, options: dict[str, Any]) -> RegressionFit:
    fit = _sampled(problem, options)
    return RegressionFit(
        **{own.name: getattr(fit, own.name) for own in fields(fit)},
        rows=problem.rows,
        dropped=problem.dropped,
        priors=problem.priors,
        event=problem.event,
        _stored=problem.specification.to_json(),
        _cases=problem.cases,
    )


def _sampled(problem: Problem, options: dict[str, Any]) -> Fit:
    """Equal rows are merged into weighted ones, unless the user's sampler draws minibatches."""
    takes_batches = getattr(options.get("sampler"), "batches_per_step", 0)
    every = _loadable(problem.data, bool(options.get("sampler")))
    data = every if takes_batches else merged(every) or every
    is_heavy = _needs_float64(data)
    try:
        with jax.enable_x64() if is_heavy else nullcontext():
            fit = sample(problem.model, data, **options)
    except FileError:
        if is_heavy or data is not every:
            with suppress(FileError):  # An older checkpoint has neither merged rows nor float64.
                return sample(problem.model, every, **options)
        raise
    passes = fit.cost.full_gradients * len(data["y"]) / problem.rows
    return replace(fit, cost=replace(fit.cost, full_gradients=passes))


def _loadable(data: dict[str, np.ndarray], any_size: bool) -> dict[str, np.ndarray]:
    """`sample` never loads a memory map. Small data is quicker loaded, and NUTS needs it so."""
    if any_size or sum(x.nbytes for x in data.values()) <= RESIDENT_BYTES:
        return {name: np.asarray(x) for name, x in data.items()}
    return data


def _needs_float64(data: dict[str, np.ndarray]) -> bool:
    """A weight multiplies its row's rounding error, and past about 0.1 in all, NUTS stalls."""
    weights = data.get("weight", np.zeros(0))
    return summed(lambda part: np.square(part, dtype=float).sum(), weights) > HEAVIEST**2
