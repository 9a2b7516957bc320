"""Answers about each row's response: its log likelihood, leaving it out, and its replications."""

from typing import Any

import numpy as np
import pandas as pd

from ergodica.diagnostics.loo import Loo, psis_loo, relative_efficiency
from ergodica.errors import DataError
from ergodica.families.known import Known
from ergodica.files.blocks import joined, slices, some_nonzero
from ergodica.recipe.arguments import require_count
from ergodica.regression.fitted import FittedRegression
from ergodica.run.export import DRAW_AXES, dataset, empty_log_likelihoods, spaced
from ergodica.run.packing import netcdf_name


def loo(fit: FittedRegression, table: Any) -> Loo:
    """`RegressionFit.loo`."""
    cases = fit._fitted_cases(table)
    efficiency = relative_efficiency(fit.summary(), fit.stats["step_size"].size)
    effective, limits = [], []

    def scores(rows: slice) -> dict[str, np.ndarray]:
        try:
            part = psis_loo(fit._log_likelihoods(cases[rows]), efficiency)
        except DataError as error:
            if not rows.start:
                raise
            raise DataError(f"Counting from position {rows.start}: {error}") from error
        effective.append(part.p_loo)
        limits.append(part.k_limit)
        return {"pointwise": part.pointwise, "pareto_k": part.pareto_k}

    by_row = joined(map(scores, slices(len(cases), cases.width)), len(cases))
    return Loo(by_row["pointwise"], by_row["pareto_k"], sum(effective), limits[0], *cases.identity)


def arviz_groups(fit: FittedRegression, table: Any) -> dict[str, Any]:
    """ArviZ's groups `observed_data` and `log_likelihood`."""
    cases, start = fit._cases_of(table), 0
    advice = "Use fit.loo() and eg.compare, which work in blocks, or give"
    values = empty_log_likelihoods((*fit._aligned_shape, len(cases)), advice)
    for block in fit._log_likelihoods(cases):
        values[..., start : start + block.shape[-1]] = block
        start += block.shape[-1]
    name = netcdf_name(cases.response.name)
    name += "_" * (name in DRAW_AXES)
    observed = dataset({name: cases.response.values}, leading=())
    pointwise = spaced(dataset({name: values}), fit._stride)
    return {"observed_data": observed, "log_likelihood": pointwise}


def replicated(
    fit: FittedRegression, table: Any, seed: int, draws: int = 50, rows: int = 5000
) -> tuple[pd.Series, np.ndarray, Known]:
    """`RegressionFit.replicate`, and the chosen rows' trials, bounds and censoring."""
    require_count("draws", draws)
    require_count("rows", rows)
    cases, family = fit._cases_of(table), fit._specification.family
    require_count("seed", seed, minimum=0)
    chosen = some_nonzero(cases.weights, rows, np.random.default_rng(seed))
    simulated = fit._predictive(cases := cases[chosen], seed, draws).simulate()
    observed = family.labelled(cases.response.values, fit._specification.levels)
    return pd.Series(observed, chosen, name=cases.response.name), simulated.T, cases.known
