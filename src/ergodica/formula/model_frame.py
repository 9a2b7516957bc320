"""A table as a formula reads it."""

import warnings
import zlib
from dataclasses import MISSING, dataclass, fields, replace
from typing import Any, Self

import numpy as np

from ergodica.diagnostics.same_rows import RowFingerprint
from ergodica.errors import DataError, ModelError
from ergodica.families.family import Family
from ergodica.families.scales import Observed
from ergodica.files.blocks import each, first, joined, mapped
from ergodica.formula import responses
from ergodica.formula.evaluate import Scope
from ergodica.formula.expressions import Variable
from ergodica.formula.fingerprint import row_fingerprint
from ergodica.formula.parsing import Formula
from ergodica.formula.responses import Response, is_not_count, refuse
from ergodica.formula.rows import UsableRows
from ergodica.formula.state import FormulaState
from ergodica.formula.terms import Group, Term, group_of, terms_of


@dataclass(frozen=True)
class Predictors:
    """The right side in each row. Without offsets, or trials, those are 0, or 1.

    The arrays may be on disk: work on a block, `predictors[rows]`, at a time.
    """

    terms: list[Term]
    groups: list[Group]
    offset: np.ndarray
    trials: np.ndarray

    @classmethod
    def of(
        cls, formula: Formula, family: Family, scope: Scope, trials: Variable | None
    ) -> "Predictors":
        fixed = formula.fixed.with_intercept() if family.has_cutpoints else formula.fixed
        offset = np.broadcast_to(0.0, len(scope.rows))
        for variable in formula.offsets:
            offset = mapped(np.add, offset, scope.numbers(variable.tree))
        groups = [group_of(varying, scope) for varying in formula.groups]
        return cls(terms_of(fixed, scope), groups, offset, _trials(trials, scope))

    def __len__(self) -> int:
        return len(self.offset)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        def part(whole: Any) -> Any:
            if isinstance(whole, np.ndarray):
                return np.asarray(whole[rows])
            return [x[rows] for x in whole] if isinstance(whole, list) else whole[rows]

        by_row = (own.name for own in fields(self) if own.default is MISSING)
        return type(self)(**{name: part(getattr(self, name)) for name in by_row})

    @property
    def width(self) -> int:
        """About how many numbers a row has."""
        return sum(term.width for term in self.terms) + sum(len(g.effects) for g in self.groups)


@dataclass(frozen=True)
class ModelFrame(Predictors):
    """Both sides in each row, but for those of weight 0. Without weights, those are 1."""

    response: Response
    weights: np.ndarray
    origin: RowFingerprint | None = None
    """Which rows of which table these are. A block has none, nor has an old pickle."""
    dropped: int = 0
    """How many of the table's rows have a missing value, or a weight of 0."""

    @classmethod
    def read(
        cls, formula: Formula, family: Family, table: Any, state: FormulaState, fitting: bool
    ) -> "ModelFrame":
        scope = Scope(UsableRows.some(table, formula.columns), state, fitting)
        _check_roles(formula, family)
        if fitting and formula.repeats_response:
            message = f"The response `{formula.response.text}` is also a term, which is left out."
            warnings.warn(message, stacklevel=1)
        scope, weights = _with_weight(scope, _weights(formula.weights, scope))
        read = responses.counts if formula.trials else responses.READERS[family.response]
        response = read(formula.response, scope)
        right = Predictors.of(formula, family, scope, formula.trials)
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
    def weights_checksum(self) -> int:
        """Of the trials too, which likewise say how much each row counts."""
        checksum = 0
        for column in (self.weights, self.trials):
            for block in each(np.float32, column):
                checksum = zlib.crc32(block.tobytes(), checksum)
        return checksum

    @property
    def observed(self) -> Observed:
        name, y, levels = self.response.name, self.response.values, self.response.levels
        return Observed(name, y, self.trials, self.offset, self.weights, len(levels or ()))


def _check_roles(formula: Formula, family: Family) -> None:
    if formula.response.text in [variable.text for variable in formula.predictors]:
        raise ModelError(
            f"`{formula.response.text}` is on both sides of the formula. Remove it from the right."
        )
    if formula.trials and not family.has_trials:
        raise ModelError(f"Trials need the family binomial, but the family is {family.name}.")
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
