"""A fit's model and rows, put together again so that they can be sampled."""

from typing import Any

from ergodica.regression.fitted import FittedRegression
from ergodica.regression.problem import Problem, build, sampled_rows
from ergodica.regression.structure.priors import parse_priors


def problem_of(fit: FittedRegression, table: Any) -> Problem:
    """The fit's problem, under its priors as printed. `table` must be the fitted one, or None."""
    specification, cases = fit._specification, fit._fitted_cases(table)
    given = parse_priors(fit.priors, None)
    regression, sampled = build(specification, cases, given)
    data = sampled_rows(regression, sampled)
    return Problem(regression, data, specification, cases, given, fit.rows, fit.dropped)
