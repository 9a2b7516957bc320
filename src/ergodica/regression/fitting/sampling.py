"""Sampling a regression's posterior, once its model and data are built."""

import time
from contextlib import nullcontext
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ergodica.backend.arrays import working_dtype
from ergodica.backend.lazy import jax
from ergodica.diagnostics.verdict import Verdict
from ergodica.families.distributions import Prior
from ergodica.regression.fitted import FittedRegression
from ergodica.regression.fitting.anchoring import PRESENT_EDITION, anchored
from ergodica.regression.fitting.edge import NEAR_THE_EDGE, inner_mode
from ergodica.regression.fitting.prior_only import prior_of
from ergodica.regression.fitting.sensitivity import prior_notes
from ergodica.regression.problem import Problem, build
from ergodica.regression.rows.merging import merged
from ergodica.regression.rows.ordering import by_level
from ergodica.regression.structure.glm import Regression
from ergodica.run.checkpoint import Checkpoint
from ergodica.run.fit import Fit
from ergodica.run.identity import COORDINATES, EDITION
from ergodica.run.progress import Report
from ergodica.run.sample import sample
from ergodica.run.settings import Cost
from ergodica.target.labelled import LabelledDraws
from ergodica.target.model import Target
from ergodica.target.table import RESIDENT_BYTES, Rounded

Fitted = TypeVar("Fitted", bound=FittedRegression)


class Prepared(NamedTuple):
    """The model and data to sample, the passes spent on them, and whether to sample in float64."""

    model: Target
    data: dict[str, np.ndarray]
    passes: float
    in_float64: bool


def fit_problem(
    kind: type[Fitted], problem: Problem, options: dict[str, Any], report: Report
) -> Fitted:
    """Sample the problem, and return a fit of this `kind`. The `options` are for `sample`."""
    began, stored = time.perf_counter(), _stored_identity(options.get("checkpoint"))
    report("finding the mode", None)
    if stored is None or EDITION in stored or problem.prior_only:
        model, data, passes, in_float64 = prepared(problem, options, _edition_of(stored or {}))
    else:
        problem = _with_first_defaults(problem)
        model, data, passes, in_float64 = _as_begun(problem, options, stored)
    with jax.enable_x64() if in_float64 else nullcontext():
        fit = sample(model, data, **options)
    if not problem.prior_only:
        fit = replace(fit, verdict=_with_notes(fit, problem.regression))
    passes = (passes + fit.cost.full_gradients) * len(data["y"]) / problem.rows
    fit = replace(fit, cost=Cost(float(passes), time.perf_counter() - began))
    return kind._of(fit, problem)


def _with_notes(fit: Fit, regression: Regression) -> Verdict:
    """The fit's verdict, with notes on default priors that matter and on a link's edge."""
    draws = LabelledDraws([x for x in fit._labelled.arrays if x.kind not in ("effects", "basis")])
    notes = prior_notes(regression, draws.by_name(), fit.verdict._least_ess)
    notes += [NEAR_THE_EDGE] * (regression.family.has_edge and not fit.verdict.ok)
    return replace(fit.verdict, notes=(*fit.verdict.notes, *notes))


def _stored_identity(checkpoint: Any) -> dict[str, Any] | None:
    """What the checkpoint says of its run, or None if there is no such file."""
    exists = isinstance(checkpoint, str | PathLike) and Path(checkpoint).is_file()
    return Checkpoint(Path(checkpoint)).identity if exists else None


def _edition_of(stored: dict[str, Any]) -> int:
    """The checkpoint's edition of the coordinates, or else the present one."""
    return stored[EDITION] if stored.get(EDITION) in range(2, PRESENT_EDITION) else PRESENT_EDITION


def prepared(problem: Problem, options: dict[str, Any], edition: int = PRESENT_EDITION) -> Prepared:
    """The problem's model in this edition's coordinates, and its rows arranged for sampling."""
    if problem.prior_only:
        prior, row = prior_of(problem.regression, problem.data, edition)
        prior._edition = edition
        return Prepared(prior, row, 0.0, False)
    data = Rounded(lambda dtype: _arranged(problem, dtype, options))
    regression, start, searched = problem.regression, None, 0.0
    if regression.family.has_edge:
        start, searched = inner_mode(regression, data, edition)
    model, passes, needs_float64 = anchored(regression, data, start, edition)
    if needs_float64 and working_dtype() == np.float32:  # the rough fit saw rounding as noise
        with jax.enable_x64():
            model, more, _ = anchored(regression, data, start, edition)
        passes += more
    model._edition = edition
    return Prepared(model, data, searched + passes, needs_float64)


def _with_first_defaults(problem: Problem) -> Problem:
    """The problem under the default priors of the first edition."""
    if not (first := problem.regression.family.first_priors):
        return problem
    given = {name: Prior.parse(text) for name, text in first.items()} | problem.given
    regression, _ = build(problem.specification, problem.cases, given)
    return replace(problem, regression=regression, given=given)


def _as_begun(problem: Problem, options: dict[str, Any], stored: dict[str, Any]) -> Prepared:
    """The model and rows as a checkpoint of the first edition had them.

    Its rows are rounded to float32, whatever the precision. One that names no coordinates is in the
    old ones, and the oldest of those merged no rows.
    """
    in_float64 = stored.get("JAX's precision") == "float64"
    if COORDINATES in stored:
        data = _arranged(problem, np.dtype(np.float32), options)
        model, passes, _ = anchored(problem.regression, data, edition=1)
        return Prepared(model, data, passes, in_float64)
    from ergodica.regression.old_coordinates.model import old_model  # which imports JAX

    old, rows = old_model(problem)
    is_whole = str(stored.get("the data in `y`")).startswith(str(rows["y"].shape))
    return Prepared(old, (_loadable if is_whole else _fewest_rows)(rows, options), 0.0, in_float64)


def _arranged(problem: Problem, dtype: np.dtype, options: dict[str, Any]) -> dict[str, np.ndarray]:
    """The rows in this precision: merged where equal and, for a wide model, sorted by level."""
    data = _fewest_rows(problem.data_in(dtype), options)
    if problem.regression.is_wide and not isinstance(data["y"], np.memmap):
        return by_level(problem.regression, data)
    return data


def _fewest_rows(data: dict[str, np.ndarray], options: dict[str, Any]) -> dict[str, np.ndarray]:
    """Equal rows are merged into weighted ones, unless the user's sampler draws minibatches."""
    every = _loadable(data, options)
    takes_batches = getattr(options.get("sampler"), "batches_per_step", 0)
    return every if takes_batches else merged(every) or every


def _loadable(data: dict[str, np.ndarray], options: dict[str, Any]) -> dict[str, np.ndarray]:
    """The data, loaded into memory if it is small or if the user named a sampler.

    `sample` itself never loads a memory map. Small data is quicker loaded, and NUTS needs it so.
    """
    if options.get("sampler") or sum(x.nbytes for x in data.values()) <= RESIDENT_BYTES:
        return {name: np.asarray(x) for name, x in data.items()}
    return data
