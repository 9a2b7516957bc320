"""Going uphill with gradients alone.

SciPy has L-BFGS too, but importing it takes a sixth of a small table's whole fit.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from ergodica.geometry.matrices import Matrix

Evaluate: TypeAlias = Callable[[np.ndarray], tuple[float, np.ndarray]]

MEMORY = 10


class Point(NamedTuple):
    theta: np.ndarray
    value: float
    gradient: np.ndarray

    @classmethod
    def at(cls, evaluate: Evaluate, theta: np.ndarray) -> "Point":
        return cls(theta, *evaluate(theta))

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.value) and np.isfinite(self.gradient).all())


def line_search(evaluate: Evaluate, start: Point, direction: np.ndarray) -> Point | None:
    """A higher point along `direction`: the whole step, or that resized."""
    slope, length = start.gradient @ direction, 1.0
    for _ in range(30):
        found = Point.at(evaluate, start.theta + length * direction)
        if found.is_finite:
            # Near the mode a float32 rise is mostly rounding, and the slope is the better guide.
            rise = found.value - start.value
            flatter = abs(found.gradient @ direction) < 0.5 * slope and rise > -1
            if flatter or rise > 1e-2 * length * slope:
                break
        length /= 4
    else:
        return None
    while 1 <= length < 64 and found.gradient @ direction > 0.3 * slope:
        further = Point.at(evaluate, start.theta + 2 * length * direction)
        if not (further.is_finite and further.value > found.value):
            break
        length, found = 2 * length, further
    return found


def uphill(
    evaluate: Evaluate, point: Point, basis: Matrix, held: np.ndarray, steps: int, near: float
) -> Point:
    """Where L-BFGS gets to in the coordinates of `basis`, with theta's `held` ones fixed.

    It stops once it reckons the top to be nearer than `near`, in sd.
    """

    def slope_at(point: Point) -> np.ndarray:
        return np.where(held, 0, point.gradient) @ basis

    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=MEMORY)
    with np.errstate(all="ignore"):
        for _ in range(steps if point.is_finite else 0):
            move = _quasi_newton(slope := slope_at(point), history)
            if not move @ slope > near**2:
                break
            direction = np.where(held, 0, basis @ move)
            if (found := line_search(evaluate, point, direction)) is None:
                break
            move *= (found.theta - point.theta) @ direction / (direction @ direction)
            if move @ (fall := slope - slope_at(found)) > 0:
                history.append((move, fall))
            point = found
    return point


def _quasi_newton(slope: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The two-loop recursion (Nocedal 1980), over earlier moves and the slope's fall in each."""
    step, shares = slope.copy(), []
    for move, fall in reversed(history):
        shares.append(move @ step / (move @ fall))
        step -= shares[-1] * fall
    if history:
        move, fall = history[-1]
        step *= move @ fall / (fall @ fall)
    for (move, fall), share in zip(history, reversed(shares), strict=True):
        step += (share - fall @ step / (move @ fall)) * move
    return step
