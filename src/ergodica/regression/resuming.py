"""Resuming a checkpoint under the version of the formula rules that it was begun with."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ergodica.errors import ErgodicaError, FileError
from ergodica.regression.fitting.sampling import fit_problem
from ergodica.regression.problem import Problem
from ergodica.regression.result import RegressionFit
from ergodica.run.progress import Report


def fit_or_resume(
    pose: Callable[..., Problem], options: dict[str, Any], report: Report
) -> RegressionFit:
    """Fit the problem that `pose` builds, or go on with its checkpoint.

    A checkpoint does not record its version of the rules. So if it is refused, and version 1 gives
    a different model, that model is tried.
    """
    problem = pose()
    try:
        return fit_problem(RegressionFit, problem, options, report)
    except FileError:
        if options.get("checkpoint") is None:
            raise
        with suppress(ErgodicaError):
            with warnings.catch_warnings(action="ignore"):
                earlier = pose(version=1)
            if _outline(earlier) != _outline(problem):
                fit = fit_problem(RegressionFit, earlier, options, report)
                warnings.warn(
                    "The checkpoint was made under the first rules for formulas, and went on under "
                    "them. The formula now gives another model. For that, choose another path.",
                    stacklevel=1,
                )
                return fit
        raise


def _outline(problem: Problem) -> tuple[Any, ...]:
    """Enough of a problem to tell whether two versions of the rules gave different models."""
    return problem.rows, problem.regression.coordinate_names(), problem.specification.moments
