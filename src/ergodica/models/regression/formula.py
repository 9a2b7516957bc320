"""A formula's response and terms. formulaic expands the operators between the variables."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import formulaic
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import Token

from ergodica.errors import ModelError
from ergodica.files.names import find_column
from ergodica.models.regression.expressions import Variable

_EXAMPLE = "Write it as in `y ~ x + log(z) + C(month)`."
_NOTHING = "v - v"
_PLAIN = re.compile(r"[-+*/:^()0-9.]*")


@dataclass(frozen=True)
class Formula:
    """A parsed formula. formulaic sees only keys that stand for the variables, and so runs nothing.

    Attributes:
        text: the formula as written.
        response: the left side.
        variables: those on the right side, by key.
        terms: the right side, in keys.
        takes_rest: whether it has a `.`, for every column that the response does not use.
    """

    text: str
    response: Variable
    variables: dict[str, Variable]
    terms: formulaic.SimpleFormula
    takes_rest: bool

    @classmethod
    def parse(cls, text: str, columns: Sequence[str] = ()) -> "Formula":
        """`columns` are the table's, which `.` stands for."""
        if not isinstance(text, str):
            raise ModelError(f"The formula comes first, and is a string. {_EXAMPLE}")
        try:
            return cls._parse(text, columns)
        except (FormulaicError, SyntaxError, StopIteration, TypeError) as error:
            raise ModelError(
                f"Cannot read the formula `{text}`. Check its brackets, and that a `+` stands "
                f"between terms. Put backticks around a name with spaces or signs. {_EXAMPLE}"
            ) from error

    @classmethod
    def _parse(cls, text: str, columns: Sequence[str]) -> "Formula":
        response, tokens = _sides(text)
        takes_rest = any(map(_is_dot, tokens))
        keys = _Keys(columns if takes_rest else (), response)
        words = [keys.spell(token) for token in tokens]
        _check_powers(text, " ".join(words), len(keys.variables))
        terms = formulaic.Formula(" ".join(words))
        factors = [factor.expr for term in terms for factor in term.factors]
        if any(factor not in keys.variables and factor != "1" for factor in factors):
            raise ModelError(f"`{text}` multiplies a term by a number. Write that as `I(2 * x)`.")
        variables = {key: keys.variables[key] for key in factors if key != "1"}
        return cls(text, response, variables, terms, takes_rest)

    @property
    def columns(self) -> list[str]:
        """The columns that it uses, each once."""
        variables = [self.response, *self.variables.values()]
        return list(dict.fromkeys(name for variable in variables for name in variable.columns))

    def products(self, factors: Mapping[str, bool]) -> Iterator[dict[str, bool]]:
        """Each product of variables in the model: whether each key drops its first level.

        The intercept is the empty product. `factors` says which variables are factors, which is
        all that formulaic needs to avoid redundant columns.
        """
        stand_in = {key: ["a", "b"] if factor else [0.0, 1.0] for key, factor in factors.items()}
        frame = pd.DataFrame(stand_in, index=[0, 1])
        for term in self.terms.get_model_matrix(frame, context={}).model_spec.structure:
            for product in term.scoped_terms:
                yield {part.factor.expr: part.reduced for part in product.factors}


class _Keys:
    """Gives each distinct variable a short name. `columns` are the table's, if `.` needs them."""

    def __init__(self, columns: Sequence[str], response: Variable) -> None:
        self.variables: dict[str, Variable] = {}
        self._keys: dict[tuple[str, ...], str] = {}
        self._columns = columns
        taken = {find_column(name, columns) for name in response.columns if columns}
        self._rest = [Variable.column(name) for i, name in enumerate(columns) if i not in taken]

    def spell(self, token: Token) -> str:
        if _is_dot(token):
            return f"({' + '.join(map(self._key, self._rest)) or _NOTHING})"
        if token.kind is Token.Kind.NAME and self._columns:  # So that `. - x` takes x away.
            return self._key(
                Variable.column(self._columns[find_column(token.token, self._columns)])
            )
        if variable := _variable(token):
            return self._key(variable)
        if not _PLAIN.fullmatch(token.token):
            raise SyntaxError(token.token)
        return token.token

    def _key(self, variable: Variable) -> str:
        key = self._keys.setdefault((variable.text, *variable.columns), f"v{len(self._keys)}")
        self.variables[key] = variable
        return key


def _sides(text: str) -> tuple[Variable, list[Token]]:
    """The response, and the tokens to the right of the tilde."""
    tokens = list(tokenize(text))
    signs = "".join(token.token for token in tokens if token.kind is Token.Kind.OPERATOR)
    if "|" in signs:
        raise ModelError(
            f"`{text}` has a group term such as `(1|g)`, which is not supported. "
            "Write `C(g)` for one effect a level."
        )
    if signs.count("~") != 1:
        raise ModelError(f"`{text}` needs one `~`, after the response. {_EXAMPLE}")
    response = _variable(tokens[0])
    if not response or not tokens[1].token.startswith("~") or not response.columns:
        raise ModelError(
            f"`{text}` needs one response before the `~`. Put arithmetic or a comparison inside "
            "I(), as in `I(y > 15) ~ x`, and backticks around a name with spaces or signs."
        )
    return response, [Token(tokens[1].token[1:], kind="operator"), *tokens[2:]]


def _check_powers(text: str, keyed: str, variables: int) -> None:
    """Outside I(), a power asks for interactions, and formulaic tries every combination."""
    for base, power in re.findall(r"(\S+) (?:\^|\*\*) (\d+)", keyed):
        if not base.endswith(")"):
            raise ModelError(f"`{text}` has a power of one variable. Write that as `I(x^{power})`.")
        if int(power) * math.log10(max(variables, 2)) > 5:
            raise ModelError(f"`{text}` asks for too many interactions. Lower the power {power}.")


def _variable(token: Token) -> Variable | None:
    if token.kind is Token.Kind.PYTHON:
        return Variable.parse(token.token)
    return Variable.column(token.token) if token.kind is Token.Kind.NAME else None


def _is_dot(token: Token) -> bool:
    return token.kind is Token.Kind.VALUE and token.token == "."
