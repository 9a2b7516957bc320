"""The sets that a parameter may live in, each with a bijection from the real numbers.

The simplex and its Jacobian are computed in log space, so a small component is never clipped.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.errors import ModelError


@dataclass(frozen=True)
class Support(ABC):
    """A set of arrays of one shape."""

    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        if not all(isinstance(length, Integral) and length > 0 for length in self.shape):
            raise ModelError(
                f"A shape is given as positive whole numbers, as in eg.real(3, 2), "
                f"but got {self.shape}."
            )

    @property
    def free_shape(self) -> tuple[int, ...]:
        """The shape of the unconstrained array."""
        return self.shape

    @abstractmethod
    def constrain(self, free: Array) -> tuple[Array, Array]:
        """The value in the support, over any leading axes, and the Jacobian's log determinant."""

    @abstractmethod
    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        """The inverse, over any leading axes. It is not finite for a value outside the support."""


class Real(Support):
    def constrain(self, free: Array) -> tuple[Array, Array]:
        return free, namespace(free).zeros((), free.dtype)

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        return value

    def __str__(self) -> str:
        return "finite"


class Positive(Support):
    def constrain(self, free: Array) -> tuple[Array, Array]:
        return namespace(free).exp(free), free.sum()

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        return np.log(value)

    def __str__(self) -> str:
        return "positive"


@dataclass(frozen=True)
class Interval(Support):
    low: float
    high: float

    def constrain(self, free: Array) -> tuple[Array, Array]:
        width = self.high - self.low
        log_share = _log_sigmoid(free)
        log_slopes = math.log(width) + log_share + _log_sigmoid(-free)
        return self.low + width * namespace(free).exp(log_share), log_slopes.sum()

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        return np.log(value - self.low) - np.log(self.high - value)

    def __str__(self) -> str:
        return f"strictly between {self.low:g} and {self.high:g}"


class Simplex(Support):
    """Stick breaking, shifted so that the origin is the simplex's centre."""

    @property
    def free_shape(self) -> tuple[int, ...]:
        return (*self.shape[:-1], self.shape[-1] - 1)

    @property
    def _shift(self) -> np.ndarray:
        return np.log(np.arange(self.shape[-1] - 1, 0, -1))

    def constrain(self, free: Array) -> tuple[Array, Array]:
        xp = namespace(free)
        logits = free - xp.broadcast_to(self._shift, free.shape).astype(free.dtype)
        whole = xp.zeros_like(free[..., :1])
        log_taken = xp.concatenate([_log_sigmoid(logits), whole], axis=-1)
        log_left = xp.concatenate([whole, _log_sigmoid(-logits).cumsum(-1)], axis=-1)
        log_value = log_taken + log_left
        return xp.exp(log_value), log_value.sum()

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        later = np.cumsum(value[..., :0:-1], axis=-1)[..., ::-1]
        free = np.log(value[..., :-1]) - np.log(later) + self._shift
        return np.where(abs(value.sum(-1, keepdims=True) - 1) < 1e-4, free, np.nan)

    def __str__(self) -> str:
        return "positive, summing to 1 along the last axis"


class Ordered(Support):
    def constrain(self, free: Array) -> tuple[Array, Array]:
        xp = namespace(free)
        gaps = xp.concatenate([free[..., :1], xp.exp(free[..., 1:])], axis=-1)
        return gaps.cumsum(-1), free[..., 1:].sum()

    def unconstrain(self, value: np.ndarray) -> np.ndarray:
        return np.concatenate([value[..., :1], np.log(np.diff(value))], axis=-1)

    def __str__(self) -> str:
        return "strictly increasing along the last axis"


def _log_sigmoid(x: Array) -> Array:
    return -namespace(x).logaddexp(-x, 0)


def real(*shape: int) -> Support:
    """Any real array of this shape: `real()` is a scalar, `real(3, 2)` a matrix."""
    return Real(shape)


def positive(*shape: int) -> Support:
    """Arrays of positive numbers, sampled as their logarithms."""
    return Positive(shape)


def interval(low: float, high: float, *shape: int) -> Support:
    """Arrays with every entry between `low` and `high`, sampled as logits."""
    if np.ndim(low) or np.ndim(high) or not -np.inf < low < high < np.inf:
        raise ModelError(
            f"eg.interval needs two finite numbers with low < high, but got {low} and {high}. "
            "For a single bound, shift an eg.positive() parameter."
        )
    return Interval(shape, float(low), float(high))


def simplex(*shape: int) -> Support:
    """Arrays of positive numbers that sum to 1 along the last axis."""
    support = Simplex(shape)
    if not shape or shape[-1] < 2:
        raise ModelError("eg.simplex needs a last axis of length 2 or more, as in eg.simplex(3).")
    return support


def ordered(*shape: int) -> Support:
    """Arrays that increase along the last axis."""
    if not shape:
        raise ModelError("eg.ordered needs a length, as in eg.ordered(3).")
    return Ordered(shape)
