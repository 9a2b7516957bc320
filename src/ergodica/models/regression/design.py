"""The arrays that the sampler reads, and the map from its coefficients to those as written."""

from dataclasses import dataclass
from typing import Any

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
        centres: what was subtracted from each coefficient's column.
        scales: what each was then divided by.
    """

    names: list[str]
    slopes: np.ndarray
    intercept: int | None
    constant: np.ndarray
    centres: np.ndarray
    scales: np.ndarray

    def predict(self, b: Array, row: dict[str, Array]) -> Array:
        """The linear predictor of one row. A code counts from 1, and 0 is a baseline."""
        total = jnp.zeros((), b.dtype) if self.intercept is None else b[self.intercept]
        if "x" in row:
            total += row["x"] @ b[self.slopes]
        if "codes" in row:
            total += jnp.pad(b, (1, 0))[row["codes"]].sum()
        return total

    def as_written(self, b: Any, location: float, unit: float) -> Any:
        """The coefficients whose predictor is `location + unit * predict(b, row)`.

        `b` is a JAX vector, or NumPy draws with the coefficients along the last axis.
        """
        raw = b * (unit / self.scales).astype(b.dtype)
        shift = location - raw @ self.centres.astype(b.dtype)
        return raw + shift[..., None] * self.constant.astype(b.dtype)


def build_design(terms: list[Term], rows: int) -> tuple[Design, dict[str, np.ndarray]]:
    """The design, and its arrays: `x` in float32 and `codes` in int32, where there are any."""
    sizes = [term.size for term in terms]
    starts = np.cumsum([0, *sizes[:-1]])
    slopes = np.flatnonzero(np.repeat([term.is_numeric for term in terms], sizes))
    constant = np.repeat([float(term.is_constant) for term in terms], sizes)
    centres, scales = np.zeros(sum(sizes)), np.ones(sum(sizes))
    x, centres[slopes], scales[slopes] = _matrix(terms, rows, centred=bool(constant.any()))
    names = [name for term in terms for name in term.names]
    intercept = next(
        (int(s) for s, term in zip(starts, terms, strict=True) if not term.parts), None
    )
    arrays = {"x": x, "codes": _codes(terms, starts, rows)}
    design = Design(names, slopes, intercept, constant, centres, scales)
    return design, {name: array for name, array in arrays.items() if array.size}


def _matrix(terms: list[Term], rows: int, centred: bool) -> tuple[np.ndarray, ...]:
    """Columns are standardised in float64, so that an offset such as a year costs no precision."""
    numeric = [term for term in terms if term.is_numeric]
    width = sum(term.size for term in numeric)
    x, centres, scales = np.empty((rows, width), np.float32), np.zeros(width), np.ones(width)
    for i, column in enumerate(column for term in numeric for column in term.columns()):
        centres[i] = column.mean() if centred else 0.0
        scales[i] = _scale(column, centred)
        x[:, i] = (column - centres[i]) / scales[i]
    return x, centres, scales


def _scale(column: np.ndarray, centred: bool) -> float:
    """A column of 0 and 1 keeps its scale, like a factor's level."""
    if np.isin(column, (0, 1)).all():
        return 1.0
    return float(column.std() if centred and np.ptp(column) else np.sqrt(np.mean(column**2)))


def _codes(terms: list[Term], starts: np.ndarray, rows: int) -> np.ndarray:
    coded = [(t, s) for t, s in zip(terms, starts, strict=True) if t.parts and not t.is_numeric]
    codes = np.empty((rows, len(coded)), np.int32)
    for i, (term, start) in enumerate(coded):
        own = term.codes()
        codes[:, i] = np.where(own, start + own, 0)
    return codes
