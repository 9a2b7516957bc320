"""Weighted means and sds that can be merged, so that a run need not keep its draws."""

from typing import NamedTuple

import numpy as np

from ergodica.diagnostics.columns import column_blocks


class Moments(NamedTuple):
    weight: float
    squared_weight: float
    mean: np.ndarray
    squares: np.ndarray
    """The weighted sum of squared deviations from the mean."""

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray | None = None) -> "Moments":
        """The moments of values with axes (chain, draw, column)."""
        flat = values.reshape(-1, values.shape[-1])
        weights = np.ones(len(flat)) if weights is None else weights.ravel().astype(float)
        blocks = column_blocks(flat)
        with np.errstate(all="ignore"):
            means = [weights @ block / weights.sum() for block in blocks]
            squares = [weights @ (x - mean) ** 2 for x, mean in zip(blocks, means, strict=True)]
        return cls(weights.sum(), float(weights @ weights), np.hstack(means), np.hstack(squares))

    def merged(self, other: "Moments") -> "Moments":
        """The moments of both samples together (Chan, Golub and LeVeque 1979)."""
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, shift = self.weight + other.weight, other.mean - self.mean
        squares = self.squares + other.squares + shift**2 * self.weight * other.weight / weight
        mean = self.mean + shift * other.weight / weight
        return Moments(weight, self.squared_weight + other.squared_weight, mean, squares)

    @property
    def sd(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.sqrt(
                self.squares / (self.weight - np.divide(self.squared_weight, self.weight))
            )
