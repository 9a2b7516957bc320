"""Statements about parameters. A formula's interpreter evaluates them, so no Python is run."""

import ast
import difflib
import re
import warnings
from collections.abc import Container, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from ergodica.errors import DataError, ModelError, SettingError
from ergodica.formula.evaluate import Evaluator
from ergodica.formula.expressions import Variable, function_of
from ergodica.formula.functions import SIGNATURES
from ergodica.formula.rows import UsableRows
from ergodica.formula.state import FormulaState
from ergodica.regression.answers.estimates import estimates
from ergodica.regression.prediction.coefficients import NamedDraws

MOST_CHARACTERS, LONGEST_BARE_NAME, MOST_GUESSES = 10_000, 200, 10_000

_EXAMPLE = 'Write it as in "`arm=high` > 2 * `arm=low`".'
_START = re.compile(r"`[^`]*`|(?<![\w.])[^\W\d]|(?<![<>=!])=(?!=)")
_END = re.compile(r"(?<=\S)(?![\w.])")


def hypotheses(draws: NamedDraws, texts: Any, level: float) -> pd.DataFrame:
    """`RegressionFit.hypothesis`."""
    texts = [texts] if isinstance(texts, str) else texts
    if not (isinstance(texts, Sequence) and texts and all(isinstance(x, str) for x in texts)):
        raise SettingError(f"A hypothesis is a string, or a list of them. {_EXAMPLE}")
    quantities, chances = zip(*(_evaluated(draws, text) for text in texts), strict=True)
    found = estimates(quantities, level).assign(probability=chances)
    return found.set_axis(pd.Index(texts, name="hypothesis"))


def _evaluated(draws: NamedDraws, text: str) -> tuple[np.ndarray, float]:
    """The draws of the left side less the right, and the share of them at which it holds."""
    variable, neither = _parsed(text, draws.named), np.full(draws.count, np.nan)
    for name in variable.columns:
        if name not in draws.named:
            raise _unknown(name, draws)
    table = {name: draws[name].astype(float) for name in variable.columns}
    scope = Evaluator(UsableRows.of(table, list(table)), FormulaState(), fitting=True)
    try:
        match tree := variable.tree:
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [right]):
                return scope.apply(np.subtract, left, right), np.nan
            case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()], [right]):
                return scope.apply(np.subtract, left, right), scope.numbers(tree).mean()
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return neither, scope.numbers(tree).mean()
        return scope.numbers(tree), np.nan
    except DataError as error:
        raise SettingError(
            f"`{text}` is not a finite number at every draw. Look for a division by 0, or the "
            "logarithm or root of what can be negative."
        ) from error


def _parsed(text: str, names: Container[str]) -> Variable:
    if len(text) > MOST_CHARACTERS:
        raise SettingError(f"A hypothesis has at most {MOST_CHARACTERS:,} characters.")
    refusal = SettingError(
        f"Cannot read the hypothesis {text!r}. It may use parameters, named as in the summary, "
        f"numbers, arithmetic, comparisons, & and |, and {', '.join(sorted(SIGNATURES))}. "
        + _EXAMPLE
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            variable = Variable.parse(_quoted(text, names))
    except ModelError as error:
        raise refusal from error
    for node in ast.walk(variable.tree):
        is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
        if is_text or function_of(node) not in (None, *SIGNATURES):
            raise refusal
    if not variable.columns:
        raise refusal
    return variable


def _quoted(text: str, names: Container[str]) -> str:
    """The text with backticks around each parameter's name, and `==` for a lone `=`.

    Where several names start at one place, the longest is taken.
    """
    parts, done = [], 0
    while start := _START.search(text, done):
        parts.append(text[done : start.start()])
        rest = text[start.start() : start.start() + LONGEST_BARE_NAME]
        found = [rest[: end.start()] for end in _END.finditer(rest) if rest[: end.start()] in names]
        word = found[-1] if found else start[0]
        parts.append(f"`{word}`" if found else "==" if word == "=" else word)
        done = start.start() + len(word)
    return "".join(parts) + text[done:]


def _unknown(name: str, draws: NamedDraws) -> SettingError:
    names = list(islice(draws.named, MOST_GUESSES))
    nearest = [other for other in names if other.startswith(f"{name}=")]
    nearest += [other for other in names if name in _in_brms(other)]
    nearest += difflib.get_close_matches(name, names, n=1)
    advice = f"Did you mean `{nearest[0]}`?" if nearest else "They are listed in fit.summary()."
    return SettingError(f"There is no parameter `{name}`. {advice}")


def _in_brms(name: str) -> tuple[str, ...]:
    """What brms calls a coefficient or a group term's sd."""
    if sd := re.fullmatch(r"sd\((?:(.+)\|)?(.+)\)", name):
        return (f"sd_{sd[2]}__{(sd[1] or 'Intercept').replace('=', '')}",)
    return name.replace("=", ""), "b_" + name.replace("=", "")
