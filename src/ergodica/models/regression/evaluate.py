"""The value of a formula's variable in each row."""

import ast
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from ergodica.errors import DataError, ModelError
from ergodica.models.regression.expressions import (
    ARITHMETIC,
    COMPARISONS,
    ELEMENTWISE,
    STATEFUL,
    Variable,
    function_of,
)
from ergodica.models.regression.rows import Factor, Rows

_TRUTH = {"false": 0.0, "true": 1.0}


def evaluate(variable: Variable, rows: Rows) -> np.ndarray | Factor:
    """A factor, or finite float64 numbers: a vector, or a matrix for a basis such as `poly`."""
    with np.errstate(all="ignore"):
        return _value(variable.tree, rows)


def _value(node: ast.expr, rows: Rows) -> np.ndarray | Factor:
    value = _compute(node, rows)
    if isinstance(value, Factor):
        return value
    value = np.asarray(value, np.float64)
    finite = np.isfinite(value).reshape(len(rows), -1).all(axis=1)
    if not finite.all():
        raise _not_finite(node, rows, np.flatnonzero(~finite))
    return value


def _compute(node: ast.expr, rows: Rows) -> Any:
    match node:
        case ast.Name(name):
            return rows.values(name)
        case ast.Constant(str(label)):
            return Factor([label], np.zeros(len(rows), int))
        case ast.Constant(number):
            return np.full(len(rows), number, np.float64)
        case ast.UnaryOp(operator, operand):
            return ARITHMETIC[type(operator)](_numbers(operand, rows))
        case ast.BinOp(left, operator, right):
            return ARITHMETIC[type(operator)](_numbers(left, rows), _numbers(right, rows))
        case ast.BoolOp(operator, operands):
            return reduce(ARITHMETIC[type(operator)], [_numbers(one, rows) for one in operands])
        case ast.Compare(first, operators, others):
            pairs = zip(operators, pairwise([first, *others]), strict=True)
            return reduce(np.logical_and, [_compare(sign, *pair, rows) for sign, pair in pairs])
    assert isinstance(node, ast.Call)
    return _call(node, rows)


def _call(call: ast.Call, rows: Rows) -> Any:
    name, operand = function_of(call), call.args[0]
    if name == "I":
        return _value(operand, rows)
    if name == "C":
        return _labels(operand, rows)
    if name in ELEMENTWISE:
        return ELEMENTWISE[name](_numbers(operand, rows))
    return _transform(call, _numbers(operand, rows))


def _transform(call: ast.Call, numbers: np.ndarray) -> np.ndarray:
    options = [ast.literal_eval(option) for option in call.args[1:]]
    keywords = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    try:
        result = STATEFUL[ast.unparse(call.func)](numbers, *options, **keywords, _state={})
    except (TypeError, ValueError, IndexError, MemoryError) as error:
        raise ModelError(f"Change the options of `{ast.unparse(call)}`: {error}") from error
    return np.column_stack(list(result.values())) if isinstance(result, dict) else result


def _compare(sign: ast.cmpop, left: ast.expr, right: ast.expr, rows: Rows) -> np.ndarray:
    """Against a quoted label, as text. Otherwise as numbers, unless both sides are factors."""
    compare, sides = COMPARISONS[type(sign)], (left, right)
    quoted = any(isinstance(side, ast.Constant) and isinstance(side.value, str) for side in sides)
    if not (quoted or all(isinstance(_value(side, rows), Factor) for side in sides)):
        return compare(_numbers(left, rows), _numbers(right, rows))
    one, other = (_labels(side, rows) for side in sides)
    if quoted and compare in (np.equal, np.not_equal) and not {*one.levels} & {*other.levels}:
        raise DataError(
            f"`{ast.unparse(left)}` never equals {ast.unparse(right)} in the rows used. Check the "
            f"spelling: it holds {', '.join(map(repr, one.levels[:10]))}."
        )
    return compare(*(np.array(side.levels, object)[side.codes] for side in (one, other)))


def _labels(node: ast.expr, rows: Rows) -> Factor:
    if isinstance(node, ast.Name):
        return rows.labels(node.id)
    value = _value(node, rows)
    return value if isinstance(value, Factor) else Factor.of(pd.Series(_numbers(node, rows)))


def _numbers(node: ast.expr, rows: Rows) -> np.ndarray:
    """One number a row. True and false count as 1 and 0."""
    value = _value(node, rows)
    if not isinstance(value, Factor):
        if value.ndim > 1:
            raise ModelError(f"`{ast.unparse(node)}` gives several columns. Use it as a term.")
        return value
    if all(level.lower() in _TRUTH for level in value.levels):
        return np.array([_TRUTH[level.lower()] for level in value.levels])[value.codes]
    raise DataError(
        f"`{ast.unparse(node)}` is used as a number, but holds {value.levels[value.codes[0]]!r} "
        f"{rows.place(0)}. Use it as a term of its own, or compare it with a quoted label."
    )


def _not_finite(node: ast.expr, rows: Rows, positions: np.ndarray) -> DataError:
    first = positions[0]
    columns = dict.fromkeys(Variable(node).columns)
    cells = " and ".join(f"`{name}` is {rows.frame[name].iloc[first]}" for name in columns)
    where = f", where {cells}" if cells else ""
    others = f", nor in {len(positions) - 1:,} more" if len(positions) > 1 else ""
    return DataError(
        f"`{ast.unparse(node)}` is not finite {rows.place(first)}{where}{others}. "
        "Change the term, or remove such rows."
    )
