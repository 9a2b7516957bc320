"""Regression by formula."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import fields, replace
from typing import Any

import jax
import numpy as np

from ergodica.errors import FileError
from ergodica.files.blocks import summed
from ergodica.models.regression.merging import merged
from ergodica.models.regression.problem import Problem, pose
from ergodica.models.regression.result import RegressionFit
from ergodica.run.fit import Fit
from ergodica.run.sample import sample
from ergodica.target.table import RESIDENT_BYTES

HEAVIEST = 2**20  # the length of the vector of weights that float32 can bear


def regression(
    formula: str,
    table: Any,
    family: str = "gaussian",
    prior_scale: float | None = None,
    *,
    priors: Mapping[str, str] | None = None,
    weights: str | None = None,
    df: float | None = None,
    **options: Any,
) -> RegressionFit:
    """Fit a generalised linear model. Rows with a missing value in a used column are dropped.

    Args:
        formula: as in `"I(delay > 15) ~ hour + log(distance) + C(month) + (1|carrier)"`.
        table: a pandas or Polars frame, a dict of columns, a structured array, or the path of a
            file or folder that `ergodica fit` reads. Parquet and memory maps may be larger than
            memory.
        family: "gaussian", "student", "bernoulli", "binomial", "poisson", "negbinomial", "gamma",
            "categorical" or "ordinal".
        prior_scale: S puts N(0, S) on every coefficient as written, the intercept too. By
            default, the priors follow the scale of the data.
        priors: by term or parameter, as in `{"x": "normal(0, 1)", "sd(g)": "halfnormal(2)"}`.
        weights: a column that multiplies each row's log likelihood, like `y | weights(w) ~ x`.
        df: the degrees of freedom of the family student, by default 4.
        options: for `eg.sample`, such as `seed` and `draws`.

    Examples:
        >>> import ergodica as eg
        >>> table = {"y": [1.2, 1.9, 3.1, 4.2, 4.8, 6.1], "x": range(6), "g": list("ababab")}
        >>> fit = eg.regression("y ~ x + g", table)
        >>> list(fit.draws)
        ['Intercept', 'x', 'g=b', 'sigma']
        >>> list(fit.predict_table({"x": [2.5], "g": ["a"]}))
        ['mean', 'sd', 'lower', 'upper']
    """
    problem = pose(formula, table, family, prior_scale, priors=priors, weights=weights, df=df)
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
    """With equal rows merged, unless the user's own sampler draws batches of the table's rows."""
    takes_batches = getattr(options.get("sampler"), "batches_per_step", 0)
    every = _loadable(problem.data, bool(options.get("sampler")))
    data = every if takes_batches else merged(every) or every
    is_heavy = _is_heavy(data)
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


def _is_heavy(data: dict[str, np.ndarray]) -> bool:
    """A weight multiplies its row's rounding error, and past about 0.1 in all, NUTS stalls."""
    weights = data.get("weight", np.zeros(0))
    return summed(lambda part: np.square(part, dtype=float).sum(), weights) > HEAVIEST**2
