"""K-fold cross-validation, by refitting.

Each refit has the whole fit's levels, knots and priors, and lacks only the held-out rows'
likelihood. So a group that is held out whole gets its effects from the population.
"""

import warnings
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import logsumexp

from ergodica.diagnostics.kfold import KFold
from ergodica.errors import DataError, SettingError
from ergodica.files.blocks import each, joined, slices
from ergodica.files.coded import Coder
from ergodica.formula.model_frame import ModelFrame
from ergodica.recipe.arguments import require_count
from ergodica.regression.answers.refit import problem_of
from ergodica.regression.answers.strata import column_names, crossed
from ergodica.regression.fitted import FittedRegression
from ergodica.regression.fitting.sampling import fit_problem
from ergodica.regression.problem import Problem
from ergodica.regression.rows.fitted_rows import used_rows
from ergodica.run.progress import reporting


@dataclass(frozen=True, kw_only=True)
class Fold(Problem):
    """A problem of which only the rows marked as `training` are sampled."""

    training: np.ndarray

    def data_in(self, dtype: DTypeLike) -> dict[str, np.ndarray]:
        data = super().data_in(dtype)
        blocks = (
            {name: np.asarray(x[rows])[self.training[rows]] for name, x in data.items()}
            for rows in slices(len(self.training), self.cases.width)
        )
        return joined(blocks, int(self.training.sum()))


def kfold(fit: FittedRegression, k: int, by: Any, table: Any, options: dict[str, Any]) -> KFold:
    """`RegressionFit.kfold`. The `options` are for `sample`."""
    require_count("k", k, minimum=2)
    require_count("seed", options["seed"], minimum=0)
    fit._require_draws()
    by = column_names("by", by)
    table = fit._read(table, [*fit._specification.formula.columns, *by])
    problem = problem_of(fit, table)
    cases, groups = problem.cases, _groups(fit, table, by, len(problem.cases)) if by else None
    units = np.arange(len(cases)) if groups is None else groups
    if (count := int(units.max()) + 1) < 2:
        what = f"one level of `{':'.join(by)}`" if by else "one row"
        raise SettingError(f"The fit has only {what}, so nothing can be held out.")
    k = min(k, count)
    folds = (np.random.default_rng(options["seed"]).permutation(count) % k)[units]
    pointwise, failed = np.empty(len(cases)), []
    with reporting(options["progress"]) as report:
        for fold in range(k):
            others = Fold(**vars(problem), training=folds != fold)
            refit = fit_problem(FittedRegression, others, options, report)
            held = np.flatnonzero(folds == fold)
            pointwise[held] = _log_predictive(refit, cases, held)
            failed += [fold] * (not refit.verdict.ok)
    if failed:
        message = f"{len(failed)} of the {k} refits failed their verdicts, so elpd may be wrong."
        warnings.warn(f"{message} Give more draws.", stacklevel=4)
    effective = _log_predictive(fit, cases, np.arange(len(cases))).sum() - pointwise.sum()
    held_out = None if groups is None else zlib.crc32(Coder("by")(groups).tobytes())
    scores = pointwise, folds, float(effective), tuple(failed)
    return KFold(*scores, ":".join(by) or None, groups, held_out, *cases.identity)


def _groups(fit: FittedRegression, table: Any, by: list[str], count: int) -> np.ndarray:
    """Each fitted row's level of the columns `by`, as a code."""
    table = fit._fitted_table(by) if table is None else table
    rows = used_rows(fit._specification, table, by)
    if len(rows) < count:
        raise DataError(
            f"`{':'.join(by)}` is missing in {count - len(rows):,} of the rows that were fitted, "
            "so they belong to no fold. Fill it in, or fit the other rows."
        )
    return np.asarray(crossed(rows, by).codes)


def _log_predictive(fit: FittedRegression, cases: ModelFrame, rows: np.ndarray) -> np.ndarray:
    """The log of each of these rows' likelihood, averaged over the fit's draws.

    It is 0 at a draw whose mean is impossible, as an identity link allows.
    """

    def of(some: np.ndarray) -> np.ndarray:
        blocks = (np.fmax(np.concatenate(x), -np.inf) for x in fit._log_likelihoods(cases[some]))
        return np.concatenate([logsumexp(x, axis=0).astype(float) - np.log(len(x)) for x in blocks])

    return np.concatenate([*each(of, rows, width=cases.width)])
