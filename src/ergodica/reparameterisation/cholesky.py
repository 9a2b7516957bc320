"""Normal variables with a sparse precision P = LLᵀ and mean P⁻¹h, from standard normals z:

    x = P⁻¹h + L⁻ᵀz

Arrays hold one problem on each index of their last axis, and may be NumPy's or JAX's.
"""

from typing import NamedTuple

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.reparameterisation.elimination import Elimination, Level


class NormalGradients(NamedTuple):
    """Gradients with respect to each argument of `SparseNormal`."""

    precision: np.ndarray
    pull: np.ndarray
    z: np.ndarray


class _Columns(NamedTuple):
    """One level's columns of L, on and below the diagonal, and its entries of L⁻¹h.

    A negative pivot is replaced by its absolute value, and its sign is kept in `signs`.
    """

    diagonal: Array
    signs: Array
    below: Array
    solved: Array


class SparseNormal:
    """x for standard normals z, given P's entries in the `plan`'s slots and the `pull` h.

    `log_jacobian` is log|∂x/∂z|.
    """

    def __init__(self, plan: Elimination, precision: Array, pull: Array, z: Array) -> None:
        xp, self._plan, self._z = namespace(precision), plan, z
        self._columns: list[_Columns] = []
        self.log_jacobian = xp.zeros_like(z[0])
        for rows, slots, owners, columns, (left, right, updated) in plan.levels:
            diagonal, signs = xp.sqrt(abs(precision[rows])), xp.sign(precision[rows])
            below, solved = precision[slots] / diagonal[owners], pull[rows] / diagonal
            precision = add_at(precision, updated, -below[left] * below[right])
            pull = add_at(pull, columns, -below * solved[owners])
            self.log_jacobian -= xp.log(diagonal).sum(0)
            self._columns.append(_Columns(diagonal, signs, below, solved))
        x = xp.zeros_like(z)
        if len(plan.dense):
            padded = xp.concatenate([precision, xp.zeros_like(precision[:1])])
            self._inverse = _inverse_factors(xp.moveaxis(padded[plan.dense_slots], -1, 0))
            self._mean = _times(self._inverse.mT, _times(self._inverse, pull[plan.dense]))
            x = add_at(x, plan.dense, self._mean + _times(self._inverse.mT, z[plan.dense]))
            self.log_jacobian += xp.log(xp.linalg.diagonal(self._inverse)).sum(1)
        for level, own in self._levels[::-1]:
            rest = add_at(own.solved + z[level.rows], level.owners, -own.below * x[level.columns])
            x = add_at(x, level.rows, rest / own.diagonal)
        self.x = x

    def z_at(self, x: np.ndarray) -> np.ndarray:
        """The standard normals that would give this x, in NumPy."""
        plan, way, z = self._plan, x - self.x, self._z.copy()
        for level, own in self._levels:
            on_diagonal = own.diagonal * way[level.rows]
            z[level.rows] += add_at(on_diagonal, level.owners, own.below * way[level.columns])
        if len(plan.dense):
            z[plan.dense] += _times(np.linalg.inv(self._inverse).mT, way[plan.dense])
        return z

    def pull_back(self, by_x: np.ndarray, weight: float) -> NormalGradients:
        """The gradients of by_x·x + weight·log_jacobian, in NumPy."""
        plan, by_z = self._plan, np.zeros_like(by_x)
        for level, own in self._levels:  # L⁻¹ by_x
            by_z[level.rows] = step = by_x[level.rows] / own.diagonal
            by_x = add_at(by_x, level.columns, -own.below * step[level.owners])
        slots = len(by_x) + len(plan.edges) + 1
        found = NormalGradients(np.zeros((slots, by_x.shape[1])), np.zeros_like(by_x), by_z)
        if len(plan.dense):
            self._pull_back_dense(by_x[plan.dense], weight, found)
        for level, own in self._levels[::-1]:
            self._pull_back_level(level, own, weight, found)
        return found._replace(precision=found.precision[:-1])

    @property
    def _levels(self) -> list[tuple[Level, _Columns]]:
        return list(zip(self._plan.levels, self._columns, strict=True))

    def _pull_back_dense(self, by_x: np.ndarray, weight: float, found: NormalGradients) -> None:
        """The dense block's gradients, by dL = LΦ(L⁻¹ dP L⁻ᵀ), where Φ keeps the lower triangle and
        halves the diagonal."""
        dense, inverse, unit = self._plan.dense, self._inverse, np.eye(len(by_x))
        found.z[dense] = by_z = _times(inverse, by_x)
        found.pull[dense] = by_pull = _times(inverse.mT, by_z)
        halved = (_outer(self._z[dense], by_z) + weight * unit) * (np.tri(len(unit)) - unit / 2)
        by_matrix = -_outer(by_pull, self._mean) - inverse.mT @ halved @ inverse
        both_sides = by_matrix + by_matrix.mT * (1 - unit)
        found.precision[self._plan.dense_slots] = np.moveaxis(both_sides, 0, -1)

    def _pull_back_level(
        self, level: Level, own: _Columns, weight: float, found: NormalGradients
    ) -> None:
        rows, slots, owners, columns, (left, right, updated) = level
        by_z, later = found.z[rows], found.pull[columns]
        by_below = -by_z[owners] * self.x[columns] - later * own.solved[owners]
        by_below = add_at(by_below, left, -found.precision[updated] * own.below[right])
        by_below = add_at(by_below, right, -found.precision[updated] * own.below[left])
        by_solved = add_at(by_z, owners, -later * own.below)
        by_log_diagonal = -weight - by_z * self.x[rows] * own.diagonal - by_solved * own.solved
        by_log_diagonal = add_at(by_log_diagonal, owners, -by_below * own.below)
        found.pull[rows] = by_solved / own.diagonal
        found.precision[slots] = by_below / own.diagonal[owners]
        found.precision[rows] = own.signs * by_log_diagonal / (2 * own.diagonal**2)


def add_at(array: Array, rows: np.ndarray, values: Array) -> Array:
    """A copy of a matrix with `values` added to these rows, which may repeat."""
    if not isinstance(array, np.ndarray):
        return array.at[rows].add(values.astype(array.dtype))
    places = (rows[:, None] * array.shape[1] + np.arange(array.shape[1])).ravel()
    return array + np.bincount(places, values.ravel(), array.size).reshape(array.shape)


def _inverse_factors(matrices: Array) -> Array:
    """L⁻¹ for each matrix of a stack, and NaN for one that is not positive definite."""
    if not isinstance(matrices, np.ndarray):
        linalg = namespace(matrices).linalg
        return linalg.inv(linalg.cholesky(matrices))
    from scipy.linalg.lapack import dpotrf, dtrtri

    inverses = np.full(matrices.shape, np.nan)
    for inverse, matrix in zip(inverses, matrices, strict=True):
        lower, failed = dpotrf(matrix, lower=True)
        if not failed:
            inverse[:] = dtrtri(lower, lower=True)[0]
    return inverses


def _times(matrices: Array, columns: Array) -> Array:
    return (matrices @ columns.T[..., None])[..., 0].T


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return left.T[:, :, None] * right.T[:, None, :]
