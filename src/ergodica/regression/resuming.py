"""A checkpoint holds draws of one design, so it goes on under the rules that made that design."""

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
    """`pose` takes the `version` of the rules for formulas. A checkpoint does not record it."""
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
    return problem.rows, problem.regression.coordinate_names(), problem.specification.moments
