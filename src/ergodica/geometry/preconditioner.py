"""Preconditioning as a change of coordinates."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ergodica.geometry.matrices import LowRank, Matrix, inverse, row_lengths


@dataclass(frozen=True, eq=False)
class Frame:
    """theta = origin + factor·z. Arrays of points have their coordinates on the last axis."""

    origin: np.ndarray
    factor: Matrix

    @classmethod
    def aligned(cls, origin: np.ndarray, factor: Matrix) -> "Frame":
        """The frame with the same covariance whose axes lie closest to the parameters' own.

        Skew and bounds usually belong to single parameters, and a speed limit acts along axes.
        """
        if isinstance(factor, LowRank):  # whose stretches are symmetric already
            return cls(origin, factor.padded())
        scales = np.linalg.norm(factor, axis=1, keepdims=True)
        axes, lengths, _ = np.linalg.svd(factor / scales)
        return cls(origin, scales * (axes * lengths) @ axes.T)

    @cached_property
    def inverse(self) -> Matrix:
        return inverse(self.factor)

    @cached_property
    def sds(self) -> np.ndarray:
        return row_lengths(self.factor)

    @property
    def is_dense(self) -> bool:
        return not isinstance(self.factor, LowRank)

    def theta(self, z: np.ndarray) -> np.ndarray:
        return self.origin + z @ self.factor.T

    def whiten(self, theta: np.ndarray) -> np.ndarray:
        return (theta - self.origin) @ self.inverse.T
