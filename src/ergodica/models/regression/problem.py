"""From a formula and a table to a model and its data."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ergodica.errors import ModelError, SettingError
from ergodica.models.regression.design import build_design
from ergodica.models.regression.evaluate import evaluate
from ergodica.models.regression.families import Family, find_family
from ergodica.models.regression.formula import Formula
from ergodica.models.regression.glm import LinearModel
from ergodica.models.regression.responses import Response
from ergodica.models.regression.rows import Rows, column_labels
from ergodica.models.regression.terms import terms_of


@dataclass(frozen=True)
class Problem:
    """A regression that is ready to sample, and what a reader of its results should be told."""

    model: LinearModel
    data: dict[str, np.ndarray]
    rows: int
    dropped: int
    priors: dict[str, str]
    event: str | None


def pose(
    formula: str, table: Any, family: str = "gaussian", prior_scale: float | None = None
) -> Problem:
    """Everything that can be refused about a regression is refused here, before any sampling."""
    chosen = find_family(family)
    check_prior_scale(prior_scale)
    parsed = Formula.parse(formula, [str(label) for label in column_labels(table)])
    rows = Rows.of(table, parsed.columns)
    response = _response(parsed, chosen, rows)
    terms = terms_of(parsed, rows)
    design, arrays = build_design(terms, len(rows))
    if not design.constant.any():
        response = response.about_zero()
    model = LinearModel(design, chosen, response, prior_scale)
    data = arrays | {"y": response.for_sampling()}
    priors = model.describe_priors(terms)
    return Problem(model, data, len(rows), rows.dropped, priors, response.event)


def check_prior_scale(scale: Any) -> None:
    if scale is not None and not (isinstance(scale, Real) and 0 < float(scale) < math.inf):
        raise SettingError(
            f"The prior scale is a standard deviation, so it must be a positive number, but is "
            f"{scale!r}. Leave it out for priors that follow the data's scale."
        )


def _response(formula: Formula, family: Family, rows: Rows) -> Response:
    name, value = formula.response.text, evaluate(formula.response, rows)
    if isinstance(value, np.ndarray) and value.ndim > 1:
        raise ModelError(f"The response `{name}` gives several columns. Choose one.")
    if formula.response.text in [variable.text for variable in formula.variables.values()]:
        raise ModelError(f"`{name}` is on both sides of the formula. Remove it from the right.")
    return family.read(name, value, rows)
