"""The fixed terms as the sampler reads them, and the map from its coefficients to those written."""

from collections import defaultdict
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.models.regression.terms import Term


@dataclass(frozen=True)
class Design:
    """How a row meets the vector of sampled coefficients, which multiply standardised columns.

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

    def predict(self, b: Array, row: dict[str, Array]) -> Array:
        """The linear predictor of one row. A code counts from 1, and 0 is a baseline."""
        total = jnp.zeros((), b.dtype) if self.intercept is None else b[self.intercept]
        if "x" in row:
            total += row["x"] @ b[self.slopes]
        if "codes" in row:
            total += jnp.pad(b, (1, 0))[row["codes"]].sum()
        if "slope_codes" in row:
            total += (jnp.pad(b, (1, 0))[row["slope_codes"]] * row["slope_values"]).sum()
        return total

    def as_written(self, b: np.ndarray, location: np.ndarray, unit: float) -> np.ndarray:
        """The coefficients, along the last axis, whose predictor is `location + unit * predict`."""
        raw = b * (unit / self.scales)
        return raw + (location - raw @ self.centres)[..., None] * self.constant

    def counterpart(self, term: Term, name: str) -> np.ndarray | None:
        """The sampled coefficients whose predictor is the column `name` of `term`, if any are."""
        if not term.parts:
            return self.constant if self.constant.any() else None
        if name in self.names:
            position = self.names.index(name)
            direction = self.constant * self.centres[position]
            direction[position] += self.scales[position]
            return direction
        others = [other for other in term.names if other != name]
        if term.is_constant and self.constant.any() and {*others} <= {*self.names}:
            return self.constant - np.isin(self.names, others)
        return None


def build_design(terms: list[Term], weights: np.ndarray) -> tuple[Design, dict[str, np.ndarray]]:
    """The design, and its arrays in 32 bits.

    Columns are standardised in float64, so that an offset such as a year costs no precision.
    """
    sizes = [term.size for term in terms]
    starts = np.cumsum([0, *sizes])
    constant = np.repeat([float(term.is_constant) for term in terms], sizes)
    means, centres, scales = np.zeros(starts[-1]), np.zeros(starts[-1]), np.ones(starts[-1])
    centred, columns = bool(constant.any()), defaultdict[str, list[np.ndarray]](list)
    slopes, intercept = [], None
    for term, start in zip(terms, starts, strict=False):
        if not term.parts:
            intercept = int(start)
        elif not term.is_coded:
            for i, column in enumerate(term.columns(), start):
                means[i], scales[i] = standardise(column, weights, centred)
                columns["x"].append(((column - means[i]) / scales[i]).astype(np.float32))
                slopes.append(i)
        else:
            for own, values in term.entries():
                codes = np.where(own, start + own, 0).astype(np.int32)
                columns["slope_codes" if term.is_numeric else "codes"].append(codes)
                if term.is_numeric:
                    used, *moments = _standardise_by_code(own, values, weights, centred)
                    means[start + used - 1], scales[start + used - 1] = moments
                    scaled = np.where(codes, values / scales[codes - 1], 0)
                    columns["slope_values"].append(scaled.astype(np.float32))
    centres[slopes] = means[slopes]
    names = [name for term in terms for name in term.names]
    design = Design(names, np.array(slopes, int), intercept, constant, means, centres, scales)
    return design, {name: np.column_stack(parts) for name, parts in columns.items()}


def standardise(column: np.ndarray, weights: np.ndarray, centred: bool) -> tuple[float, float]:
    """A column's centre and scale. One of 0 and 1 keeps its scale, like a factor's level."""
    varies = np.ptp(column[weights > 0]) > 0
    mean = np.average(column, weights=weights) if varies else column[weights.argmax()]
    spread = np.sqrt(np.average((column - mean * (centred and varies)) ** 2, weights=weights))
    is_indicator = ((column == 0) | (column == 1)).all()
    return float(mean * centred), float(spread if spread and not is_indicator else 1)


def _standardise_by_code(
    codes: np.ndarray, values: np.ndarray, weights: np.ndarray, centred: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The codes above 0 that occur, and `standardise` of each one's column, which is never built.

    That column is `values` in the code's rows, and 0 elsewhere.
    """
    totals = np.bincount(codes, weights)
    used, shares = np.flatnonzero(totals[1:]) + 1, totals / totals.sum()

    def mean_within(quantity: np.ndarray) -> np.ndarray:
        return np.bincount(codes, weights * quantity) / np.where(totals, totals, 1)

    within = mean_within(values)
    spread = mean_within((values - within[codes]) ** 2)
    squares = shares * (spread + within**2 * (1 - shares * centred))
    is_indicator = mean_within((values != 0) & (values != 1)) == 0
    scales = np.where(is_indicator | (squares == 0), 1, np.sqrt(squares))
    return used, (shares * within * centred)[used], scales[used]
