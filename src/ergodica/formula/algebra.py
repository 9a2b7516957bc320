"""Sums of products of variables. formulaic expands the operators between them."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import formulaic
import pandas as pd
from formulaic.parser.types import Token

from ergodica.errors import ModelError
from ergodica.files.names import find_column
from ergodica.formula.expressions import Variable

MAX_TERMS = 5_000
MAX_ORDER = 8

_NOTHING = "v - v"
_PLAIN = re.compile(r"[-+*/:^()0-9.]*")


@dataclass(frozen=True)
class Sum:
    """Terms in keys that stand for `variables`. formulaic sees only those, and so runs nothing."""

    variables: dict[str, Variable]
    terms: formulaic.SimpleFormula

    @classmethod
    def parse(
        cls,
        text: str,
        tokens: Sequence[Token],
        columns: Sequence[str] = (),
        taken: Sequence[str] = (),
    ) -> "Sum":
        """`text` is for messages. A `.` stands for the `columns` that are not `taken`."""
        keys = _Keys(columns if any(map(is_dot, tokens)) else (), taken)
        keyed = " ".join(keys.spell(token) for token in tokens)
        _check_powers(text, keyed, len(keys.variables))
        if _most_terms(keyed) > MAX_TERMS:
            raise ModelError(f"`{text}` expands to more than {MAX_TERMS:,} terms. Drop some.")
        terms = formulaic.Formula(keyed)
        if any(len(term.factors) > MAX_ORDER for term in terms):
            raise ModelError(f"`{text}` multiplies more than {MAX_ORDER} variables. Use fewer.")
        factors = [factor.expr for term in terms for factor in term.factors]
        if any(factor not in keys.variables and factor != "1" for factor in factors):
            raise ModelError(f"`{text}` multiplies a term by a number. Write that as `I(2 * x)`.")
        return cls({key: keys.variables[key] for key in factors if key != "1"}, terms)

    def with_intercept(self) -> "Sum":
        others = [str(term) for term in self.terms if term.degree]
        return Sum(self.variables, formulaic.Formula(["1", *others]))

    def crossings(self) -> list[tuple[Variable, ...]]:
        """The variables of each term but the intercept."""
        terms = (term for term in self.terms if term.degree)
        return [tuple(self.variables[factor.expr] for factor in term.factors) for term in terms]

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

    def __init__(self, columns: Sequence[str], taken: Sequence[str]) -> None:
        self.variables: dict[str, Variable] = {}
        self._keys: dict[tuple[str, ...], str] = {}
        self._columns = columns
        used = {find_column(name, columns) for name in taken if columns}
        self._rest = [Variable.column(name) for i, name in enumerate(columns) if i not in used]

    def spell(self, token: Token) -> str:
        if is_dot(token):
            return f"({' + '.join(map(self._key, self._rest)) or _NOTHING})"
        if token.kind is Token.Kind.NAME and self._columns:  # So that `. - x` takes x away.
            return self._key(
                Variable.column(self._columns[find_column(token.token, self._columns)])
            )
        if variable := variable_of(token):
            return self._key(variable)
        if not _PLAIN.fullmatch(token.token):
            raise SyntaxError(token.token)
        return token.token

    def _key(self, variable: Variable) -> str:
        key = self._keys.setdefault((variable.text, *variable.columns), f"v{len(self._keys)}")
        self.variables[key] = variable
        return key


def variable_of(token: Token) -> Variable | None:
    if token.kind is Token.Kind.PYTHON:
        return Variable.parse(token.token)
    return Variable.column(token.token) if token.kind is Token.Kind.NAME else None


def is_dot(token: Token) -> bool:
    return token.kind is Token.Kind.VALUE and token.token == "."


def _check_powers(text: str, keyed: str, variables: int) -> None:
    """Outside I(), a power asks for interactions, and formulaic tries every combination."""
    for base, power in re.findall(r"(\S+) (?:\^|\*\*) (\d+)", keyed):
        if not base.endswith(")"):
            raise ModelError(f"`{text}` has a power of one variable. Write that as `I(x^{power})`.")
        if int(power) * math.log10(max(variables, 2)) > 5:
            raise ModelError(f"`{text}` asks for too many interactions. Lower the power {power}.")


def _most_terms(keyed: str) -> int:
    """A bound on the size of the expansion, which `a * b * c * …` doubles at each step."""
    outer: list[tuple[int, int, str]] = []
    total, last, sign = 0, 0, "+"
    for word in re.findall(r"\*\*|\w+|\S", keyed):
        if word == "(":
            outer.append((total, last, sign))
            total, last, sign = 0, 0, "+"
            continue
        if word == ")" and outer:
            size, (total, last, sign) = total + last, outer.pop()
        elif word.isalnum():
            size = int(word) if sign in ("^", "**") and word.isdigit() else 1
        else:
            sign = word
            continue
        if sign in ("^", "**"):
            last = sum(math.comb(last, order + 1) for order in range(min(size, MAX_ORDER + 1)))
        elif sign in ("*", ":"):
            last = last * size + (last + size) * (sign == "*")
        else:
            total, last = (total, last + size) if sign == "/" else (total + last, size)
        if total + last > MAX_TERMS:
            break
    return total + last
