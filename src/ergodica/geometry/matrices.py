"""A square matrix too large to write out: a diagonal, plus a few outer products."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import numpy as np

RANK_STEP = 8


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LowRank:
    """diag(diagonal) + left @ right.T. It multiplies NumPy or JAX arrays as a matrix would."""

    diagonal: np.ndarray
    left: np.ndarray
    right: np.ndarray

    __array_ufunc__ = None  # so that `array @ self` comes here

    @classmethod
    def of_diagonal(cls, diagonal: np.ndarray) -> "LowRank":
        nothing = np.zeros((len(diagonal), 0), diagonal.dtype)
        return cls(diagonal, nothing, nothing)

    @classmethod
    def stretching(cls, axes: np.ndarray, factors: np.ndarray) -> "LowRank":
        """By these factors along orthonormal columns, and the identity elsewhere."""
        return cls(np.ones(len(axes)), axes * (factors - 1), axes)

    @property
    def rank(self) -> int:
        return self.left.shape[1]

    @property
    def T(self) -> "LowRank":
        return LowRank(self.diagonal, self.right, self.left)

    def __rmatmul__(self, rows: Any) -> Any:
        scaled = rows * self.diagonal.reshape((1,) * (rows.ndim - 1) + (-1,))
        if not self.rank:
            return scaled
        flat = rows.reshape(-1, rows.shape[-1])  # NumPy would multiply a stack piece by piece
        return scaled + (flat @ self.left @ self.right.T).reshape(rows.shape)

    def __matmul__(self, other: Any) -> Any:
        if not isinstance(other, LowRank):
            return self.T.__rmatmul__(other.T).T
        left = np.hstack([self.left, self @ other.left])
        right = np.hstack([other.diagonal[:, None] * self.right, other.right])
        return LowRank(self.diagonal * other.diagonal, left, right)

    def padded(self) -> "LowRank":
        """With a round rank, so that a slightly changed matrix needs no new compilation."""
        used = self.left.any(0)
        padding = ((0, 0), (0, -used.sum() % RANK_STEP))
        return LowRank(
            self.diagonal, *(np.pad(x[:, used], padding) for x in (self.left, self.right))
        )


Matrix: TypeAlias = np.ndarray | LowRank


def diagonal_like(matrix: Matrix, diagonal: np.ndarray) -> Matrix:
    return LowRank.of_diagonal(diagonal) if isinstance(matrix, LowRank) else np.diag(diagonal)


def inverse(matrix: Matrix) -> Matrix:
    if not isinstance(matrix, LowRank):
        return np.linalg.inv(matrix)
    left, right = (side / matrix.diagonal[:, None] for side in (matrix.left, matrix.right))
    core = np.linalg.inv(np.eye(matrix.rank) + matrix.right.T @ left)  # Woodbury's identity
    return LowRank(1 / matrix.diagonal, -left @ core, right)


def row_lengths(matrix: Matrix) -> np.ndarray:
    if not isinstance(matrix, LowRank):
        return np.linalg.norm(matrix, axis=1)
    diagonal, left, right = matrix.diagonal, matrix.left, matrix.right
    cross = 2 * diagonal[:, None] * right + left @ (right.T @ right)
    return np.sqrt(abs(diagonal**2 + np.vecdot(left, cross)))


def stretches(matrix: Matrix) -> np.ndarray:
    """The singular values. For a `LowRank`, those on the span of its outer products, and the
    lengths of its rows: a range that is a little too narrow."""
    if not isinstance(matrix, LowRank):
        return np.linalg.svd(matrix, compute_uv=False)
    span = orthonormal(np.hstack([matrix.left, matrix.right]))
    image = matrix @ span
    return np.hstack([np.sqrt(abs(np.linalg.eigvalsh(image.T @ image))), row_lengths(matrix)])


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis of the columns' span, without the directions that are lost in rounding."""
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns[:, lengths > 0] / lengths[lengths > 0]
    squares, axes = np.linalg.eigh(columns.T @ columns)
    kept = squares > 1e-8
    return columns @ (axes[:, kept] / np.sqrt(squares[kept]))
