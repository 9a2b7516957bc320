"""Changes of coordinates, from the position z in which a sampler moves to the model's theta."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.backend.lazy import pytree
from ergodica.geometry.metrics import Dense, LowRank, MetricFactor


class Transform(Protocol):
    """A bijection, and a pytree of its arrays. Points have their coordinates on the last axis."""

    def theta(self, position: Array) -> Array: ...

    def position(self, theta: np.ndarray) -> np.ndarray: ...

    def pull_back(self, position: Array, gradient: Array) -> Array:
        """The log density's gradient in the position, from its gradient in theta."""

    def stored(self) -> dict[str, np.ndarray]:
        """Its arrays by name, for a checkpoint."""

    def astype(self, dtype: np.dtype) -> "Transform": ...


@pytree
@dataclass(frozen=True)
class Identity:
    def theta(self, position: Array) -> Array:
        return position

    def position(self, theta: np.ndarray) -> np.ndarray:
        return theta

    def pull_back(self, position: Array, gradient: Array) -> Array:
        return gradient

    def stored(self) -> dict[str, np.ndarray]:
        return {}

    def astype(self, dtype: np.dtype) -> "Identity":
        return self


@pytree
@dataclass(frozen=True, eq=False)
class Preconditioner:
    """theta = origin + factor·z, under which a normal with that mean and metric is standard."""

    origin: np.ndarray
    factor: MetricFactor

    @classmethod
    def restored(cls, stored: dict[str, np.ndarray]) -> "Preconditioner":
        parts = {name: array for name, array in stored.items() if name != "origin"}
        return cls(stored["origin"], Dense(**parts) if "factor" in parts else LowRank(**parts))

    def stored(self) -> dict[str, np.ndarray]:
        return {"origin": self.origin, **vars(self.factor)}

    def astype(self, dtype: np.dtype) -> "Preconditioner":
        return self.restored({name: x.astype(dtype) for name, x in self.stored().items()})

    @cached_property
    def inverse(self) -> MetricFactor:
        return self.factor.inverse()

    @cached_property
    def sds(self) -> np.ndarray:
        return self.factor.row_norms()

    def theta(self, position: Array) -> Array:
        return self.origin + position @ self.factor.T

    def position(self, theta: np.ndarray) -> np.ndarray:
        return (theta - self.origin) @ self.inverse.T

    def pull_back(self, position: Array, gradient: Array) -> Array:
        return gradient @ self.factor

    def resolution(self, dtype: np.dtype) -> float:
        """The most that rounding a typical theta to `dtype` changes a coordinate of z."""
        with np.errstate(over="ignore"):
            spacing = np.spacing((abs(self.origin) + self.sds).astype(dtype)).astype(float)
        return float((self.inverse @ self.factor.of_diagonal(spacing)).row_norms().max())
