"""Comparisons. Labels go by rank if they have an order, and else as times, numbers or text."""

import ast
import re
import warnings
from collections.abc import Sequence
from decimal import Decimal
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ergodica.errors import DataError
from ergodica.files.blocks import mapped
from ergodica.files.dates import is_date
from ergodica.formula.declared import listed
from ergodica.formula.expressions import COMPARISONS, Variable, literal
from ergodica.formula.factors import Factor, label_of
from ergodica.formula.matching import positions_among, value_of
from ergodica.formula.scope import Scope
from ergodica.formula.times import check_zones, on_the_clock_of, time_of, times_of

Ranks = tuple[np.ndarray, np.ndarray]
"""For each side, a whole number a row that compares as its label does."""

_MIRRORED = {ast.Lt: ast.Gt(), ast.LtE: ast.GtE(), ast.Gt: ast.Lt(), ast.GtE: ast.LtE()}


def compared(scope: Scope, sign: Any, left: ast.expr, right: ast.expr) -> np.ndarray:
    """Whether the comparison holds in each row.

    It is of numbers, unless one side is a quoted label or both are factors.
    """
    if _constant(left) is not None and _constant(right) is None:
        return compared(scope, _MIRRORED.get(type(sign), sign), right, left)
    compare, constant = COMPARISONS[type(sign)], _constant(right)
    if isinstance(constant, str) or all(isinstance(scope.value(x), Factor) for x in (left, right)):
        return mapped(compare, *_ranks(scope, sign, left, right))
    if constant is None or scope.state.version == 1:
        return scope.apply(compare, left, right)
    # In the column's own type, so that float32's 0.1 is 0.1, and a long ID keeps its digits.
    return mapped(lambda x: compare(x, constant), scope.as_numbers(left, scope.value(left)))


def is_among(scope: Scope, node: ast.expr, values: list[Any]) -> np.ndarray:
    """Whether each row's value is one of these, as with R's `%in%`."""
    value = scope.value(node)
    if values and not any(isinstance(x, Factor | str) for x in (value, *values)):
        numbers = scope.as_numbers(node, value)
        return mapped(lambda x: reduce(np.logical_or, (x == one for one in values)), numbers)
    factor, labels = scope.labels(node), [label_of(one) for one in values]
    positions = positions_among(factor.levels, labels)
    absent = [label for label, position in zip(labels, positions, strict=True) if position < 0]
    if absent and scope.fitting:
        if absent == labels:
            raise DataError(_never_equal(node, factor, absent))
        warnings.warn(_never_equal(node, factor, absent), stacklevel=1)
    return factor.by_row(np.isin(np.arange(len(factor.levels)), positions))


def _constant(node: ast.expr) -> Any:
    """The node's value if it is a literal number or label, and otherwise None."""
    try:
        return None if Variable(node).columns else literal(node)
    except ValueError:
        return None


def _ranks(scope: Scope, sign: ast.cmpop, left: ast.expr, right: ast.expr) -> Ranks:
    one, other = scope.labels(left), scope.labels(right)
    is_equality = isinstance(sign, ast.Eq | ast.NotEq)
    if not is_equality and (order := _order(scope, left, one) or _order(scope, right, other)):
        return _ranks_in(order, one, other)
    if scope.state.version == 1:
        return _ranks_by_text(one, other)
    if not is_equality:
        return _ranks_by_value(ast.unparse(ast.Compare(left, [sign], [right])), one, other)
    matched = other.aligned(one.levels)
    if matched.new and scope.fitting and _constant(right) is not None:
        raise DataError(_never_equal(left, one, other.levels))
    return one.codes, matched.codes


def _order(scope: Scope, node: ast.expr, factor: Factor) -> list[str] | None:
    """The order that the labels had in the fit, if they had one."""
    key = f"{ast.unparse(node)} <"
    if scope.fitting and factor.ordered:
        scope.state.levels[key] = list(factor.declared)
    return scope.state.levels.get(key)


def _never_equal(node: ast.expr, factor: Factor, labels: list[str]) -> str:
    return (
        f"`{ast.unparse(node)}` never equals {listed(labels)} in the rows used. Check the "
        f"spelling: it holds {listed(factor.levels)}."
    )


def _ranks_in(order: list[str], one: Factor, other: Factor) -> Ranks:
    sides = one.aligned(order), other.aligned(order)
    for side in sides:
        if side.new:
            raise DataError(
                f"{side.levels[-1]!r} has no place in the order {' < '.join(order)}. Check its "
                "spelling."
            )
    return sides[0].codes, sides[1].codes


def _ranks_by_text(one: Factor, other: Factor) -> Ranks:
    return _ranks_in(sorted({*one.levels, *other.levels}), one, other)


def _ranks_by_value(text: str, one: Factor, other: Factor) -> Ranks:
    """Ranks as times, numbers or text, whichever the fitted levels are. `text` is for messages."""
    fitted = [side.levels[: side.known] for side in (other, one)]
    values: list[Any]
    if any(times_of(levels) for levels in fitted):
        values = _times(text, one, other)
    elif not any(isinstance(_size(level), str) for levels in fitted for level in levels):
        values = [_size(level) for level in (*one.levels, *other.levels)]
        if words := [value for value in values if isinstance(value, str)]:
            raise DataError(f"`{text}` compares numbers, but meets {words[0]!r}. Correct it.")
    else:
        if all(is_date(level) for levels in fitted for level in levels):
            warnings.warn(
                f"`{text}` compares dates such as {one.levels[0]!r} as text, which is not by time. "
                "Convert them to times, or write the year first, as in 2024-01-31.",
                stacklevel=1,
            )
        return _ranks_by_text(one, other)
    rank = {value: i for i, value in enumerate(sorted(set(values)))}
    ranks, count = [rank[value] for value in values], len(one.levels)
    return one.by_row(ranks[:count]), other.by_row(ranks[count:])


def _size(label: str) -> Decimal | str:
    """A number, the seconds of a time of day such as 9:30, or else the text."""
    if clock := re.fullmatch(r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?", label):
        hours, minutes, seconds = map(Decimal, clock.groups("0"))
        return 3600 * hours + 60 * minutes + seconds
    return value_of(label)


def _times(text: str, one: Factor, other: Factor) -> list[pd.Timestamp]:
    """Both sides' levels as times. A lone time with no zone takes that of the column."""
    left, right = ([_time(text, level) for level in side.levels] for side in (one, other))
    fitted, count = left[: one.known], len(left)
    left = on_the_clock_of(fitted, left)
    times = [*left, *right]
    if len(right) > 1 or not _is_local(fitted):  # A file's times are in UTC, whatever they were.
        check_zones(times)
    return on_the_clock_of([*fitted, *times[count:]], times)


def _is_local(times: Sequence[pd.Timestamp]) -> bool:
    return any(time.utcoffset() for time in times)


def _time(text: str, label: str) -> pd.Timestamp:
    """The label as a time.

    A year or a month alone is just before its first day, as in text order.
    """
    if re.fullmatch(r"[12]\d{3}(-0[1-9]|-1[0-2])?", label):
        return pd.Timestamp(label) - pd.Timedelta(microseconds=1)
    if (time := time_of(label)) is None:
        raise DataError(
            f"`{text}` compares times, but meets {label!r}. Write every time with the year first, "
            "as in 2024-01-31 or 2024-01-31 13:30."
        )
    return time
