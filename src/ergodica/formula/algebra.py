"""Sums of products of variables. They expand as in R, and formulaic then codes their factors."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import formulaic
import pandas as pd
from formulaic.parser.types import Token

from ergodica.errors import ModelError
from ergodica.files.names import find_column
from ergodica.formula.expressions import Variable

MAX_TERMS = 5_000
MAX_ORDER = 8
MAX_PAIRS = 500_000  # of terms in one product, most of which may repeat others

_NOTHING = "v - v"
_PLAIN = re.compile(r"[-+*/:^()0-9.]*|%in%")
_BY_A_NUMBER = re.compile(r"(?<!\^ )(?<!\*\* )\b[\d.]+ [:*/%]|(?<!\*)[:*/%] [\d.]")

Product = tuple[str, ...]


@dataclass(frozen=True)
class Sum:
    """A sum of terms, each a product of keys that stand for `variables`.

    formulaic sees only the keys, so it never runs a user's text.
    """

    variables: dict[str, Variable]
    terms: list[Product]
    has_intercept: bool

    @classmethod
    def parse(
        cls,
        text: str,
        tokens: Sequence[Token],
        version: int,
        columns: Sequence[str] = (),
        taken: Sequence[str] = (),
    ) -> "Sum":
        """Expand the tokens. A `.` stands for the `columns` that are not `taken`.

        `text` is the formula, for messages.
        """
        keys = _Keys(columns if any(map(is_dot, tokens)) else (), taken)
        keyed = " ".join(keys.spell(token) for token in tokens)
        if version > 1 and _BY_A_NUMBER.search(keyed):
            raise ModelError(
                f"`{text}` multiplies a term by a number, or divides by one. Put arithmetic inside "
                "I(), as in `I(2 * x)`."
            )
        expansion = _Expansion(text, keyed)
        terms, has_intercept = expansion.whole(), expansion.has_intercept
        if version == 1:
            terms, has_intercept = _as_formulaic_expands(keyed)
        if any(len(term) > MAX_ORDER for term in terms):
            raise ModelError(f"`{text}` multiplies more than {MAX_ORDER} variables. Use fewer.")
        return cls._of(keys.variables, sorted(terms, key=len), has_intercept)

    @classmethod
    def _of(cls, known: Mapping[str, Variable], terms: list[Product], intercept: bool) -> "Sum":
        return cls({key: known[key] for term in terms for key in term}, terms, intercept)

    def with_intercept(self) -> "Sum":
        return replace(self, has_intercept=True)

    def without(self, variable: Variable) -> "Sum":
        """The sum without the term that is this variable alone."""
        alone = [(key,) for key, own in self.variables.items() if own.text == variable.text]
        others = [term for term in self.terms if term not in alone]
        return self._of(self.variables, others, self.has_intercept)

    def crossings(self) -> list[tuple[Variable, ...]]:
        """The variables of each term but the intercept."""
        return [tuple(self.variables[key] for key in term) for term in self.terms]

    def products(self, factors: Mapping[str, bool]) -> Iterator[dict[str, bool]]:
        """For each product in the model, its keys and whether each drops its first level.

        The intercept is the empty product. `factors` says which variables are factors, which is
        all that formulaic needs to avoid redundant columns.
        """
        stand_in = {key: ["a", "b"] if factor else [0.0, 1.0] for key, factor in factors.items()}
        frame = pd.DataFrame(stand_in, index=[0, 1])
        summed = " + ".join([str(int(self.has_intercept)), *map(":".join, self.terms)])
        matrix = formulaic.Formula(summed).get_model_matrix(frame, context={})
        for term in matrix.model_spec.structure:
            for product in term.scoped_terms:
                yield {part.factor.expr: part.reduced for part in product.factors}


class _Expansion:
    """Reads keys and operators by recursive descent, from the loosest operator to the tightest.

    As in R, 0 and 1 are not terms but a switch. Wherever they stand, the last decides whether
    there is an intercept, and each subtraction around it reverses it.
    """

    def __init__(self, text: str, keyed: str) -> None:
        self.has_intercept, self._text = True, text
        self._words = re.findall(r"\*\*|%in%|[\w.]+|\S", keyed)[::-1]

    def whole(self) -> list[Product]:
        terms = self._sum(adding=True)
        if self._words:
            raise SyntaxError(self._words[-1])
        return terms

    def _sum(self, adding: bool) -> list[Product]:
        terms, sign = dict[frozenset[str], Product](), "+"
        while sign:
            for term in self._signed(adding == (sign == "+")):
                if sign == "+":
                    terms.setdefault(frozenset(term), term)
                else:
                    terms.pop(frozenset(term), None)
            self._limit(len(terms), MAX_TERMS)
            sign = self._take("+", "-")
        return list(terms.values())

    def _signed(self, adding: bool) -> list[Product]:
        if not (sign := self._take("+", "-")):
            return self._crossing(adding)
        terms = self._signed(adding == (sign == "+"))
        return terms if sign == "+" else []

    def _crossing(self, adding: bool) -> list[Product]:
        left = self._nesting(adding)
        while sign := self._take("*", "/"):
            right = self._nesting(adding)
            if sign == "*":
                left = self._distinct([*left, *right, *self._times(left, right)])
            else:
                left = self._distinct([*left, *self._times([_joined(*left)], right)])
        return left

    def _nesting(self, adding: bool) -> list[Product]:
        left = self._interaction(adding)
        while self._take("%in%"):
            left = self._times(left, [_joined(*self._interaction(adding))])
        return left

    def _interaction(self, adding: bool) -> list[Product]:
        left = self._power(adding)
        while self._take(":"):
            left = self._times(left, self._power(adding))
        return left

    def _power(self, adding: bool) -> list[Product]:
        is_bracket = self._words[-1:] == ["("]
        terms = base = self._operand(adding)
        if self._take("^", "**"):
            if not (self._words and (power := self._words.pop()).isdigit() and int(power)):
                raise SyntaxError(self._text)
            if not is_bracket:
                raise ModelError(
                    f"`{self._text}` has a power of one variable. Write that as `I(x^{power})`."
                )
            for _ in range(min(int(power), len(base)) - 1):
                terms = self._times(terms, base)
        return terms

    def _operand(self, adding: bool) -> list[Product]:
        if self._take("("):
            terms = self._sum(adding)
            if self._take(")"):
                return terms
        elif switch := self._take("0", "1"):
            self.has_intercept = adding == (switch == "1")
            return []
        elif self._words and self._words[-1].startswith("v"):
            return [(self._words.pop(),)]
        raise SyntaxError(self._text)

    def _take(self, *words: str) -> str:
        """The next word if it is one of these, and otherwise nothing."""
        return self._words.pop() if self._words and self._words[-1] in words else ""

    def _times(self, left: list[Product], right: list[Product]) -> list[Product]:
        self._limit(len(left) * len(right), MAX_PAIRS)
        return self._distinct(_joined(one, other) for one in left for other in right)

    def _distinct(self, products: Iterable[Product]) -> list[Product]:
        terms = dict[frozenset[str], Product]()
        for term in filter(None, products):
            terms.setdefault(frozenset(term), term)
            self._limit(len(terms), MAX_TERMS)
        return list(terms.values())

    def _limit(self, count: int, most: int) -> None:
        if count > most:
            raise ModelError(f"`{self._text}` expands to more than {MAX_TERMS:,} terms. Drop some.")


def _as_formulaic_expands(keyed: str) -> tuple[list[Product], bool]:
    """The terms and intercept under version 1 of the rules.

    There 1 is a term, so that `(1 + x):g` has `g`, and `(0 + x)` is `x`.
    """
    terms = [
        tuple(x.expr for x in term.factors if x.expr != "1") for term in formulaic.Formula(keyed)
    ]
    return [term for term in terms if term], () in terms


def _joined(*products: Product) -> Product:
    return tuple(dict.fromkeys(chain(*products)))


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
