"""From a formula and a table to a model and its data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ergodica.errors import ModelError, SettingError
from ergodica.families.catalogue import composed, find_family
from ergodica.families.distributions import Prior
from ergodica.families.family import Family
from ergodica.families.known import Known
from ergodica.families.scales import Scale
from ergodica.files.blocks import each, first, joined, mapped
from ergodica.formula.model_frame import ModelFrame, RightSide
from ergodica.formula.parsing import Formula
from ergodica.formula.rows import column_labels
from ergodica.formula.state import VERSION, FormulaState
from ergodica.regression.design.columns import build_design
from ergodica.regression.limits import check_size, check_smooths
from ergodica.regression.rows.fitted_rows import FittedTable
from ergodica.regression.rows.tables import is_path, table_to_fit
from ergodica.regression.specification import Specification, family_for
from ergodica.regression.structure.fixed import FixedTerms
from ergodica.regression.structure.glm import Regression
from ergodica.regression.structure.groups import GroupTerm
from ergodica.regression.structure.linear import LinearPredictor
from ergodica.regression.structure.priors import parse_priors
from ergodica.regression.structure.smooths import SmoothTerm
from ergodica.run.progress import Report, no_report

Side = TypeVar("Side", bound=RightSide)


@dataclass(frozen=True)
class Problem:
    """A regression with its rows, ready to be sampled.

    Attributes:
        given: the priors that the user chose.
        prior_only: whether the rows' likelihood is to be left out.
    """

    regression: Regression
    data: dict[str, np.ndarray]
    specification: Specification
    cases: ModelFrame
    given: dict[str, Prior]
    rows: int
    dropped: int
    table: FittedTable | None = None
    prior_only: bool = False

    @property
    def priors(self) -> dict[str, str]:
        return self.regression.priors

    @property
    def event(self) -> str | None:
        return self.specification.facts.get("event")

    def data_in(self, dtype: DTypeLike) -> dict[str, np.ndarray]:
        """The rows in this precision. In float64 they are computed afresh from the table."""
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
    link: str | None = None,
    prior_only: bool = False,
    report: Report = no_report,
    version: int = VERSION,
) -> Problem:
    """The problem for `eg.regression`'s arguments.

    All bad input is refused here, before sampling.
    """
    chosen, given = find_family(family, df), parse_priors(priors, prior_scale)
    composed(chosen, link)  # which refuses a link before a large file is read
    if not isinstance(prior_only, bool | np.bool_):
        raise SettingError(f"prior_only must be True or False, but is {prior_only!r}.")
    if is_path(source := table):
        report("reading the file", None)
        table = table_to_fit(table, formula, weights)
    report("building the design", None)
    columns = [str(label) for label in column_labels(table)]
    parsed, state = Formula.parse(formula, columns, weights, version), FormulaState(version=version)
    chosen = family_for(parsed, chosen, link)
    cases = ModelFrame.read(parsed, chosen, table, state, fitting=True)
    specification = Specification.of(parsed, chosen, columns, weights, df, link, state, cases)
    terms = [term for side in cases.sides for term in side.terms]
    groups = [group for side in cases.sides for group in side.groups]
    check_size(terms, groups, len(specification.suffixes))
    check_smooths([x for side in cases.sides for x in side.smooths], len(specification.suffixes))
    regression, sampled = build(specification, cases, given)
    data = sampled_rows(regression, sampled)
    kept, counts = FittedTable.of(table, parsed.columns, source), (len(cases), cases.dropped)
    return Problem(regression, data, specification, cases, given, *counts, kept, bool(prior_only))


def build(
    specification: Specification,
    cases: ModelFrame,
    given: dict[str, Prior],
    orders: Mapping[int, np.ndarray] = MappingProxyType({}),
) -> tuple[Regression, ModelFrame]:
    """The regression, and its model frame with the response on the scale that is sampled.

    `orders` rearranges the effects of the mean's group terms, for the old coordinates.
    """
    family, others = specification.family, tuple(map(_without_empty_terms, cases.others))
    cases = replace(_without_empty_terms(cases), others=others)
    scale = family.scale(cases.observed)
    if not _has_intercept(cases):
        scale = _about_zero(scale, family)
    origin = scale.location if family.is_location_scale else 0.0
    suffixes, cutpoints = specification.suffixes, specification.cutpoints
    predictors = [_predictor(cases, cases.weights, scale, origin, suffixes, cutpoints, orders)]
    for side in others:
        is_dispersion = side.parameter == family.dispersion
        origin = np.log(scale.unit) * (is_dispersion and family.is_location_scale)
        typical = origin + np.log(scale.dispersion) * is_dispersion
        typical -= cases.observed._replace(offset=side.offset).mean_offset
        own = Scale(np.asarray(typical * _has_intercept(side)))
        predictors.append(_predictor(side, cases.weights, own, origin))
    regression = Regression(
        family.in_units(scale.unit), predictors, given, cases.observed, scale.dispersion
    )
    return regression, _standardised(cases, scale, family)


def _predictor(
    side: RightSide,
    weights: np.ndarray,
    scale: Scale,
    origin: np.ndarray | float,
    suffixes: Sequence[str] = ("",),
    cutpoints: Sequence[str] = (),
    orders: Mapping[int, np.ndarray] = MappingProxyType({}),
) -> LinearPredictor:
    """The linear predictor of one right side.

    `origin` is the value, on the formula's scale, that is 0 on the sampled scale.
    """
    fixed = FixedTerms(side.terms, build_design(side.terms, weights), scale, suffixes, cutpoints)
    groups = [
        GroupTerm(f"group{i}", group, weights, scale.unit, suffixes, orders.get(i))
        for i, group in enumerate(side.groups)
    ]
    smooths = [
        SmoothTerm(f"smooth{i}", smooth, weights, scale.unit, suffixes)
        for i, smooth in enumerate(side.smooths)
    ]
    shift = np.asarray((fixed.location - origin) / scale.unit)
    return LinearPredictor(side.parameter, fixed, groups, shift, smooths)


def _without_empty_terms(side: Side) -> Side:
    return replace(side, terms=[term for term in side.terms if term.size])


def _has_intercept(side: RightSide) -> bool:
    return any(term.is_constant for term in side.terms)


def _standardised(cases: ModelFrame, scale: Scale, family: Family) -> ModelFrame:
    """The model frame on the sampled scale.

    A location-scale family has its response standardised, and any other has its offset divided by
    the unit.
    """
    if not family.is_location_scale:
        offset = cases.offset if scale.unit == 1 else mapped(lambda x: x / scale.unit, cases.offset)
        return replace(cases, offset=offset)

    def block(y: np.ndarray, offset: np.ndarray, added: Known) -> dict[str, np.ndarray]:
        moved = added.standardised(offset + scale.location, scale.unit)
        return {"y": (y - offset - scale.location) / scale.unit} | moved.columns

    found = joined(each(block, cases.response.values, cases.offset, cases.added), len(cases))
    response, offset = replace(cases.response, values=found["y"]), np.broadcast_to(0.0, len(cases))
    return replace(cases, response=response, offset=offset, added=Known.among(found))


def _about_zero(scale: Scale, family: Family) -> Scale:
    """The scale for a model with no intercept, whose predictor is centred on 0."""
    if family.has_edge:
        raise ModelError(
            f"With the link {family.links[0]}, the family {family.name} needs an intercept, or a "
            "factor with a coefficient for every level, so that the fit can start at a possible "
            "mean. Remove `0 +` or `- 1`, or use the family's own link."
        )
    unit = float(np.hypot(scale.location, scale.unit)) if family.is_location_scale else scale.unit
    return scale._replace(location=np.zeros_like(scale.location), unit=unit)


def sampled_rows(
    regression: Regression, cases: ModelFrame, dtype: DTypeLike = np.float32
) -> dict[str, np.ndarray]:
    """The rows as arrays of codes and standardised numbers, by the keys that the model reads."""
    family, has_weights = regression.family, first(lambda w: w != 1, cases.weights) is not None
    offsets = [bool(side.offset.any()) for side in cases.sides]

    def block(some: ModelFrame) -> dict[str, np.ndarray]:
        data: dict[str, np.ndarray] = {}
        for predictor, side, used in zip(regression.predictors, some.sides, offsets, strict=True):
            data |= predictor.data(side, dtype, has_offset=used)
        left = {"y": family.encoded(some.response.values)}
        left |= (some.known if family.has_trials else some.added).columns
        left |= {"weight": some.weights} if has_weights else {}
        return data | {name: x.astype(dtype) for name, x in left.items()}

    return joined(each(block, cases, width=cases.width), len(cases))
