"""The terms of a formula, evaluated on a table: their coefficients, columns and codes."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from ergodica.errors import DataError
from ergodica.files.blocks import tally
from ergodica.formula.algebra import Sum
from ergodica.formula.declared import check_declared, listed
from ergodica.formula.expressions import as_typed
from ergodica.formula.factors import Factor
from ergodica.formula.parsing import GroupCall
from ergodica.formula.scope import Scope


@dataclass(frozen=True)
class Part:
    """One variable of a term. A `reduced` factor has no coefficient for its first level."""

    name: str
    value: np.ndarray | Factor
    reduced: bool

    def __getitem__(self, rows: slice | np.ndarray) -> "Part":
        value = self.value[rows]
        value = value if isinstance(value, Factor) else np.asarray(value, np.float64)
        return Part(self.name, value, self.reduced)

    @property
    def size(self) -> int:
        if isinstance(self.value, Factor):
            return len(self.value.levels) - self.reduced
        return math.prod(self.value.shape[1:])

    @property
    def names(self) -> list[str]:
        if isinstance(self.value, Factor):
            return [f"{self.name}={level}" for level in self.value.levels[self.reduced :]]
        if self.value.ndim == 1:
            return [self.name]
        return [f"{self.name}[{i + 1}]" for i in range(self.size)]

    def entries(self) -> list[tuple[np.ndarray | int, np.ndarray | float]]:
        """Pairs of each row's column among its own (−1 at a baseline), and the value there."""
        if isinstance(self.value, Factor):
            return [(self.value.codes - self.reduced, 1.0)]
        return list(enumerate(self.value.reshape(len(self.value), -1).T))


@dataclass(frozen=True)
class Term:
    """A product of variables, with a coefficient for each combination. The intercept has no parts.

    Its numbers are as the table had them, perhaps on disk. `term[rows]` has some in float64.
    """

    parts: tuple[Part, ...]
    rows: int

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, rows: slice | np.ndarray) -> "Term":
        count = len(range(self.rows)[rows] if isinstance(rows, slice) else rows)
        return Term(tuple(part[rows] for part in self.parts), count)

    @property
    def name(self) -> str:
        return ":".join(part.name for part in self.parts) or "Intercept"

    @property
    def size(self) -> int:
        return math.prod(part.size for part in self.parts)

    @property
    def width(self) -> int:
        """How many of its columns can be nonzero in one row."""
        return math.prod(part.size for part in self.parts if not isinstance(part.value, Factor))

    @property
    def names(self) -> list[str]:
        combinations = product(*(part.names for part in self.parts))
        return [":".join(names) or self.name for names in combinations]

    @property
    def is_numeric(self) -> bool:
        return not all(isinstance(part.value, Factor) for part in self.parts)

    @property
    def is_coded(self) -> bool:
        return any(isinstance(part.value, Factor) for part in self.parts)

    @property
    def is_constant(self) -> bool:
        """Whether its columns add up to 1 in every row, so that it acts as an intercept."""
        return not self.is_numeric and not any(part.reduced for part in self.parts)

    def entries(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """`width` pairs of each row's column (from 1, or 0 at a baseline) and the value there."""
        for combination in product(*(part.entries() for part in self.parts)):
            position, present, value = np.array(0), np.array(True), np.array(1.0)
            for part, (index, factor) in zip(self.parts, combination, strict=True):
                position, present = position * part.size + index, present & (index >= 0)
                value = value * factor
            code = np.where(present, position + 1, 0)
            yield np.broadcast_to(code, self.rows), np.broadcast_to(value, self.rows)

    def columns(self) -> Iterator[np.ndarray]:
        """A dense column for each coefficient, one at a time."""
        if not self.is_coded:
            choices = product(*([value for _, value in part.entries()] for part in self.parts))
            return (np.asarray(reduce(np.multiply, x or [np.ones(self.rows)])) for x in choices)
        entries = list(self.entries())
        return (
            np.sum([value * (code == i + 1) for code, value in entries], axis=0)
            for i in range(self.size)
        )


@dataclass(frozen=True)
class Group:
    """A group term: each level of `factor` has its own coefficients for the `terms`."""

    name: str
    factor: Factor
    terms: list[Term]
    correlated: bool

    def __len__(self) -> int:
        return len(self.factor)

    def __getitem__(self, rows: slice | np.ndarray) -> "Group":
        terms = [term[rows] for term in self.terms]
        return Group(self.name, self.factor[rows], terms, self.correlated)

    @property
    def effects(self) -> list[str]:
        return [name for term in self.terms for name in term.names]

    def columns(self) -> list[np.ndarray]:
        return [column for term in self.terms for column in term.columns()]


def terms_of(summed: Sum, scope: Scope) -> list[Term]:
    """The terms in the formula's order, main effects first."""
    names = {key: variable.name for key, variable in summed.variables.items()}
    values = {key: scope.value(variable.tree) for key, variable in summed.variables.items()}
    factors = {key: isinstance(value, Factor) for key, value in values.items()}
    products = list(summed.products(factors))
    for key, value in values.items():
        if isinstance(value, Factor) and scope.fitting:
            check_declared(names[key], value, any(keys.get(key) for keys in products))
        elif isinstance(value, Factor):
            require_known(names[key], value, scope)
    if scope.fitting:
        _check_comparisons(summed, values)
    return [
        Term(
            tuple(Part(names[key], values[key], reduced) for key, reduced in keys.items()),
            len(scope.rows),
        )
        for keys in products
    ]


def _check_comparisons(summed: Sum, values: dict[str, np.ndarray | Factor]) -> None:
    """A comparison is a number here and a factor in R. Warn where that makes another model."""
    logical = [key for key, x in values.items() if isinstance(x, np.ndarray) and x.dtype == bool]
    factors = {key: key in logical or isinstance(x, Factor) for key, x in values.items()}
    products = list(summed.products(factors)) if logical else []
    for key in logical:
        if any(keys.get(key) is False for keys in products):
            text = summed.variables[key].text
            warnings.warn(
                f"`{text}` counts as 0 or 1, so its term has no coefficient for the rows where it "
                f"is false. For one there too, as in R, write C({text.removeprefix('I(')[:-1]}).",
                stacklevel=1,
            )


def group_of(varying: GroupCall, scope: Scope) -> Group:
    name = ":".join(variable.name for variable in varying.by)
    factors = [scope.labels(variable.tree) for variable in varying.by]
    factor = Factor.crossing(factors, name)
    if len(varying.by) > 1:
        factor = scope.settled(f"|{name}", factor)
    for variable, own in zip(varying.by, factors, strict=True):
        check_declared(variable.name, own, has_baseline=False)
    if factor.new:
        rows = tally(factor.codes, len(factor.levels))[factor.known :].sum()
        warnings.warn(
            f"`{name}` has {factor.new:,} new level{'s' * (factor.new > 1)}, in {rows:,} of the "
            f"rows: {listed(factor.levels[factor.known :])}. A new level's effects are drawn from "
            f"the population. The fit has {listed(factor.levels[: factor.known], 3)}.",
            stacklevel=1,
        )
    return Group(name, factor, terms_of(varying.effects, scope), varying.correlated)


def require_known(name: str, factor: Factor, scope: Scope) -> None:
    if (row := factor.first_new()) is not None:
        raise DataError(
            f"`{name}` is {factor.label(row)!r} {scope.rows.place(row)}, a level that the fit has "
            f"not seen. It has {listed(factor.levels[: factor.known])}. Correct the value or "
            f"remove the row. Only a group term, such as (1|{as_typed(name)}), can predict for new "
            "levels."
        )
