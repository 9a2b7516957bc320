"""The interpreter of a formula's expressions: arithmetic, comparisons and calls."""

import ast
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from ergodica.files.blocks import mapped
from ergodica.formula.comparisons import compared, is_among
from ergodica.formula.expressions import (
    ARITHMETIC,
    function_of,
    listed_by,
    operands_of,
    options_of,
)
from ergodica.formula.factor_calls import factor_of
from ergodica.formula.factors import Factor
from ergodica.formula.functions import ELEMENTWISE
from ergodica.formula.scope import Scope, in_float64
from ergodica.formula.times import time_of
from ergodica.formula.transforms import transform


class Evaluator(Scope):
    """A scope that computes each expression from the columns as they are."""

    def _compute(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self._column(name)
            case ast.Constant(str(label)):
                return Factor([label], np.broadcast_to(np.int32(0), len(self.rows)))
            case ast.Constant(int(number) | float(number)):
                return np.broadcast_to(np.float64(number), len(self.rows))
            case ast.UnaryOp(operator, operand):
                return self.apply(ARITHMETIC[type(operator)], operand)
            case ast.BinOp(left, operator, right):
                return self.apply(ARITHMETIC[type(operator)], left, right)
            case ast.BoolOp(operator, operands):
                return self.apply(lambda *x: reduce(ARITHMETIC[type(operator)], x), *operands)
            case ast.Compare(left, [ast.In()], [values]):
                return is_among(self, left, listed_by(values))
            case ast.Compare(opening, operators, others):
                pairs = zip(operators, pairwise([opening, *others]), strict=True)
                tests = [compared(self, sign, *pair) for sign, pair in pairs]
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
        name, operands, text = function_of(call), operands_of(call), ast.unparse(call)
        match name:
            case "I":
                return self.value(*operands)
            case "as_numeric":
                return self._as_numeric(*operands)
            case "ifelse":
                return self._ifelse(text, *operands)
            case "C" if len(call.args) == 1 and not call.keywords:
                return self.labels(*operands)
            case "C" | "relevel" | "cut":
                return self.settled(text, factor_of(self, call))
            case str() if name in ELEMENTWISE:
                return self.apply(ELEMENTWISE[name], *operands)
        learnt = None if self.fitting else self.state.transforms[text]
        numbers, version = self.numbers(*operands), self.state.version
        value, learnt = transform(text, numbers, *options_of(call), learnt, version)
        self.state.transforms[text] = learnt
        return value

    def _as_numeric(self, node: ast.expr) -> np.ndarray:
        """The node's value as numbers, where times count as days since 1970."""
        value = self.value(node)
        if isinstance(value, Factor) and all(times := [*map(time_of, value.levels)]):
            return value.by_row([time.timestamp() / 86_400 for time in times if time])
        return in_float64(self.as_numbers(node, value))

    def _ifelse(self, text: str, test: ast.expr, yes: ast.expr, no: ast.expr) -> Any:
        holds = self.apply(lambda x: x != 0, test)
        outer = np.broadcast_to(True, len(holds)) if self.branch is None else self.branch
        chosen = replace(self, branch=mapped(np.logical_and, outer, holds))
        other = replace(self, branch=mapped(np.greater, outer, holds))
        values = chosen.value(yes), other.value(no)
        if any(isinstance(x, Factor) and not _is_logical(x) for x in values):
            return self.settled(text, Factor.choice(holds, chosen.labels(yes), other.labels(no)))
        numbers = map(self.as_numbers, (yes, no), values)
        return mapped(np.where, holds, *map(in_float64, numbers))


def _is_logical(factor: Factor) -> bool:
    return {level.lower() for level in factor.levels} <= {"false", "true"}
