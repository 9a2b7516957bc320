"""From a formula and a table to a model and its data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ergodica.files.blocks import each, first, joined, mapped
from ergodica.models.regression import names
from ergodica.models.regression.cases import Cases
from ergodica.models.regression.design import build_design
from ergodica.models.regression.distributions import Prior
from ergodica.models.regression.evaluate import Memory, Scope
from ergodica.models.regression.families import Family, find_family
from ergodica.models.regression.fixed import FixedTerms
from ergodica.models.regression.formula import Formula
from ergodica.models.regression.glm import LinearModel
from ergodica.models.regression.groups import GroupTerm
from ergodica.models.regression.information import Curvatures
from ergodica.models.regression.limits import check_size
from ergodica.models.regression.priors import parse_priors
from ergodica.models.regression.rows import Rows, column_labels
from ergodica.models.regression.scales import Scale
from ergodica.models.regression.specification import Specification
from ergodica.models.regression.tables import is_path, table_to_fit
from ergodica.models.regression.varying import GroupTerms
from ergodica.run.progress import Report, no_report


@dataclass(frozen=True)
class Problem:
    """A regression that is ready to sample, and what a reader of its results should be told."""

    model: LinearModel
    data: dict[str, np.ndarray]
    specification: Specification
    cases: Cases
    rows: int
    dropped: int

    @property
    def priors(self) -> dict[str, str]:
        return self.model.priors

    @property
    def event(self) -> str | None:
        response, family = self.cases.response, self.model.family
        if not response.levels or family.is_categorical or family.is_ordinal:
            return None
        return f"{response.name} = {response.levels[1]}"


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
) -> Problem:
    """Everything that can be refused about a regression is refused here, before any sampling."""
    chosen, given = find_family(family, df), parse_priors(priors, prior_scale)
    if is_path(table):
        report("reading the file", None)
        table = table_to_fit(table, formula, weights)
    report("building the design", None)
    columns = [str(label) for label in column_labels(table)]
    parsed = Formula.parse(formula, columns, weights)
    scope = Scope(Rows.some(table, parsed.columns), Memory(), fitting=True)
    cases = Cases.read(parsed, chosen, scope)
    specification = Specification.of(parsed, chosen, columns, weights, df, scope.memory, cases)
    check_size(cases.terms, cases.groups, len(specification.suffixes))
    model, data = _build(chosen, cases, specification.suffixes, given)
    return Problem(model, data, specification, cases, len(scope.rows), scope.rows.dropped)


def _build(
    family: Family, cases: Cases, suffixes: list[str], given: dict[str, Prior]
) -> tuple[LinearModel, dict[str, np.ndarray]]:
    cases = replace(cases, terms=[term for term in cases.terms if term.size])
    design = build_design(cases.terms, cases.weights)
    typical = family.scale(cases)
    scale = typical if design.constant.any() else _about_zero(typical, family)
    cutpoints = names.cutpoints(cases.response.levels or []) if family.is_ordinal else []
    if family.is_standardised:
        cases = _standardised(cases, scale)
    curvatures, groups = Curvatures(cases, typical.location), []
    for i, group in enumerate(cases.groups):
        curvature = family.curvature(curvatures, group.factor)
        groups.append(GroupTerm(f"group{i}", group, design, curvature, cases, scale.unit, suffixes))
    fixed = FixedTerms(cases.terms, design, scale, suffixes, cutpoints)
    varying = GroupTerms(groups, [group.factor for group in cases.groups])
    model = LinearModel(family, fixed, varying, given)
    return model, _data(model, cases)


def _standardised(cases: Cases, scale: Scale) -> Cases:
    def in_units(y: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return (y - offset - scale.location) / scale.unit

    response = replace(cases.response, values=mapped(in_units, cases.response.values, cases.offset))
    return replace(cases, response=response, offset=np.broadcast_to(0.0, len(cases)))


def _about_zero(scale: Scale, family: Family) -> Scale:
    """For a model with no intercept, which cannot absorb a location."""
    unit = float(np.hypot(scale.location, scale.unit)) if family.is_standardised else scale.unit
    return Scale(np.zeros_like(scale.location), unit)


def _data(model: LinearModel, cases: Cases) -> dict[str, np.ndarray]:
    """The rows as the model reads them."""
    is_used = {
        "y": True,
        "offset": cases.offset.any(),
        "trials": model.family.has_trials,
        "weight": first(lambda weights: weights != 1, cases.weights) is not None,
    }

    def block(some: Cases) -> dict[str, np.ndarray]:
        data = model.fixed.design.data(some.terms)
        for term, group in zip(model.groups.terms, some.groups, strict=True):
            data |= term.data(group)
        left = {"y": some.response.values, "offset": some.offset}
        left |= {"trials": some.trials, "weight": some.weights}
        return data | {name: x.astype(np.float32) for name, x in left.items() if is_used[name]}

    return joined(each(block, cases, width=cases.width), len(cases))
