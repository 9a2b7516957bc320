"""The terms of a formula, evaluated on a table: their coefficients, columns and codes."""

import math
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from ergodica.errors import ModelError
from ergodica.models.regression.evaluate import evaluate
from ergodica.models.regression.expressions import Variable, function_of
from ergodica.models.regression.formula import Formula
from ergodica.models.regression.rows import Factor, Rows

MAX_COEFFICIENTS = 4_999
MAX_MATRIX_BYTES = 8 * 2**30


@dataclass(frozen=True)
class Part:
    """One variable of a term. A `reduced` factor has no coefficient for its first level."""

    name: str
    value: np.ndarray | Factor
    reduced: bool

    @property
    def names(self) -> list[str]:
        if isinstance(self.value, Factor):
            return [f"{self.name}={level}" for level in self.value.levels[self.reduced :]]
        if self.value.ndim == 1:
            return [self.name]
        return [f"{self.name}[{i + 1}]" for i in range(self.value.shape[1])]

    def column(self, i: int) -> np.ndarray:
        if isinstance(self.value, Factor):
            return self.value.codes == i + self.reduced
        return self.value if self.value.ndim == 1 else self.value[:, i]


@dataclass(frozen=True)
class Term:
    """A product of variables, with a coefficient for each combination. The intercept has none."""

    parts: tuple[Part, ...]

    @property
    def name(self) -> str:
        return ":".join(part.name for part in self.parts) or "Intercept"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(part.names) for part in self.parts)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def names(self) -> list[str]:
        combinations = product(*(part.names for part in self.parts))
        return [":".join(names) or self.name for names in combinations]

    @property
    def is_numeric(self) -> bool:
        return not all(isinstance(part.value, Factor) for part in self.parts)

    @property
    def is_constant(self) -> bool:
        """Whether its columns add up to 1 in every row, so that it acts as an intercept."""
        return not self.is_numeric and not any(part.reduced for part in self.parts)

    def columns(self) -> Iterator[np.ndarray]:
        """A numeric term's columns, one at a time."""
        for index in np.ndindex(self.shape):
            pairs = zip(self.parts, index, strict=True)
            yield np.prod([part.column(i) for part, i in pairs], axis=0, dtype=np.float64)

    def codes(self) -> np.ndarray:
        """For a term of factors, the coefficient of each row from 1, or 0 at a baseline."""
        index = [p.value.codes - p.reduced for p in self.parts if isinstance(p.value, Factor)]
        position = np.ravel_multi_index(index, self.shape, mode="clip")
        return np.where(np.min(index, axis=0) < 0, 0, position + 1)


def terms_of(formula: Formula, rows: Rows) -> list[Term]:
    """The terms in the formula's order, main effects first. Refuses what cannot be fitted."""
    values = {key: evaluate(variable, rows) for key, variable in formula.variables.items()}
    names = {key: _name(variable) for key, variable in formula.variables.items()}
    for key, value in values.items():
        _check_variable(names[key], value, len(rows))
    factors = {key: isinstance(value, Factor) for key, value in values.items()}
    terms = [
        Term(tuple(Part(names[key], values[key], reduced) for key, reduced in keys.items()))
        for keys in formula.products(factors)
    ]
    terms = [term for term in terms if term.size]
    _check_size(formula, terms, len(rows))
    return terms


def require_distinct(names: list[str]) -> None:
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ModelError(
            f"Two parameters would be called `{name}`. Give the term once, or rename its column."
        )


def _name(variable: Variable) -> str:
    """`C(month)` is called `month`."""
    return variable.text[2:-1] if function_of(variable.tree) == "C" else variable.text


def _check_variable(name: str, value: np.ndarray | Factor, rows: int) -> None:
    if isinstance(value, Factor):
        levels = len(value.levels)
        if levels > MAX_COEFFICIENTS or levels > max(30, 0.9 * rows):
            raise ModelError(
                f"`{name}` has {levels:,} different values in {rows:,} rows, such as "
                f"{value.levels[0]!r}, and a factor gets a coefficient for each. If it is an ID, "
                "leave it out; otherwise group its values, or give it as numbers."
            )
    numbers = value.codes if isinstance(value, Factor) else value
    if (numbers == numbers[:1]).all():
        message = f"`{name}` is the same in every row used, so the data say nothing of its effect."
        warnings.warn(message, stacklevel=1)


def _check_size(formula: Formula, terms: list[Term], rows: int) -> None:
    if not terms:
        raise ModelError(f"`{formula.text}` has no terms. For an intercept alone, write `y ~ 1`.")
    largest = max(terms, key=lambda term: term.size)
    advice = f"The largest term is `{largest.name}`, with {largest.size:,}: drop or simplify it."
    if (size := sum(term.size for term in terms)) > MAX_COEFFICIENTS:
        raise ModelError(
            f"The formula has {size:,} coefficients; the limit is {MAX_COEFFICIENTS:,}. {advice}"
        )
    if 4 * rows * (width := sum(term.size for term in terms if term.is_numeric)) > MAX_MATRIX_BYTES:
        raise ModelError(
            f"{width:,} numeric columns of {rows:,} rows would take more than "
            f"{MAX_MATRIX_BYTES >> 30} GiB. {advice}"
        )
