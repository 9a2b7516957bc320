"""Each kind of term's columns of the design, held as codes and standardised numbers."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ergodica.backend.arrays import Array, namespace
from ergodica.errors import DataError
from ergodica.files.blocks import each, slices, summed
from ergodica.formula.factors import Factor
from ergodica.formula.grids import Grid
from ergodica.formula.smooths import Smooth
from ergodica.formula.terms import Group, Term


@dataclass(frozen=True)
class Design:
    """The fixed terms' columns, which are standardised for sampling.

    Attributes:
        names: each coefficient's, in the formula's order.
        slopes: the positions of those that multiply the matrix `row["x"]`.
        intercept: the position of the intercept, if there is one.
        constant: 1 for the coefficients that together act as an intercept, and otherwise 0.
        means: of each numeric coefficient's column, if something acts as an intercept.
        centres: what was subtracted from each column: its mean, unless it is stored as codes.
        scales: what each was then divided by.
    """

    names: list[str]
    slopes: np.ndarray
    intercept: int | None
    constant: np.ndarray
    means: np.ndarray
    centres: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, terms: list[Term]) -> "Design":
        """The design of the columns as they are written, neither centred nor scaled."""
        sizes, starts = [term.size for term in terms], _starts(terms)
        constant = np.repeat([float(term.is_constant) for term in terms], sizes)
        slopes = np.flatnonzero(np.repeat([bool(t.parts) and not t.is_coded for t in terms], sizes))
        intercept = next((at for t, at in zip(terms, starts, strict=False) if not t.parts), None)
        names, zeros = [name for term in terms for name in term.names], np.zeros(len(constant))
        return cls(names, slopes, intercept, constant, zeros, zeros, zeros + 1)

    def data(self, terms: list[Term], dtype: DTypeLike) -> dict[str, np.ndarray]:
        """The codes and numbers of a block of rows. A code is a position from 1, and 0 a baseline.

        Columns are standardised in float64, so that an offset such as a year costs no precision.
        """
        columns = defaultdict[str, list[np.ndarray]](list)
        for term, start in zip(terms, _starts(terms), strict=False):
            if term.is_coded and term.size:
                for own, values in term.entries():
                    codes = np.where(own, start + own, 0).astype(np.int32)
                    columns["slope_codes" if term.is_numeric else "codes"].append(codes)
                    if term.is_numeric:
                        scaled = np.where(codes, values / self.scales[codes - 1], 0)
                        columns["slope_values"].append(scaled.astype(dtype))
            elif term.parts:
                for i, column in enumerate(term.columns(), start):
                    scaled = (column - self.means[i]) / self.scales[i]
                    columns["x"].append(scaled.astype(dtype))
        return {name: np.array(parts).T for name, parts in columns.items()}

    def as_written(self, b: np.ndarray, location: np.ndarray, unit: float) -> np.ndarray:
        """The coefficients on the formula's scale, from the sampled ones `b` along the last axis.

        The predictor as written is `location` plus `unit` times the sampled one.
        """
        raw = b * (unit / self.scales)
        return raw + (location - raw @ self.centres)[..., None] * self.constant


@dataclass(frozen=True)
class GroupDesign:
    """A group term's columns. Its coefficients lie effect by effect, and then level by level.

    Attributes:
        key: the prefix of its keys in the data.
        order: of the effects, by their positions in the formula.
        centres: what is subtracted from each effect's column.
        scales: what it is then divided by.
    """

    key: str
    levels: int
    order: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    only_intercept: bool

    @classmethod
    def as_written(cls, key: str, group: Group) -> "GroupDesign":
        count, plain = len(group.effects), not any(term.parts for term in group.terms if term.size)
        return cls(
            key, len(group.factor.levels), np.arange(count), np.zeros(count), np.ones(count), plain
        )

    @property
    def size(self) -> int:
        return len(self.order) * self.levels

    def data(self, group: Group, dtype: DTypeLike) -> dict[str, np.ndarray]:
        """The levels' codes, and any standardised slopes' columns, for a block of rows."""
        codes = {f"{self.key}.code": group.factor.codes.astype(np.int32)}
        if self.only_intercept:
            return codes
        return codes | {f"{self.key}.x": np.column_stack(self.columns(group)).astype(dtype)}

    def columns(self, group: Group) -> list[np.ndarray]:
        columns = group.columns()
        moments = zip(self.order, self.centres, self.scales, strict=True)
        return [(columns[i] - centre) / scale for i, centre, scale in moments]


@dataclass(frozen=True)
class SmoothDesign:
    """A smooth's columns. Its coefficients lie curve by curve.

    Attributes:
        key: the prefix of its keys in the data.
        width: how many functions a curve has.
        levels: how many curves a factor `by` gives it, or 0.
        scale: what a numeric `by` is divided by.
        grid: if given, a row holds only its position there.
        tables: the basis at the grid's points, in each precision.
    """

    key: str
    width: int
    levels: int
    scale: float = 1.0
    grid: Grid | None = None
    tables: dict[np.dtype, np.ndarray] = field(default_factory=dict)

    @classmethod
    def as_written(cls, key: str, smooth: Smooth) -> "SmoothDesign":
        return cls(key, smooth.spline.size, len(smooth.levels))

    @classmethod
    def tabulated(cls, key: str, smooth: Smooth, weights: np.ndarray) -> "SmoothDesign":
        """The design with the basis tabulated on a grid, unless that has more points than rows."""
        grid, design = smooth.grid(), cls.as_written(key, smooth)
        if smooth.by and not smooth.levels:
            _, (scale,) = standardise(Term((smooth.by,), len(smooth)), weights, centred=False)
            design = replace(design, scale=float(scale))
        if len(grid.points) > len(smooth):
            return design
        table = smooth.spline(grid.points)
        tables = {np.dtype(dtype): table.astype(dtype) for dtype in (np.float32, np.float64)}
        return replace(design, grid=grid, tables=tables)

    @property
    def size(self) -> int:
        return max(1, self.levels) * self.width

    def data(self, smooth: Smooth, dtype: DTypeLike) -> dict[str, np.ndarray]:
        """The positions on the grid, or else the basis, and any `by`, for a block of rows."""
        x = self.grid.positions(smooth.columns) if self.grid else smooth.basis()
        data, by = {"x": x.astype(dtype)}, smooth.by
        if by and isinstance(by.value, Factor):
            data["code"] = (by.value.codes - by.reduced).clip(0).astype(np.int32)
            data |= {"by": (by.value.codes > 0).astype(dtype)} if by.reduced else {}
        elif by:
            data["by"] = (np.asarray(by.value) / self.scale).astype(dtype)
        return {f"{self.key}.{name}": column for name, column in data.items()}

    def columns(self, data: dict[str, Array]) -> Array:
        """The basis functions times any numeric `by`, for one row or many, in NumPy or JAX."""
        x, by = data[f"{self.key}.x"], data.get(f"{self.key}.by")
        if self.grid:
            x = self.grid.interpolated(namespace(x).asarray(self.tables[x.dtype]), x)
        return x if by is None else x * by[..., None]

    def corners(self, data: dict[str, np.ndarray]) -> list[tuple[np.ndarray, Any]]:
        """The grid points around each row, each with its interpolation weight times any `by`."""
        assert self.grid
        by = data.get(f"{self.key}.by", 1.0)
        return [(at, share * by) for at, share in self.grid.corners(data[f"{self.key}.x"])]


def build_design(terms: list[Term], weights: np.ndarray) -> Design:
    """The fixed terms' design, with each numeric column's weighted mean and sd."""
    design = Design.of(terms)
    means, centres, scales = design.means.copy(), design.centres.copy(), design.scales.copy()
    centred = bool(design.constant.any())
    for term, start in zip(terms, _starts(terms), strict=False):
        own = slice(start, start + term.size)
        if term.is_numeric:
            measure = _standardise_by_code if term.is_coded else standardise
            means[own], scales[own] = measure(term, weights, centred)
    if (overflows := ~np.isfinite(means + scales)).any():
        raise DataError(
            f"`{design.names[overflows.argmax()]}` holds a number too large to square. If it "
            "stands for a missing value, mark it as one. Otherwise rescale the column."
        )
    centres[design.slopes] = means[design.slopes]
    return replace(design, means=means, centres=centres, scales=scales)


def _starts(terms: list[Term]) -> list[int]:
    return [0, *accumulate(term.size for term in terms)]


def standardise(term: Term | Group, weights: np.ndarray, centred: bool) -> np.ndarray:
    """The centres and the scales of a term's columns. A column of 0 and 1 is not scaled."""

    def survey(some: Term | Group, weights: np.ndarray) -> np.ndarray:
        counted = slice(None) if weights.min() > 0 else weights > 0
        return np.array(
            [
                (*_ends(x[counted]), np.sum(x * weights), _is_not_indicator(x))
                for x in some.columns()
            ]
        )

    def squares(some: Term | Group, weights: np.ndarray) -> np.ndarray:
        pairs = zip(some.columns(), means * (centred & varies), strict=True)
        return np.array([np.sum((x - origin) ** 2 * weights) for x, origin in pairs])

    total, (lows, highs, sums, odd) = weights.sum(), np.array([*each(survey, term, weights)]).T
    varies = lows.min(1) < highs.max(1)
    means = np.where(varies, sums.sum(1) / total, lows.min(1))
    spreads = np.sqrt(summed(squares, term, weights) / total)
    return np.array([means * centred, np.where((spreads > 0) & odd.any(1), spreads, 1)])


def _ends(column: np.ndarray) -> tuple[float, float]:
    return column.min(initial=np.inf), column.max(initial=-np.inf)


def _is_not_indicator(column: np.ndarray) -> bool:
    """Whether it holds anything but 0 and 1."""
    return column[0] not in (0, 1) or bool(((column != 0) & (column != 1)).any())


def _standardise_by_code(term: Term, weights: np.ndarray, centred: bool) -> np.ndarray:
    """`standardise`, for columns that are never built, since most of their rows are 0."""

    def totals(quantity: Callable[[np.ndarray, np.ndarray], Any]) -> np.ndarray:
        sums = np.zeros(term.size + 1)
        for rows in slices(len(term)):
            for codes, values in term[rows].entries():
                np.add.at(sums, codes, weights[rows] * quantity(codes, values))
        return sums

    sizes = totals(lambda codes, values: 1.0)
    shares, sizes = sizes / weights.sum(), np.where(sizes, sizes, 1)
    within = totals(lambda codes, values: values) / sizes
    spread = totals(lambda codes, values: (values - within[codes]) ** 2) / sizes
    squares = shares * (spread + within**2 * (1 - shares * centred))
    is_indicator = totals(lambda codes, values: (values != 0) & (values != 1)) == 0
    scales = np.where(is_indicator | (squares <= 0), 1, np.sqrt(squares.clip(0)))
    return np.array([shares * within * centred, scales])[:, 1:]
