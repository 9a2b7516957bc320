"""A formula's variables with one column moved a little, for slopes by finite differences.

Labels and step functions keep the values that they had. Their slope is 0, and a row that lies on a
step, as whole numbers often do, would otherwise give the jump divided by the nudge.
"""

import ast
from dataclasses import dataclass
from typing import Any

import numpy as np

from ergodica.formula.evaluate import Evaluator
from ergodica.formula.expressions import function_of, operands_of
from ergodica.formula.factors import Factor

_STEPS = ("C", "ceil", "cut", "floor", "relevel", "round", "sign", "trunc")


@dataclass(frozen=True, kw_only=True)
class NudgedEvaluator(Evaluator):
    """An evaluator in which `column` has these `values`, except inside a step function."""

    column: str
    values: np.ndarray

    def labels(self, node: ast.expr) -> Factor:
        return self._unmoved.labels(node)

    def _compute(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(self.column) if self.state.numeric.get(self.column):
                return self.values
            case ast.Call(ast.Name("as_numeric"), [ast.Name(self.column)]):
                return self.values
            case ast.BinOp(left, ast.Mod(), right):  # a sawtooth: left − right × a step function
                steps = self._unmoved.apply(np.floor_divide, left, right)
                return self.numbers(left) - steps * self.numbers(right)
        return self._unmoved._compute(node) if _is_step(node) else super()._compute(node)

    @property
    def _unmoved(self) -> Evaluator:
        return Evaluator(self.rows, self.state, self.fitting, self.branch)


def has_slope(node: ast.AST, column: str) -> bool:
    """Whether the column stands in the expression outside any step function."""
    if isinstance(node, ast.Name):
        return node.id == column
    parts = operands_of(node) if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return not _is_step(node) and any(has_slope(part, column) for part in parts)


def _is_step(node: ast.AST) -> bool:
    is_logical = isinstance(node, ast.Compare | ast.BoolOp)
    is_operator = isinstance(getattr(node, "op", None), ast.FloorDiv | ast.Not)
    return is_logical or is_operator or function_of(node) in _STEPS
