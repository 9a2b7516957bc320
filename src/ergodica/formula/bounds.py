"""Each row's standard error, bounds of truncation and censoring, checked against its response."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import inf

import numpy as np

from ergodica.errors import DataError
from ergodica.families.family import Family
from ergodica.families.known import Known
from ergodica.files.blocks import first, mapped, summed
from ergodica.formula import responses
from ergodica.formula.expressions import Variable, as_typed
from ergodica.formula.factors import Factor
from ergodica.formula.parsing import Formula
from ergodica.formula.responses import Response, refuse
from ergodica.formula.scope import Scope, in_float64
from ergodica.formula.state import FormulaState

LEFT, NONE, RIGHT, INTERVAL = -1, 0, 1, 2
_WORDS = {"left": LEFT, "none": NONE, "right": RIGHT, "interval": INTERVAL}
_WORDS |= {"false": NONE, "true": RIGHT, "no": NONE, "yes": RIGHT}
_WORDS |= {f"{code}{end}": code for code in range(-1, 3) for end in ("", ".0")}
_IN_WORDS = {RIGHT: "on the right", LEFT: "on the left", INTERVAL: "in an interval"}
_COUNTS = "~ censored"  # where the formula's state keeps how many rows have each code


def errors_and_bounds(given: Mapping[str, Variable], family: Family, scope: Scope) -> Known:
    """Each row's `se`, `lb` and `ub`.

    A user's bounds include their ends, and `Known.lb` does not, so a count's is lowered by 1.
    """
    found = {role: _numbers(given[role], scope) for role in ("lb", "ub") if role in given}
    if found.keys() == {"lb", "ub"}:
        need = f"it must be below the upper one, `{given['ub'].text}`. Correct one of them."
        crossed = first(np.greater_equal, found["lb"], found["ub"])
        refuse(crossed, f"The lower bound `{given['lb'].text}`", found["lb"], scope, need)
    if family.is_count:
        whole: dict[str, Callable] = {"lb": lambda x: np.ceil(x) - 1, "ub": np.floor}
        found = {role: mapped(whole[role], x) for role, x in found.items()}
    elif family.chance and "lb" in found:
        found["lb"] = mapped(lambda x: np.where(x > 0, x, -inf), found["lb"])
    if "se" in given:
        found["se"] = se = scope.numbers(given["se"].tree)
        wrong = first(lambda x: x < 0 if "sigma" in given else x <= 0, se)
        need = "it must be above 0. Correct the value."
        refuse(wrong, f"The standard error `{given['se'].text}`", se, scope, need)
    return Known(**found)


def require_within(
    response: Response, known: Known, given: Mapping[str, Variable], family: Family, scope: Scope
) -> None:
    """Refuse a response that its truncation rules out."""
    # A count's `lb` has become the whole number below its bound.
    outside = {"lb": np.less_equal if family.is_count else np.less, "ub": np.greater}
    for role in [role for role in outside if role in given]:
        need = (
            f"trunc() says that no row is {'below' if role == 'lb' else 'above'} "
            f"`{given[role].text}`. Correct the bound, or remove such rows. If values beyond it "
            "were recorded as the bound itself, they are censored: use cens()."
        )
        wrong = first(outside[role], response.values, getattr(known, role))
        refuse(wrong, f"The response `{response.name}`", response.values, scope, need)


def censored(
    formula: Formula, family: Family, scope: Scope, known: Known
) -> tuple[Response, Known]:
    """The response, and `known` with each censored row's interval, cut to its truncation."""
    codes = _codes(given := formula.added, scope)
    response = _response(formula.response, codes, family, scope)
    y, subject = response.values, f"The response `{response.name}`"
    lb, ub, trials = (np.broadcast_to(x, len(y)) for x in (known.lb, known.ub, known.trials))
    ends = _upper_ends(given, codes, y, scope)

    def lows(code: np.ndarray, y: np.ndarray, lb: np.ndarray) -> np.ndarray:
        return np.select([code == NONE, code == LEFT], [-inf, lb], y)

    def highs(code: np.ndarray, end: np.ndarray, ub: np.ndarray) -> np.ndarray:
        end = np.floor(end) if family.is_count else end
        return np.select([code == NONE, code == RIGHT], [inf, ub], np.minimum(end, ub))

    def is_empty(low: np.ndarray, high: np.ndarray, trials: np.ndarray) -> np.ndarray:
        return (low >= high) | (low >= trials) & family.has_trials

    low, high = mapped(lows, codes, y, lb), mapped(highs, codes, ends, ub)
    need = (
        "the row is censored in such a way that no value is left for it. Censored on the right "
        "means above the response, on the left at most the response, and in an interval above the "
        "response and at most y2. Correct the row."
    )
    refuse(first(is_empty, low, high, trials), subject, y, scope, need)
    if scope.fitting:
        _note_counts(given["cens"], codes, scope.state)
    return response, replace(known, low=low, high=high)


def censoring_facts(state: FormulaState) -> dict[str, str]:
    """How many of the fitted rows were censored, which shows whether the marks were reversed."""
    if not (counts := state.transforms.get(_COUNTS)):
        return {}
    found = [f"{counts[k - LEFT]:,} {way}" for k, way in _IN_WORDS.items() if counts[k - LEFT]]
    return {"censored": ", ".join([*found, f"{counts[NONE - LEFT]:,} not"])}


def _numbers(variable: Variable, scope: Scope) -> np.ndarray:
    """The variable's values. Unlike others, a plain column may hold infinities."""
    if isinstance(variable.tree, ast.Name) and scope.rows.columns[variable.text].dtype.kind == "f":
        scope.state.numeric.setdefault(variable.text, True)
        return mapped(lambda x: x.astype(float), scope.rows.numbers(variable.text))
    return scope.numbers(variable.tree)


def _codes(given: Mapping[str, Variable], scope: Scope) -> np.ndarray:
    """Each row's kind of censoring: `LEFT`, `NONE`, `RIGHT` or `INTERVAL`."""
    variable = given["cens"]
    if isinstance(value := scope.value(variable.tree), Factor):
        codes = value.by_row([_WORDS.get(word.strip().lower(), np.nan) for word in value.levels])
    else:
        codes = in_float64(scope.as_numbers(variable.tree, value))
    allowed = [LEFT, NONE, RIGHT, *[INTERVAL] * ("y2" in given)]
    if (row := first(lambda part: ~np.isin(part, allowed), codes)) is not None:
        cell = repr(value.label(row)) if isinstance(value, Factor) else f"{codes[row]:g}"
        raise DataError(
            f"`{variable.text}` is {cell} {scope.rows.place(row)}, but cens() takes 1, true or "
            '"right" for a row that is censored on the right, 0, false or "none" for one that is '
            'not, and -1 or "left". With cens(c, y2), 2 or "interval" says that the response lies '
            "up to y2. For other codes, name the censored rows by a comparison, as in "
            f"cens({as_typed((variable.columns or ['c'])[0])} != {cell})."
        )
    return codes


def _response(variable: Variable, codes: np.ndarray, family: Family, scope: Scope) -> Response:
    """The response of a censored model, in which a time of 0 may start an interval."""
    if family.response != "positive":
        kind = "counts" if family.has_trials else family.response
        return responses.READERS[kind](variable, scope)
    response = responses.continuous(variable, scope)
    starts = mapped(lambda y, code: (y == 0) & (code > NONE), response.values, codes)
    return responses.require_positive(response, variable, scope, exempt=starts)


def _upper_ends(
    given: Mapping[str, Variable], codes: np.ndarray, y: np.ndarray, scope: Scope
) -> np.ndarray:
    """`y2` in the rows that are censored in an interval, and y in the others, which may lack it."""
    is_interval = mapped(lambda code: code == INTERVAL, codes)
    if first(np.asarray, is_interval) is None:
        return y
    own = replace(scope, rows=scope.rows.where(is_interval))
    for name in given["y2"].columns:
        if (row := first(lambda cells: cells.isna(), own.rows.columns[name].array)) is not None:
            raise DataError(
                f"`{name}` is missing {own.rows.place(row)}, which is censored in an interval. "
                "Give the interval's end, or mark the row as censored on the right."
            )
    ends = mapped(np.asarray, y)
    ends[is_interval] = _numbers(given["y2"], own)
    return ends


def _note_counts(variable: Variable, codes: np.ndarray, state: FormulaState) -> None:
    """Keep the count of each kind of censoring, and refuse rows that are all censored one way."""
    counts = summed(lambda part: np.bincount((part - LEFT).astype(int), minlength=4), codes)
    for code in (LEFT, RIGHT):
        if counts[code - LEFT] == len(codes):
            raise DataError(
                f"`{variable.text}` says that every row used is censored {_IN_WORDS[code]}, so "
                "nothing bounds the response on that side. cens() marks the rows whose value was "
                "not seen: for a column of events, write cens(event == 0)."
            )
    state.transforms[_COUNTS] = counts.tolist()
