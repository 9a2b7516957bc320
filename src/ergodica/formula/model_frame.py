"""A table as a formula reads it."""

import warnings
import zlib
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from ergodica.diagnostics.same_rows import RowFingerprint
from ergodica.errors import DataError, ModelError
from ergodica.families.family import Family
from ergodica.families.known import Known
from ergodica.families.scales import ObservedResponse
from ergodica.files.blocks import each, first, joined, mapped
from ergodica.formula import bounds, responses
from ergodica.formula.evaluate import Evaluator
from ergodica.formula.expressions import Variable
from ergodica.formula.fingerprint import row_fingerprint
from ergodica.formula.parsing import Formula, Summands
from ergodica.formula.responses import Response, is_not_count, refuse
from ergodica.formula.rows import UsableRows
from ergodica.formula.scope import Scope
from ergodica.formula.semicolons import require_parameters
from ergodica.formula.smooths import Smooth, with_smooths
from ergodica.formula.state import FormulaState
from ergodica.formula.terms import Group, Term, group_of, terms_of

_SIDES = {"low": "the censoring on the right", "high": "the censoring on the left"}


@dataclass(frozen=True)
class RightSide:
    """The right side of one parameter's formula, evaluated in each row. `offset` is 0 if absent.

    The arrays may be on disk: work on a block, `side[rows]`, at a time.

    Attributes:
        parameter: one of the family's `parameters`, or "" for the mean.
        smooths: the smooths' penalised parts. Their linear parts are among the `terms`.
    """

    terms: list[Term]
    groups: list[Group]
    offset: np.ndarray
    parameter: str = field(default="", kw_only=True)
    smooths: tuple[Smooth, ...] = field(default=(), kw_only=True)

    @staticmethod
    def evaluated(summands: Summands, scope: Scope, parameter: str = "") -> "RightSide":
        offset = np.broadcast_to(0.0, len(scope.rows))
        for variable in summands.offsets:
            offset = mapped(np.add, offset, scope.numbers(variable.tree))
        groups = [group_of(varying, scope) for varying in summands.groups]
        terms, smooths = with_smooths(terms_of(summands.fixed, scope), summands.smooths, scope)
        return RightSide(terms, groups, offset, parameter=parameter, smooths=smooths)

    def __len__(self) -> int:
        return len(self.offset)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        by_row = (own.name for own in fields(self) if own.default is MISSING)
        parts = {name: _part(getattr(self, name), rows) for name in by_row}
        smooths = tuple(smooth[rows] for smooth in self.smooths)
        return type(self)(**parts, parameter=self.parameter, smooths=smooths)

    @property
    def own_width(self) -> int:
        effects = sum(len(group.effects) for group in self.groups)
        functions = sum(smooth.spline.size for smooth in self.smooths)
        return sum(term.width for term in self.terms) + effects + functions


@dataclass(frozen=True)
class Predictors(RightSide):
    """All that a prediction needs of each row: the mean's right side, the `others`, and trials.

    Attributes:
        added: what se() and trunc() say of each row, and in a `ModelFrame` cens() too.
    """

    trials: np.ndarray
    added: Known = field(default=Known(), kw_only=True)
    others: tuple[RightSide, ...] = field(default=(), kw_only=True)

    @classmethod
    def of(
        cls, formula: Formula, family: Family, scope: Scope, trials: Variable | None
    ) -> "Predictors":
        if family.has_cutpoints:
            formula = replace(formula, fixed=formula.fixed.with_intercept())
        mean = RightSide.evaluated(formula, scope)
        names = [name for name in family.parameters if name in formula.others]
        others = tuple(RightSide.evaluated(formula.others[name], scope, name) for name in names)
        added = bounds.errors_and_bounds(formula.added, family, scope)
        return cls(**vars(mean), trials=_trials(trials, scope), added=added, others=others)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        added, others = self.added.map(lambda x: _part(x, rows)), (x[rows] for x in self.others)
        return replace(super().__getitem__(rows), added=added, others=tuple(others))

    @property
    def known(self) -> Known:
        return replace(self.added, trials=self.trials)

    @property
    def sides(self) -> list[RightSide]:
        return [self, *self.others]

    @property
    def width(self) -> int:
        """About how many numbers a row has."""
        return sum(side.own_width for side in self.sides)


@dataclass(frozen=True)
class ModelFrame(Predictors):
    """Both sides of the formula in each row that is used.

    `weights` and `trials` are 1 if absent.
    """

    response: Response
    weights: np.ndarray
    origin: RowFingerprint | None = None
    """Which rows of which table these are. It is None in a block, and in an old pickle."""
    dropped: int = 0
    """How many of the table's rows have a missing value, or a weight of 0."""

    @classmethod
    def read(
        cls, formula: Formula, family: Family, table: Any, state: FormulaState, fitting: bool
    ) -> "ModelFrame":
        rows = UsableRows.some(table, formula.columns, formula.optional_columns)
        scope: Scope = Evaluator(rows, state, fitting)
        _check_roles(formula, family)
        if fitting and formula.repeats_response:
            message = f"The response `{formula.response.text}` is also a term, which is left out."
            warnings.warn(message, stacklevel=1)
        scope, weights = _with_weight(scope, _weights(formula.weights, scope))
        scope = replace(scope, weights=weights)
        right = Predictors.of(formula, family, scope, formula.trials)
        if "cens" in formula.added:
            response, known = bounds.censored(formula, family, scope, right.known)
            right = replace(right, added=replace(known, trials=1.0))
        else:
            read = responses.counts if formula.trials else responses.READERS[family.response]
            response = read(formula.response, scope)
        bounds.require_within(response, right.added, formula.added, family, scope)
        if formula.trials:
            subject = f"The response `{response.name}`"
            need = (
                f"it cannot be more than the trials, `{formula.trials.text}`. Correct one of them."
            )
            excess = first(np.greater, response.values, right.trials)
            refuse(excess, subject, response.values, scope, need)
        origin, dropped = row_fingerprint(table, scope.rows), scope.rows.dropped
        return cls(
            **vars(right), response=response, weights=weights, origin=origin, dropped=dropped
        )

    @property
    def identity(self) -> tuple[int, int, RowFingerprint | None]:
        """What `eg.compare` checks, to be sure that two fits are of the same rows."""
        return self.response.checksum, self.weights_checksum, self.origin

    @property
    def weights_checksum(self) -> int:
        """A checksum of the weights, trials and censoring, which say how much each row counts."""
        checksum = 0
        for column in (self.weights, self.trials, *self.censoring.values()):
            for block in each(np.float32, column):
                checksum = zlib.crc32(block.tobytes(), checksum)
        return checksum

    @property
    def censoring(self) -> dict[str, np.ndarray]:
        """Marks of the rows censored on the right, and on the left. Empty if no row is censored."""
        ends = {k: x for k, x in self.added.columns.items() if k in _SIDES}
        marks = {_SIDES[k]: mapped(np.isfinite, x) for k, x in ends.items()}
        return marks if any(x.any() for x in marks.values()) else {}

    @property
    def observed(self) -> ObservedResponse:
        name, y, levels = self.response.name, self.response.values, self.response.levels
        return ObservedResponse(name, y, self.known, self.offset, self.weights, len(levels or ()))


def _part(whole: Any, rows: slice | np.ndarray) -> Any:
    if isinstance(whole, np.ndarray):
        return np.asarray(whole[rows])
    return [x[rows] for x in whole] if isinstance(whole, list) else whole[rows]


def _check_roles(formula: Formula, family: Family) -> None:
    require_parameters(formula.others, family)
    if formula.response.text in [variable.text for variable in formula.predictors]:
        raise ModelError(
            f"`{formula.response.text}` is on both sides of the formula. Remove it from the right."
        )
    if formula.trials and not family.has_trials:
        raise ModelError(
            f"Trials need the family binomial or beta_binomial, but the family is {family.name}."
        )
    if family.has_trials and not formula.trials and (family.needs_trials or formula.added):
        raise ModelError(
            f"This model of the family {family.name} needs each row's number of trials. Write it "
            "as in `y | trials(n) ~ x`."
        )
    if formula.offsets and not family.takes_offset:
        raise ModelError(
            f"The family {family.name} has log odds for each level, and takes no offset."
        )


def _trials(variable: Variable | None, scope: Scope) -> np.ndarray:
    if variable is None:
        return np.broadcast_to(1.0, len(scope.rows))
    trials, subject = scope.numbers(variable.tree), f"The number of trials `{variable.text}`"
    need = "it must be a count. Correct the value."
    refuse(first(is_not_count, trials), subject, trials, scope, need)
    return trials


def _weights(variable: Variable | None, scope: Scope) -> np.ndarray:
    if variable is None:
        return np.broadcast_to(1.0, len(scope.rows))
    weights, subject = scope.numbers(variable.tree), f"The weight `{variable.text}`"
    need = "it cannot be negative. Correct the value."
    refuse(first(lambda part: part < 0, weights), subject, weights, scope, need)
    if not weights.any():
        raise DataError(f"{subject} is 0 in every row used, which leaves nothing to fit.")
    return weights


def _with_weight(scope: Scope, weights: np.ndarray) -> tuple[Scope, np.ndarray]:
    """The rows whose weight is not 0, and their weights. Only they may set levels or knots."""
    if scope.state.version == 1 or first(np.logical_not, weights) is None:
        return scope, weights
    rows = scope.rows.where(weights)
    positive = joined(each(lambda part: {"weights": part[part > 0]}, weights), len(rows))
    return replace(scope, rows=rows), positive["weights"]
