"""What a fit keeps of its model, so that it can read further tables. It is saved as JSON."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ergodica.errors import DataError
from ergodica.families.catalogue import find_family
from ergodica.families.family import Family
from ergodica.files.blocks import summed
from ergodica.formula.evaluate import FormulaState, Scope
from ergodica.formula.model_frame import ModelFrame, Predictors
from ergodica.formula.parsing import Formula
from ergodica.formula.responses import fitted_levels
from ergodica.formula.rows import UsableRows
from ergodica.regression import names


@dataclass(frozen=True)
class Specification:
    """Only text and numbers. The formula is parsed again whenever a fit is opened.

    Attributes:
        rest: the fitted table's columns, if the formula has a `.` to stand for them.
        fingerprint: of the fitted responses, whatever the order of their rows.
    """

    text: str
    family_name: str
    rest: list[str]
    weights: str | None
    df: float | None
    memory: FormulaState
    fingerprint: list[float]

    @classmethod
    def of(
        cls,
        formula: Formula,
        family: Family,
        columns: list[str],
        weights: str | None,
        df: float | None,
        memory: FormulaState,
        cases: ModelFrame,
    ) -> "Specification":
        rest, df = columns * formula.takes_rest, df and float(df)
        return cls(formula.text, family.name, rest, weights, df, memory, _fingerprint(cases))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Specification":
        return replace(cls(**stored), memory=FormulaState(**stored["memory"]))

    def to_json(self) -> dict[str, Any]:
        stored = {field.name: getattr(self, field.name) for field in fields(self)}
        return stored | {"memory": dict(vars(self.memory))}

    @cached_property
    def formula(self) -> Formula:
        return Formula.parse(self.text, self.rest, self.weights)

    @cached_property
    def family(self) -> Family:
        return find_family(self.family_name, self.df)

    @property
    def levels(self) -> list[str]:
        """The response's, if it has any."""
        return fitted_levels(self.memory) or []

    @property
    def suffixes(self) -> list[str]:
        """What each linear predictor adds to the names of its parameters."""
        return self.family.suffixes(self.levels)

    @property
    def cutpoints(self) -> list[str]:
        return names.cutpoints(self.levels) if self.family.has_cutpoints else []

    @property
    def facts(self) -> dict[str, str]:
        """How the response's levels were taken, such as which is the event."""
        return self.family.facts(self.formula.response.name, self.levels)

    def predictors(self, rows: UsableRows) -> Predictors:
        scope = Scope(rows, self.memory, fitting=False)
        return Predictors.of(self.formula, self.family, scope, self.formula.planned_trials)

    def cases(self, table: Any) -> ModelFrame:
        scope = Scope(UsableRows.some(table, self.formula.columns), self.memory, fitting=False)
        return ModelFrame.read(self.formula, self.family, scope)

    def require_fitted(self, cases: ModelFrame) -> None:
        found = _fingerprint(cases)
        if found[0] != self.fingerprint[0] or not np.allclose(found, self.fingerprint, 1e-6, 1e-9):
            raise DataError(
                f"Leaving one out needs the {self.fingerprint[0]:,} rows that were fitted, but "
                f"this table has {found[0]:,}, with other responses. Give the fitted table."
            )


def _fingerprint(cases: ModelFrame) -> list[float]:
    values = cases.response.values
    count, mean = len(values), values.mean()
    size, square = summed(lambda y: np.array([abs(y).sum(), ((y - mean) ** 2).sum()]), values)
    return [count, float(size / count), float(np.sqrt(square / count))]
