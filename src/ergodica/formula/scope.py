"""Rows on which a formula's variables are evaluated, as numbers or as labels."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ergodica.errors import DataError, ModelError
from ergodica.files.blocks import first, mapped, summed
from ergodica.formula.expressions import (
    Variable,
)
from ergodica.formula.factors import Factor
from ergodica.formula.matching import value_of
from ergodica.formula.rows import UsableRows
from ergodica.formula.state import FormulaState
from ergodica.formula.times import in_utc, time_of


@dataclass(frozen=True)
class Scope(ABC):
    """Rows on which to evaluate variables. If `fitting`, that fills `state`, and else follows it.

    Attributes:
        branch: inside `ifelse`, the rows whose values will be used.
        weights: how much each row counts, if that is known.
    """

    rows: UsableRows
    state: FormulaState
    fitting: bool
    branch: np.ndarray | None = None
    weights: np.ndarray | None = None

    def value(self, node: ast.expr) -> np.ndarray | Factor:
        """A factor, or finite numbers of any type: a vector, or for a basis a matrix."""
        with np.errstate(all="ignore"):
            value = self._compute(node)
        if isinstance(value, Factor):
            return value
        columns = [value] if self.branch is None else [value, self.branch]
        if (row := first(_is_not_finite, *columns)) is not None:
            count = summed(lambda *parts: _is_not_finite(*parts).sum(), *columns)
            raise _not_finite(node, self.rows, row, count)
        return value

    def labels(self, node: ast.expr) -> Factor:
        """The node's value as a factor, even if it is numeric."""
        if isinstance(node, ast.Name):
            return self.settled(node.id, self.rows.labels(node.id))
        if isinstance(value := self.value(node), Factor):
            return value
        text, numbers = ast.unparse(node), self.as_numbers(node, value)
        numbers = numbers.view(np.uint8) if numbers.dtype == bool else numbers
        return self.settled(text, Factor.of(pd.Series(numbers, name=text, copy=False)))

    def numbers(self, node: ast.expr) -> np.ndarray:
        """One number a row, in float64. True and false count as 1 and 0."""
        return in_float64(self.as_numbers(node, self.value(node)))

    def as_numbers(self, node: ast.expr, value: np.ndarray | Factor) -> np.ndarray:
        """The `value` of `node` as one number a row, of any type."""
        if not isinstance(value, Factor):
            if value.ndim > 1:
                raise ModelError(f"`{ast.unparse(node)}` gives several columns. Use it as a term.")
            return value
        numbers = np.array([_number(level) for level in value.levels])
        if (row := value.first_of(np.isnan(numbers))) is not None:
            text, label = ast.unparse(node), value.label(row)
            days = f" For a count of days, write as.numeric({text})." if time_of(label) else ""
            raise DataError(
                f"`{text}` is used as a number, but holds {label!r} {self.rows.place(row)}. Use it "
                f"as a term of its own, or compare it with a quoted label.{days}"
            )
        return value.by_row(numbers)

    def apply(self, function: Callable[..., np.ndarray], *operands: ast.expr) -> np.ndarray:
        """The function of the operands' values in float64, a block at a time."""
        columns = [self.as_numbers(node, self.value(node)) for node in operands]
        return mapped(lambda *parts: function(*(x.astype(np.float64) for x in parts)), *columns)

    def settled(self, text: str, factor: Factor) -> Factor:
        """`factor` with the levels that `text` had in the fit, followed by any new ones.

        When fitting, its levels are recorded as those.
        """
        if self.fitting:
            self.state.levels[text] = factor.levels
            return factor
        known = self.state.levels[text]
        if self.state.version == 1 and (time := time_of(known[0])) and not time.tz:
            # The first rules read the zoned times of Polars in UTC, and left out the zone.
            factor = replace(factor, levels=[*map(in_utc, factor.levels)])
        return factor.aligned(known)

    @abstractmethod
    def _compute(self, node: ast.expr) -> Any:
        """The node's value, not yet checked to be finite."""


def in_float64(numbers: np.ndarray) -> np.ndarray:
    return numbers if numbers.dtype == np.float64 else mapped(lambda x: x.astype(float), numbers)


def _number(label: str) -> float:
    return np.nan if isinstance(value := value_of(label), str) else float(value)


def _is_not_finite(values: np.ndarray, matters: np.ndarray | bool = True) -> np.ndarray:
    finite = np.isfinite(values)
    return ~(finite if finite.ndim == 1 else finite.all(axis=1)) & matters


def _not_finite(node: ast.expr, rows: UsableRows, row: int, count: int) -> DataError:
    columns = dict.fromkeys(Variable(node).columns)
    cells = " and ".join(f"`{name}` is {rows.cell(name, row)}" for name in columns)
    where = f", where {cells}" if cells else ""
    others = f", nor in {count - 1:,} more" if count > 1 else ""
    return DataError(
        f"`{ast.unparse(node)}` is not finite {rows.place(row)}{where}{others}. "
        "Change the term, or remove such rows."
    )
