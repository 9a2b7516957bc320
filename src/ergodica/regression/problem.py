"""From a formula and a table to a model and its data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ergodica.families.catalogue import find_family
from ergodica.families.distributions import Prior
from ergodica.families.family import Family
from ergodica.families.scales import Scale
from ergodica.files.blocks import each, first, joined, mapped
from ergodica.formula.model_frame import ModelFrame
from ergodica.formula.parsing import Formula
from ergodica.formula.rows import column_labels
from ergodica.formula.state import VERSION, FormulaState
from ergodica.regression.design import build_design
from ergodica.regression.fixed import FixedTerms
from ergodica.regression.glm import Regression
from ergodica.regression.groups import GroupTerm
from ergodica.regression.limits import check_size
from ergodica.regression.priors import parse_priors
from ergodica.regression.specification import Specification
from ergodica.regression.tables import is_path, table_to_fit
from ergodica.run.progress import Report, no_report


@dataclass(frozen=True)
class Problem:
    """A regression with its rows, and what a reader of its results should be told.

    Attributes:
        given: the priors that the user chose.
    """

    regression: Regression
    data: dict[str, np.ndarray]
    specification: Specification
    cases: ModelFrame
    given: dict[str, Prior]
    rows: int
    dropped: int

    @property
    def priors(self) -> dict[str, str]:
        return self.regression.priors

    @property
    def event(self) -> str | None:
        return self.specification.facts.get("event")

    def data_in(self, dtype: DTypeLike) -> dict[str, np.ndarray]:
        """`data` is in float32. In float64 it is computed afresh, with the digits that it lost."""
        if np.dtype(dtype) == np.float32:
            return self.data
        return sampled_rows(*build(self.specification, self.cases, self.given), dtype)


def pose(
    formula: str,
    table: Any,
    family: str = "gaussian",
    prior_scale: float | None = None,
    *,
    priors: Mapping[str, str] | None = None,
    weights: str | None = None,
    df: float | None = None,
    report: Report = no_report,
    version: int = VERSION,
) -> Problem:
    """Everything that can be refused about a regression is refused here, before any sampling."""
    chosen, given = find_family(family, df), parse_priors(priors, prior_scale)
    if is_path(table):
        report("reading the file", None)
        table = table_to_fit(table, formula, weights)
    report("building the design", None)
    columns = [str(label) for label in column_labels(table)]
    parsed, state = Formula.parse(formula, columns, weights, version), FormulaState(version=version)
    cases = ModelFrame.read(parsed, chosen, table, state, fitting=True)
    specification = Specification.of(parsed, chosen, columns, weights, df, state, cases)
    check_size(cases.terms, cases.groups, len(specification.suffixes))
    regression, sampled = build(specification, cases, given)
    data = sampled_rows(regression, sampled)
    return Problem(regression, data, specification, cases, given, len(cases), cases.dropped)


def build(
    specification: Specification,
    cases: ModelFrame,
    given: dict[str, Prior],
    orders: Mapping[int, np.ndarray] = MappingProxyType({}),
) -> tuple[Regression, ModelFrame]:
    """The regression, and its rows with the response as sampled. `orders` are the group terms'."""
    family, suffixes = specification.family, specification.suffixes
    cases = replace(cases, terms=[term for term in cases.terms if term.size])
    design = build_design(cases.terms, cases.weights)
    typical = family.scale(cases.observed)
    scale = typical if design.constant.any() else _about_zero(typical, family)
    groups = [
        GroupTerm(f"group{i}", group, cases.weights, scale.unit, suffixes, orders.get(i))
        for i, group in enumerate(cases.groups)
    ]
    fixed = FixedTerms(cases.terms, design, scale, suffixes, specification.cutpoints)
    sampled = _standardised(cases, scale) if family.is_location_scale else cases
    return Regression(family, fixed, groups, given, cases.observed), sampled


def _standardised(cases: ModelFrame, scale: Scale) -> ModelFrame:
    def in_units(y: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return (y - offset - scale.location) / scale.unit

    response = replace(cases.response, values=mapped(in_units, cases.response.values, cases.offset))
    return replace(cases, response=response, offset=np.broadcast_to(0.0, len(cases)))


def _about_zero(scale: Scale, family: Family) -> Scale:
    """For a model with no intercept, which cannot absorb a location."""
    unit = float(np.hypot(scale.location, scale.unit)) if family.is_location_scale else scale.unit
    return Scale(np.zeros_like(scale.location), unit)


def sampled_rows(
    regression: Regression, cases: ModelFrame, dtype: DTypeLike = np.float32
) -> dict[str, np.ndarray]:
    """The rows as the model reads them."""
    is_used = {
        "y": True,
        "offset": cases.offset.any(),
        "trials": regression.family.has_trials,
        "weight": first(lambda weights: weights != 1, cases.weights) is not None,
    }

    def block(some: ModelFrame) -> dict[str, np.ndarray]:
        data = regression.layout.data(some, dtype)
        left = {"y": some.response.values, "offset": some.offset}
        left |= {"trials": some.trials, "weight": some.weights}
        return data | {name: x.astype(dtype) for name, x in left.items() if is_used[name]}

    return joined(each(block, cases, width=cases.width), len(cases))
