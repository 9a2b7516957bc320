"""Reading a response, and checking it against its family."""

import ast
import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ergodica.errors import DataError, ModelError
from ergodica.files.blocks import each, first, mapped, summed
from ergodica.files.coded import Coder
from ergodica.files.notation import meaning_of, numbers_of
from ergodica.formula.declared import check_declared, listed
from ergodica.formula.expressions import Variable, as_typed, function_of, options_of
from ergodica.formula.factors import Factor
from ergodica.formula.matching import positions_among
from ergodica.formula.scope import Scope, in_float64
from ergodica.formula.state import FormulaState
from ergodica.formula.times import times_of

MAX_LEVELS = 100

_EVENTS = ("1", "true", "yes", "t", "y")
_NON_EVENTS = ("0", "false", "no", "f", "n")
_LEVELS = "~"  # where the formula's state keeps the response's levels
_BELOW = "~ below"


@dataclass(frozen=True)
class Response:
    """One value a row, in float64. If it has `levels`, the values are positions among them."""

    name: str
    values: np.ndarray
    levels: list[str] | None = None

    def __getitem__(self, rows: slice | np.ndarray) -> "Response":
        return replace(self, values=np.asarray(self.values[rows]))

    @property
    def checksum(self) -> int:
        """A checksum of the responses in their order, however a family codes them."""
        decode, checksum = self._decoder(), 0
        is_binary = len(self.levels or ()) == 2 or (
            first(lambda part: ~np.isin(decode(part), (0, 1)), self.values) is None
        )
        for values in each(decode, self.values):
            values = values == decode(self.values[:1]) if is_binary else values
            checksum = zlib.crc32(values.astype(np.float32).tobytes(), checksum)
        return checksum

    def _decoder(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function from values to numbers.

        Levels that are not numbers count in order of occurrence.
        """
        if not self.levels:
            return np.asarray
        numbers = numbers_of(self.levels)
        return Coder(self.name) if numbers is None else lambda part: numbers[part.astype(int)]


def fitted_levels(state: FormulaState) -> list[str] | None:
    return state.levels.get(_LEVELS)


def levels_below(state: FormulaState) -> list[str]:
    """The declared levels of an ordered response that lie below any that was fitted."""
    return state.levels.get(_BELOW, [])


def continuous(variable: Variable, scope: Scope) -> Response:
    value = _value(variable, scope)
    if isinstance(value, Factor):
        raise DataError(
            f"The response `{variable.text}` is the label {value.label(0)!r} "
            f"{scope.rows.place(0)}, but this family needs numbers. For labels, use the family "
            "bernoulli, categorical or ordinal."
        )
    return Response(variable.text, in_float64(value))


def positive(variable: Variable, scope: Scope) -> Response:
    response = continuous(variable, scope)
    return require_positive(response, variable, scope, np.broadcast_to(False, len(scope.rows)))


def require_positive(
    response: Response, variable: Variable, scope: Scope, exempt: np.ndarray
) -> Response:
    y, subject = response.values, f"The response `{response.name}`"
    need = "this family needs numbers above 0."
    advice = "Correct the value, or use the family gaussian or student."
    refuse(first(lambda y: y < 0, y), subject, y, scope, f"{need} {advice}")
    zeros = mapped(lambda y, exempt: (y == 0) & ~exempt, y, exempt)
    if (row := first(np.asarray, zeros)) is not None:
        others = summed(np.count_nonzero, zeros) - 1
        half = min(each(lambda y: y.min(initial=np.inf, where=y > 0), y)) / 2
        typed = as_typed(response.name) if isinstance(variable.tree, ast.Name) else response.name
        raise DataError(
            f"{subject} is 0 {scope.rows.place(row)}{f' and in {others:,} more' * bool(others)}, "
            f"but {need} If small values were rounded to 0, as with a death on the day of entry, "
            f"write the response as pmax({typed}, {half if half < np.inf else 0.5:.2g}), or remove "
            "those rows. For amounts that are truly 0, use hurdle_gamma or hurdle_lognormal."
        )
    return response


def non_negative(variable: Variable, scope: Scope) -> Response:
    response = continuous(variable, scope)
    need = "this family needs 0 or more. Correct the value, or use the family gaussian or student."
    wrong, subject = first(lambda y: y < 0, response.values), f"The response `{response.name}`"
    refuse(wrong, subject, response.values, scope, need)
    return response


def proportions(variable: Variable, scope: Scope) -> Response:
    response = continuous(variable, scope)
    y, subject = response.values, f"The response `{response.name}`"
    need = "this family needs numbers strictly between 0 and 1."
    advice = f"For percentages, write the response as I({as_typed(response.name)} / 100)."
    refuse(first(lambda y: (y < 0) | (y > 1), y), subject, y, scope, f"{need} {advice}")
    advice = (
        "For shares of a known number of trials, use beta_binomial with `y | trials(n)`. If it was "
        "rounded, move it a little inwards. Otherwise fit such rows apart, with bernoulli."
    )
    refuse(first(lambda y: (y == 0) | (y == 1), y), subject, y, scope, f"{need} {advice}")
    return response


def counts(variable: Variable, scope: Scope) -> Response:
    response = continuous(variable, scope)
    refuse(
        first(is_not_count, response.values),
        f"The response `{response.name}`",
        response.values,
        scope,
        "this family needs counts: 0, 1, 2 and so on. Correct the value, or use the family "
        "gaussian, student or gamma.",
    )
    return response


def binary(variable: Variable, scope: Scope) -> Response:
    """A response of two outcomes.

    The event is 1, true or yes, or of two other labels the second.
    """
    name, numeric = variable.name, not isinstance(_value(variable, scope), Factor)
    factor = scope.labels(variable.tree)
    if len(factor.declared) == 2 and _has_order(variable):
        factor = factor.aligned(factor.declared)
    words = np.array([level.strip().lower() for level in factor.levels])
    events, others = np.isin(words, _EVENTS), np.isin(words, _NON_EVENTS)
    if len(words) == 2 and _has_order(variable):
        events = np.array([False, True])
    elif not (known := events | others).all():
        whole = not numeric or all(word.lstrip("-").isdigit() for word in words)
        if len(words) != 2 or words[0] == words[1] or not whole:
            raise _not_binary(name, factor, numeric, scope, factor.first_of(~known) or 0)
        is_first = not numeric and (events[0] or others[1])
        events = np.array([is_first, not is_first])
        check_declared(name, factor, has_baseline=not is_first)
    values, labels = factor.by_row(events.astype(np.float64)), np.array(factor.levels)
    if scope.fitting:
        levels = [str([*labels[~events], "0"][0]), str([*labels[events], "1"][0])]
        scope.state.levels[_LEVELS] = levels
        if np.ptp(values) == 0:
            warnings.warn(f"The response `{name}` is the same in every row used.", stacklevel=1)
    return Response(name, values, fitted_levels(scope.state))


def unordered(variable: Variable, scope: Scope) -> Response:
    factor = scope.labels(variable.tree)
    response = _leveled(variable.name, factor, scope)
    check_declared(variable.name, factor, has_baseline=True)
    return response


def ordered(variable: Variable, scope: Scope) -> Response:
    """An ordinal response: in the declared order, or by value, or else sorted with a warning."""
    name, factor = variable.name, scope.labels(variable.tree)
    if not scope.fitting:
        return _leveled(name, factor, scope)
    declared = list(factor.declared)
    if scope.state.version == 1:
        declared = factor.in_order(declared).levels if factor.ordered else []
    levels = declared or factor.levels
    if factor.ordered or (not declared and times_of(levels)):
        return _ranked(name, factor, scope, levels)
    if numbers_of(levels) is not None:
        return _ranked(name, factor, scope, sorted(levels, key=meaning_of))
    if name == variable.columns[0]:
        scope.value(ast.Name(name))  # which refuses numbers with a stray word among them
    response = _ranked(name, factor, scope, levels)
    warnings.warn(
        f"`{name}` has no order of its own, so its labels are "
        f"{'taken as listed' if declared else 'sorted'}: {' < '.join(levels)}. For another order, "
        f"write C({as_typed(name)}, levels={levels}) and rearrange the list.",
        stacklevel=1,
    )
    return response


def is_not_count(values: np.ndarray) -> np.ndarray:
    return (values < 0) | (values != np.round(values))


def refuse(row: int | None, subject: str, values: np.ndarray, scope: Scope, need: str) -> None:
    """Raise a `DataError` about this row's value, unless `row` is None."""
    if row is not None:
        raise DataError(f"{subject} is {values[row]:.15g} {scope.rows.place(row)}, but {need}")


def _value(variable: Variable, scope: Scope) -> np.ndarray | Factor:
    value = scope.value(variable.tree)
    if isinstance(value, np.ndarray) and value.ndim > 1:
        raise ModelError(f"The response `{variable.text}` gives several columns. Choose one.")
    return value


def _has_order(variable: Variable) -> bool:
    tree = variable.tree
    is_factor = function_of(tree) in ("C", "cut", "relevel")
    return isinstance(tree, ast.Call) and is_factor and any(options_of(tree))


def _ranked(name: str, factor: Factor, scope: Scope, order: list[str]) -> Response:
    """The response with its levels in this `order`.

    A level that no row has keeps its rank. At an end of the scale it gets no cutpoint, since the
    data would bound that from one side only.
    """
    positions = positions_among(order, factor.levels)
    start, stop = min(positions), max(positions) + 1
    response = _leveled(name, factor.aligned(order[start:stop]), scope)
    scope.state.levels[_BELOW] = order[:start]
    if ends := order[:start] + order[stop:]:
        warnings.warn(
            f"No row used has {listed(ends)}, at an end of the scale of `{name}`, so the model "
            "leaves that out. The other levels keep their scores.",
            stacklevel=1,
        )
    return response


def _leveled(name: str, factor: Factor, scope: Scope) -> Response:
    factor = scope.settled(_LEVELS, factor)
    if (row := factor.first_new()) is not None:
        raise DataError(
            f"The response `{name}` is {factor.label(row)!r} {scope.rows.place(row)}, a level "
            "that the fit has not seen. Correct the value, or remove the row."
        )
    if not 2 <= (count := len(factor.levels)) <= MAX_LEVELS:
        raise DataError(
            f"This family needs 2 to {MAX_LEVELS} levels, but the response `{name}` has {count:,}, "
            f"such as {factor.levels[0]!r}. Merge levels, or use a family for numbers."
        )
    return Response(name, in_float64(factor.codes), factor.levels)


def _not_binary(name: str, factor: Factor, numeric: bool, scope: Scope, row: int) -> DataError:
    cell = factor.label(row) if numeric else repr(factor.label(row))
    operand = as_typed(name)
    if numeric and 0 < float(cell) < 1:
        return DataError(
            f"The response `{name}` is the proportion {cell} {scope.rows.place(row)}, but this "
            "family needs two outcomes. If it is k successes out of n trials, write "
            "`k | trials(n)` with the family binomial. Otherwise use the family beta."
        )
    other = (
        f"Successes out of n trials are written `{operand} | trials(n)`, with the family binomial."
    )
    return DataError(
        f"The response `{name}` is {cell} {scope.rows.place(row)}, but this family needs two "
        "outcomes, such as 0/1, true/false or yes/no. Correct the value, or name the event with a "
        f"comparison such as I({operand} {'>=' if numeric else '=='} {cell}). "
        + (other if numeric else "For more outcomes, use the family categorical.")
    )


READERS = {
    "numbers": continuous,
    "positive": positive,
    "non-negative": non_negative,
    "proportions": proportions,
    "counts": counts,
    "binary": binary,
    "unordered": unordered,
    "ordered": ordered,
}
"""By the kind of response that a family takes."""
