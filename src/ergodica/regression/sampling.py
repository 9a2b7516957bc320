"""Sampling a regression's posterior, once its model and data are built."""

import time
from contextlib import nullcontext
from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ergodica.backend.lazy import jax
from ergodica.files.blocks import summed
from ergodica.regression.anchoring import anchored
from ergodica.regression.merging import merged
from ergodica.regression.ordering import by_level
from ergodica.regression.problem import Problem
from ergodica.regression.result import RegressionFit
from ergodica.run.checkpoint import Checkpoint
from ergodica.run.fit import Cost
from ergodica.run.identity import COORDINATES
from ergodica.run.progress import Report
from ergodica.run.sample import sample
from ergodica.target.table import RESIDENT_BYTES

HEAVIEST = 2**20  # the length of the vector of weights that float32 can bear


def fit_problem(problem: Problem, options: dict[str, Any], report: Report) -> RegressionFit:
    began, stored = time.perf_counter(), _stored_identity(options.get("checkpoint"))
    report("finding the mode", None)
    if stored is None or COORDINATES in stored:
        data = _fewest_rows(problem.data, options)
        if problem.regression.is_wide and not isinstance(data["y"], np.memmap):
            data = by_level(problem.regression, data)
        model, passes, needs_float64 = anchored(problem.regression, data)
        needs_float64 |= _is_heavy(data)
    else:
        (model, data), passes = _as_released(problem, options, stored), 0.0
        needs_float64 = _is_heavy(data) and stored.get("JAX's precision") == "float64"
    with jax.enable_x64() if needs_float64 else nullcontext():
        fit = sample(model, data, **options)
    passes = (passes + fit.cost.full_gradients) * len(data["y"]) / problem.rows
    fit = replace(fit, cost=Cost(float(passes), time.perf_counter() - began))
    return RegressionFit(
        **{own.name: getattr(fit, own.name) for own in fields(fit)},
        rows=problem.rows,
        dropped=problem.dropped,
        priors=problem.priors,
        event=problem.event,
        _stored=problem.specification.to_json(),
        _cases=problem.cases,
    )


def _stored_identity(checkpoint: Any) -> dict[str, Any] | None:
    exists = isinstance(checkpoint, str | PathLike) and Path(checkpoint).is_file()
    return Checkpoint(Path(checkpoint)).identity if exists else None


def _as_released(
    problem: Problem, options: dict[str, Any], stored: dict[str, Any]
) -> tuple[Any, dict[str, np.ndarray]]:
    """The model and rows of a checkpoint in the old coordinates. The oldest merged no rows."""
    from ergodica.regression.old_coordinates.model import old_model  # which imports JAX

    model, rows = old_model(problem)
    is_whole = str(stored.get("the data in `y`")).startswith(str(rows["y"].shape))
    return model, (_loadable if is_whole else _fewest_rows)(rows, options)


def _fewest_rows(data: dict[str, np.ndarray], options: dict[str, Any]) -> dict[str, np.ndarray]:
    """Equal rows are merged into weighted ones, unless the user's sampler draws minibatches."""
    every = _loadable(data, options)
    takes_batches = getattr(options.get("sampler"), "batches_per_step", 0)
    return every if takes_batches else merged(every) or every


def _loadable(data: dict[str, np.ndarray], options: dict[str, Any]) -> dict[str, np.ndarray]:
    """`sample` never loads a memory map. Small data is quicker loaded, and NUTS needs it so."""
    if options.get("sampler") or sum(x.nbytes for x in data.values()) <= RESIDENT_BYTES:
        return {name: np.asarray(x) for name, x in data.items()}
    return data


def _is_heavy(data: dict[str, np.ndarray]) -> bool:
    """A weight multiplies its row's rounding error, and past about 0.1 in all, NUTS stalls."""
    weights = data.get("weight", np.zeros(0))
    return summed(lambda part: np.square(part, dtype=float).sum(), weights) > HEAVIEST**2
