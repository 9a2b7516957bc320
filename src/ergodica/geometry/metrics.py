"""A metric G, held as a square factor F with FFᵀ = G⁻¹: dense, or a diagonal plus low rank."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ergodica.backend.lazy import pytree

RANK_STEP = 8


class MetricFactor(ABC):
    """A square matrix F, whose `@` takes NumPy or JAX arrays, and factors of its own kind."""

    kind: ClassVar[str]
    __array_ufunc__ = None  # so that `array @ factor` comes here

    @classmethod
    @abstractmethod
    def of_diagonal(cls, diagonal: np.ndarray) -> Self: ...

    @property
    @abstractmethod
    def T(self) -> Self: ...

    @abstractmethod
    def __rmatmul__(self, rows: Any) -> Any: ...

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, MetricFactor):
            return self._times(other)
        return self.T.__rmatmul__(other.T).T

    @abstractmethod
    def _times(self, other: Any) -> Self: ...

    @abstractmethod
    def inverse(self) -> Self: ...

    @abstractmethod
    def row_norms(self) -> np.ndarray:
        """The square roots of FFᵀ's diagonal: the parameters' sds, if G is their precision."""

    @abstractmethod
    def singular_values(self) -> np.ndarray: ...

    @abstractmethod
    def aligned(self) -> Self:
        """The factor of the same metric whose axes lie closest to the parameters' own.

        Skew and bounds usually belong to single parameters, and a speed limit acts along axes.
        """

    @abstractmethod
    def condition(self) -> float:
        """The condition number, once each row has length 1."""


@pytree
@dataclass(frozen=True, eq=False)
class Dense(MetricFactor):
    kind = "dense"

    factor: np.ndarray

    @classmethod
    def of_diagonal(cls, diagonal: np.ndarray) -> Self:
        return cls(np.diag(diagonal))

    @property
    def T(self) -> "Dense":
        return Dense(self.factor.T)

    def __rmatmul__(self, rows: Any) -> Any:
        flat = rows.reshape(-1, rows.shape[-1])  # NumPy would multiply a stack piece by piece
        return (flat @ self.factor).reshape(rows.shape)

    def _times(self, other: "Dense") -> "Dense":
        return Dense(self.factor @ other.factor)

    def inverse(self) -> "Dense":
        return Dense(np.linalg.inv(self.factor))

    def row_norms(self) -> np.ndarray:
        return np.linalg.norm(self.factor, axis=1)

    def singular_values(self) -> np.ndarray:
        return np.linalg.svd(self.factor, compute_uv=False)

    def aligned(self) -> "Dense":
        scales = self.row_norms()[:, None]
        axes, lengths, _ = np.linalg.svd(self.factor / scales)
        return Dense(scales * (axes * lengths) @ axes.T)

    def condition(self) -> float:
        return float(np.linalg.cond(self.factor / self.row_norms()[:, None], 1))


@pytree
@dataclass(frozen=True, eq=False)
class LowRank(MetricFactor):
    """diag(diagonal) + left @ right.T, for a matrix that is too large to write out."""

    kind = "low-rank"

    diagonal: np.ndarray
    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of_diagonal(cls, diagonal: np.ndarray) -> Self:
        nothing = np.zeros((len(diagonal), 0), diagonal.dtype)
        return cls(diagonal, nothing, nothing)

    @classmethod
    def stretching(cls, axes: np.ndarray, factors: np.ndarray) -> Self:
        """The matrix that scales by `factors` along orthonormal `axes`, and by 1 elsewhere."""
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
        flat = rows.reshape(-1, rows.shape[-1])
        return scaled + (flat @ self.left @ self.right.T).reshape(rows.shape)

    def _times(self, other: "LowRank") -> "LowRank":
        left = np.hstack([self.left, self @ other.left])
        right = np.hstack([other.diagonal[:, None] * self.right, other.right])
        return LowRank(self.diagonal * other.diagonal, left, right)

    def inverse(self) -> "LowRank":
        left, right = (side / self.diagonal[:, None] for side in (self.left, self.right))
        core = np.linalg.inv(np.eye(self.rank) + self.right.T @ left)  # Woodbury's identity
        return LowRank(1 / self.diagonal, -left @ core, right)

    def row_norms(self) -> np.ndarray:
        cross = 2 * self.diagonal[:, None] * self.right + self.left @ (self.right.T @ self.right)
        return np.sqrt(abs(self.diagonal**2 + np.vecdot(self.left, cross)))

    def singular_values(self) -> np.ndarray:
        """An approximation: those on the span of the low-rank part, and the rows' norms."""
        image = self @ orthonormal(np.hstack([self.left, self.right]))
        return np.hstack([np.sqrt(abs(np.linalg.eigvalsh(image.T @ image))), self.row_norms()])

    def aligned(self) -> "LowRank":
        """It is aligned already, so only its rank is padded, for compiled code to be reused."""
        used = self.left.any(0)
        padding = ((0, 0), (0, -used.sum() % RANK_STEP))
        left, right = (np.pad(side[:, used], padding) for side in (self.left, self.right))
        return LowRank(self.diagonal, left, right)

    def condition(self) -> float:
        """Taken as 1, since the warm-up bounds its stretches."""
        return 1.0


def orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis of the columns' span, without the directions that are lost in rounding."""
    lengths = np.linalg.norm(columns, axis=0)
    columns = columns[:, lengths > 0] / lengths[lengths > 0]
    squares, axes = np.linalg.eigh(columns.T @ columns)
    kept = squares > 1e-8
    return columns @ (axes[:, kept] / np.sqrt(squares[kept]))
