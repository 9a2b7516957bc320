"""The value of a formula's variable in each row."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ergodica.errors import DataError, ModelError
from ergodica.files.blocks import first, mapped, summed
from ergodica.formula.expressions import (
    ARITHMETIC,
    COMPARISONS,
    ELEMENTWISE,
    Variable,
    function_of,
    options_of,
)
from ergodica.formula.factors import Factor, label_of
from ergodica.formula.rows import UsableRows
from ergodica.formula.transforms import transform

_TRUTH = {"false": 0.0, "true": 1.0}


@dataclass(frozen=True)
class FormulaState:
    """What the fitted rows taught, as JSON, by the text of each column or expression."""

    numeric: dict[str, bool] = field(default_factory=dict)
    levels: dict[str, list[str]] = field(default_factory=dict)
    transforms: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Scope:
    """Rows to evaluate variables on. They fill `state` when `fitting`, and otherwise follow it."""

    rows: UsableRows
    state: FormulaState
    fitting: bool

    def value(self, node: ast.expr) -> np.ndarray | Factor:
        """A factor, or finite numbers of any type: a vector, or for a basis a matrix."""
        with np.errstate(all="ignore"):
            value = self._compute(node)
        if isinstance(value, Factor):
            return value
        if (row := first(_is_not_finite, value)) is not None:
            count = summed(lambda part: _is_not_finite(part).sum(), value)
            raise _not_finite(node, self.rows, row, count)
        return value

    def labels(self, node: ast.expr) -> Factor:
        if isinstance(node, ast.Name):
            return self.settled(node.id, self.rows.labels(node.id))
        if isinstance(value := self.value(node), Factor):
            return value
        text, numbers = ast.unparse(node), self._as_numbers(node, value)
        numbers = numbers.view(np.uint8) if numbers.dtype == bool else numbers
        return self.settled(text, Factor.of(pd.Series(numbers, name=text, copy=False)))

    def numbers(self, node: ast.expr) -> np.ndarray:
        """One number a row, in float64. True and false count as 1 and 0."""
        return in_float64(self._as_numbers(node, self.value(node)))

    def _as_numbers(self, node: ast.expr, value: np.ndarray | Factor) -> np.ndarray:
        if not isinstance(value, Factor):
            if value.ndim > 1:
                raise ModelError(f"`{ast.unparse(node)}` gives several columns. Use it as a term.")
            return value
        numbers = np.array([_TRUTH.get(level.lower(), np.nan) for level in value.levels])
        if (row := value.first_of(np.isnan(numbers))) is not None:
            raise DataError(
                f"`{ast.unparse(node)}` is used as a number, but holds {value.label(row)!r} "
                f"{self.rows.place(row)}. Use it as a term of its own, or compare it with a quoted "
                "label."
            )
        return value.by_row(numbers)

    def _apply(self, function: Callable[..., np.ndarray], *operands: ast.expr) -> np.ndarray:
        columns = [self._as_numbers(node, self.value(node)) for node in operands]
        return mapped(lambda *parts: function(*(x.astype(np.float64) for x in parts)), *columns)

    def settled(self, text: str, factor: Factor) -> Factor:
        """`factor` with the levels that `text` had in the fit, followed by any new ones."""
        if self.fitting:
            self.state.levels[text] = factor.levels
            return factor
        return factor.aligned(self.state.levels[text])

    def _compute(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self._column(name)
            case ast.Constant(str(label)):
                return Factor([label], np.broadcast_to(np.int32(0), len(self.rows)))
            case ast.Constant(int(number) | float(number)):
                return np.broadcast_to(np.float64(number), len(self.rows))
            case ast.UnaryOp(operator, operand):
                return self._apply(ARITHMETIC[type(operator)], operand)
            case ast.BinOp(left, operator, right):
                return self._apply(ARITHMETIC[type(operator)], left, right)
            case ast.BoolOp(operator, operands):
                return self._apply(lambda *x: reduce(ARITHMETIC[type(operator)], x), *operands)
            case ast.Compare(opening, operators, others):
                pairs = zip(operators, pairwise([opening, *others]), strict=True)
                tests = [self._compare(sign, *pair) for sign, pair in pairs]
                return reduce(partial(mapped, np.logical_and), tests)
        assert isinstance(node, ast.Call)
        return self._call(node)

    def _column(self, name: str) -> np.ndarray | Factor:
        if not self.fitting:
            numeric = self.state.numeric[name]
            return self.rows.numbers(name) if numeric else self.labels(ast.Name(name))
        value = self.rows.values(name)
        self.state.numeric[name] = not isinstance(value, Factor)
        return self.settled(name, value) if isinstance(value, Factor) else value

    def _call(self, call: ast.Call) -> Any:
        name, operand, text = function_of(call), call.args[0], ast.unparse(call)
        options, keywords = options_of(call)
        if name == "I":
            return self.value(operand)
        if name == "C":
            factor = self.labels(operand)
            return self._ordered(text, factor, keywords["levels"]) if keywords else factor
        if name in ELEMENTWISE:
            return self._apply(ELEMENTWISE[name], operand)
        learnt = None if self.fitting else self.state.transforms[text]
        value, learnt = transform(text, self.numbers(operand), options, keywords, learnt)
        self.state.transforms.setdefault(text, learnt)
        return value

    def _ordered(self, text: str, factor: Factor, levels: list[Any]) -> Factor:
        ordered = factor.in_order([label_of(level) for level in levels])
        if self.fitting and (row := ordered.first_new()) is not None:
            raise DataError(
                f"`{text}` does not list {ordered.label(row)!r}, which is {self.rows.place(row)}. "
                "Add it to the levels."
            )
        return self.settled(text, ordered)

    def _compare(self, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> np.ndarray:
        """As numbers, unless a side is quoted or both are factors: then as text, or by rank."""
        compare, sides = COMPARISONS[type(sign)], (left, right)
        quoted = any(isinstance(s, ast.Constant) and isinstance(s.value, str) for s in sides)
        if not (quoted or all(isinstance(self.value(side), Factor) for side in sides)):
            return self._apply(compare, left, right)
        one, other = map(self.labels, sides)
        if compare not in (np.equal, np.not_equal):
            if order := self._order(left) or self._order(right):
                return mapped(compare, *(_ranks(side, order) for side in (one, other)))
        elif quoted and not {*one.levels} & {*other.levels}:
            raise DataError(
                f"`{ast.unparse(left)}` never equals {ast.unparse(right)} in the rows used. Check "
                f"the spelling: it holds {', '.join(map(repr, one.levels[:10]))}."
            )
        by_text = sorted({*one.levels, *other.levels})
        return mapped(compare, *(_ranks(side, by_text) for side in (one, other)))

    def _order(self, node: ast.expr) -> list[str] | None:
        """The order that a column's labels had in the fit, if they had one."""
        key = f"{ast.unparse(node)} <"
        if self.fitting and isinstance(node, ast.Name) and (order := self.rows.order(node.id)):
            self.state.levels[key] = order
        return self.state.levels.get(key)


def in_float64(numbers: np.ndarray) -> np.ndarray:
    return numbers if numbers.dtype == np.float64 else mapped(lambda x: x.astype(float), numbers)


def _is_not_finite(values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)
    return ~(finite if finite.ndim == 1 else finite.all(axis=1))


def _ranks(factor: Factor, order: list[str]) -> np.ndarray:
    ranked = factor.aligned(order)
    if ranked.new:
        raise DataError(
            f"{ranked.levels[-1]!r} has no place in the order {' < '.join(order)}. Check its "
            "spelling."
        )
    return ranked.codes


def _not_finite(node: ast.expr, rows: UsableRows, row: int, count: int) -> DataError:
    columns = dict.fromkeys(Variable(node).columns)
    cells = " and ".join(f"`{name}` is {rows.cell(name, row)}" for name in columns)
    where = f", where {cells}" if cells else ""
    others = f", nor in {count - 1:,} more" if count > 1 else ""
    return DataError(
        f"`{ast.unparse(node)}` is not finite {rows.place(row)}{where}{others}. "
        "Change the term, or remove such rows."
    )
