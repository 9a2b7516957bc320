"""Smooths evaluated on a table. The line of each is a fixed term, and the rest is penalised."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ergodica.errors import DataError
from ergodica.files.blocks import distinct, mapped
from ergodica.formula.declared import check_declared
from ergodica.formula.expressions import Variable, as_numeric, as_typed
from ergodica.formula.factors import Factor
from ergodica.formula.grids import Grid, thinned
from ergodica.formula.scope import Scope
from ergodica.formula.smooth_calls import SmoothCall
from ergodica.formula.terms import Part, Term, require_known
from ergodica.formula.thin_plate import ThinPlate
from ergodica.formula.transforms import blaming_options

DEFAULT_K = {1: 10, 2: 30}  # by the number of variables, as in mgcv
MOST_POINTS = 2**15  # from which the knots are found
UNLIKE_SCALES = 10  # the ratio of two variables' sds past which a surface all but ignores one


@dataclass(frozen=True)
class Smooth:
    """The wiggly part of a smooth: one curve, times any numeric `by`, or a curve for each level.

    Its coefficients lie curve by curve.
    """

    name: str
    variables: tuple[Part, ...]
    by: Part | None
    spline: ThinPlate

    def __len__(self) -> int:
        return len(self.variables[0].value)

    def __getitem__(self, rows: slice | np.ndarray) -> "Smooth":
        variables = tuple(part[rows] for part in self.variables)
        return Smooth(self.name, variables, self.by and self.by[rows], self.spline)

    @property
    def columns(self) -> list[Any]:
        return [part.value for part in self.variables]

    @property
    def parts(self) -> list[Part]:
        return [*self.variables, *filter(None, [self.by])]

    @property
    def levels(self) -> list[str]:
        """The levels of a factor `by` that have a curve, or an empty list."""
        if self.by and isinstance(self.by.value, Factor):
            return self.by.value.levels[self.by.reduced :]
        return []

    @property
    def size(self) -> int:
        return max(1, len(self.levels)) * self.spline.size

    def basis(self) -> np.ndarray:
        """The basis functions on a block of rows, with axes (row, function)."""
        points, places = np.unique(_packed(*self.columns), return_inverse=True)
        return self.spline(_unpacked(points))[places]

    def grid(self) -> Grid:
        return _grid(self.columns, self.spline.size)


def with_smooths(
    terms: list[Term], calls: Sequence[SmoothCall], scope: Scope
) -> tuple[list[Term], tuple[Smooth, ...]]:
    """The fixed `terms` with the smooths' linear parts added where missing, and the smooths."""
    terms, smooths = list(terms), {}
    for call in sorted(calls, key=lambda call: call.by is not None):
        smooth, means = _evaluated(call, scope)
        smooths[call.name] = smooth
        for term in _lines(smooth, means, terms):
            terms.append(term)
    return terms, tuple(smooths[call.name] for call in calls)


def _evaluated(call: SmoothCall, scope: Scope) -> tuple[Smooth, list[float]]:
    """The smooth, and its variables' means in the fitted rows. Times count as days."""
    days = (as_numeric(x.tree) for x in call.variables)
    columns, key = [scope.numbers(node) for node in days], f"{call.name}, k={call.k}"
    by: Any = _by(call.by, scope) if call.by else None
    if scope.fitting:
        weights = np.broadcast_to(1.0, len(scope.rows)) if scope.weights is None else scope.weights
        skips_first = isinstance(by, Factor) and by.ordered and len(by.levels) > 1
        scope.state.transforms[key] = _learnt(call, columns, weights) | {"skips_first": skips_first}
    learnt = scope.state.transforms[key]
    with blaming_options(call.name):
        spline, means = ThinPlate.from_json(learnt), [*map(float, learnt["means"])]
    variables = (Part(x.name, own, False) for x, own in zip(call.variables, columns, strict=True))
    part = Part(call.by.name, by, bool(learnt["skips_first"])) if call.by else None
    return Smooth(call.name, tuple(variables), part, spline), means


def _by(variable: Variable, scope: Scope) -> Any:
    if not isinstance(value := scope.value(variable.tree), Factor):
        return scope.as_numbers(variable.tree, value)
    if scope.fitting:
        check_declared(variable.name, value, has_baseline=False)
    else:
        require_known(variable.name, value, scope)
    return value


def _learnt(call: SmoothCall, columns: list[np.ndarray], weights: np.ndarray) -> dict[str, Any]:
    points = _unpacked(thinned(distinct(mapped(_packed, *columns)), MOST_POINTS))
    _check_points(call, points)
    k = min(call.k or DEFAULT_K[len(columns)], len(points))
    if call.k and k < call.k:
        message = f"`{call.name}` has only {k} different values, so k is {k} and not {call.k}."
        warnings.warn(message, stacklevel=1)
    spline = ThinPlate.through(points, k)
    if spline.size < k - 1 - len(columns):
        advice = "Correct or remove them, or transform the column, as in s(log(x))."
        message = f"`{call.name}` has values so far from the rest that the curve cannot bend there."
        if not spline.size:
            raise DataError(f"{message} {advice}")
        warnings.warn(f"{message} {advice}", stacklevel=1)
    grid = _grid(columns, spline.size)
    masses = grid.masses(columns, weights)
    spline = spline.orthogonal_over(grid.points, masses)
    return spline.to_json() | {"means": (masses @ grid.points).tolist()}


def _check_points(call: SmoothCall, points: np.ndarray) -> None:
    typed = [as_typed(variable.name) for variable in call.variables]
    if len(points) < (least := len(typed) + 2):
        raise DataError(
            f"`{call.name}` needs {least} or more different values, and the rows used have "
            f"{len(points)}. Write {' * '.join(typed)} in its place."
        )
    with np.errstate(all="ignore"):
        sds = np.where(np.ptp(points, axis=0), points.std(0), 0)
    if not np.isfinite(sds).all():
        raise DataError(
            f"`{call.name}` meets a number too large to square. If it stands for a missing value, "
            "mark it as one. Otherwise rescale the column."
        )
    centred = points - points.mean(0)
    if not sds.all() or np.linalg.matrix_rank(centred / sds, rtol=1e-6) < len(sds):
        raise DataError(
            f"The points of `{call.name}` lie on one line, so they do not determine a surface. "
            f"Write s({typed[sds.argmax()]})."
        )
    if sds.max() > UNLIKE_SCALES * sds.min():
        warnings.warn(
            f"`{call.name}` is as smooth in one direction as in the other, but the sds of its "
            f"variables are {sds[0]:.3g} and {sds[1]:.3g}. Unless they share a unit, write "
            f"s(scale({typed[0]}), scale({typed[1]})).",
            stacklevel=1,
        )


def _lines(smooth: Smooth, means: list[float], terms: list[Term]) -> Iterator[Term]:
    """The smooth's unpenalised terms that `terms` lack: its lines, and a numeric `by` itself."""
    by, rows = smooth.by, len(smooth)
    if by and not smooth.levels and not _spans(terms, [by]):
        yield Term((by,), rows)
    for variable, mean in zip(smooth.variables, means, strict=True):
        if _spans(terms, [variable, *filter(None, [by])]):
            continue
        centred = mapped(np.subtract, variable.value, np.broadcast_to(mean, rows))
        parts = [Part(f"linear({variable.name})", centred, False)]
        if by:
            has_baseline = bool(smooth.levels) and _spans(terms, [variable])
            parts.append(replace(by, reduced=by.reduced or has_baseline))
        yield Term(tuple(parts), rows)


def _spans(terms: list[Term], parts: list[Part]) -> bool:
    """Whether a term is the product of these, alone or in every level of some other factors."""
    wanted = sorted(map(_identity, parts))

    def essential(term: Term) -> list[tuple[str, bool]]:
        pairs = ((_identity(part), part.reduced) for part in term.parts)
        return sorted(own for own, reduced in pairs if own in wanted or reduced or not own[1])

    return wanted in map(essential, terms)


def _identity(part: Part) -> tuple[str, bool]:
    """Its variable's name, and whether it is a factor. `x` and `linear(x)` are the same."""
    name = part.name
    for wrapper in ("linear(", "as_numeric("):
        name = name.removeprefix(wrapper)[:-1] if name.startswith(wrapper) else name
    return name, isinstance(part.value, Factor)


def _grid(columns: list[np.ndarray], size: int) -> Grid:
    """A grid fine enough to interpolate the wiggliest of `size` basis functions."""
    return Grid.over(columns, max(2048, 64 * size) if len(columns) == 1 else 96 + size // 2)


def _packed(x: np.ndarray, z: np.ndarray | None = None) -> np.ndarray:
    """One number for each point, which can be sorted: a complex one, for two variables."""
    return x if z is None else x + 1j * z


def _unpacked(points: np.ndarray) -> np.ndarray:
    """The inverse of `_packed`, with axes (point, variable)."""
    return np.ascontiguousarray(points).view(float).reshape(len(points), -1)
