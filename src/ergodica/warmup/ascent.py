"""Gradient-based optimisers: a line search, L-BFGS and Adam. All maximise.

A search is a generator, which yields each point that it needs and is sent the log density and its
gradient there. So several searches can share each evaluation of the posterior.
"""

from collections import deque
from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ergodica.geometry.metrics import MetricFactor

T = TypeVar("T")

MEMORY = 10
STRIDE = 3.0  # the longest first move of a coordinate near 0: for a logarithm, a factor of 20


class Point(NamedTuple):
    """Theta, with the log density and its gradient there."""

    theta: np.ndarray
    value: np.ndarray
    gradient: np.ndarray

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.value) and np.isfinite(self.gradient).all())


Search: TypeAlias = Generator[np.ndarray, Point, T]


@np.errstate(all="ignore")
def run_searches(evaluate: Callable[[np.ndarray], tuple], *searches: Search[T]) -> list[T]:
    """Each search's result. `evaluate` gives values and gradients for many points at once."""
    results: list[Any] = [None] * len(searches)
    answers: dict[int, Any] = dict.fromkeys(range(len(searches)))
    while True:
        wanted = {}
        for number, answer in answers.items():
            try:
                wanted[number] = searches[number].send(answer)
            except StopIteration as end:
                results[number] = end.value
        if not wanted:
            return results
        thetas = np.stack(list(wanted.values()))
        answers = dict(zip(wanted, map(Point, thetas, *evaluate(thetas)), strict=True))


def limited_to(evaluations: int, start: Point, search: Search[Point]) -> Search[Point]:
    """The search's result, or its highest point if it takes more than so many `evaluations`."""
    highest = start
    try:
        theta = next(search)
        for _ in range(evaluations):
            point = yield theta
            highest = point if point.is_finite and point.value > highest.value else highest
            theta = search.send(point)
    except StopIteration as end:
        return end.value
    return highest


def adam(
    evaluate: Callable[[np.ndarray], tuple], thetas: np.ndarray, rates: np.ndarray, steps: int
) -> np.ndarray:
    """Each of many points after `steps` of Adam, whose `rates` fall to 0 over the second half.

    Its steps are short whatever the slope, so it keeps to a start's basin, where a line search
    from afar would leap to a plateau.
    """
    mean, square = np.zeros((2, *thetas.shape))
    for step in range(1, steps + 1):
        gradients = np.nan_to_num(evaluate(thetas)[1], posinf=0, neginf=0)
        mean, square = 0.8 * mean + 0.2 * gradients, 0.9 * square + 0.1 * gradients**2
        direction = mean / (1 - 0.8**step) / np.sqrt(square / (1 - 0.9**step) + 1e-30)
        thetas = thetas + min(1, 2 * (1 - (step - 1) / steps)) * rates * direction
    return thetas


def line_search(start: Point, direction: np.ndarray) -> Search[Point | None]:
    """A higher point along `direction`, or None if none is found.

    A long step is tried in stages, since far out a model such as a stiff ODE may never return.
    """
    slope, strides = start.gradient @ direction, abs(direction) / (STRIDE + abs(start.theta) / 4)
    length = 4.0 ** -np.ceil(np.log2(np.clip(strides.max(), 1, 1e30)) / 2)
    while length < 1:
        if not (yield start.theta + length * direction).gradient @ direction > 0.3 * slope:
            break
        length *= 4
    for _ in range(30):
        found = yield start.theta + length * direction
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
        further = yield start.theta + 2 * length * direction
        if not (further.is_finite and further.value > found.value):
            break
        length, found = 2 * length, further
    return found


def lbfgs(
    point: Point, basis: MetricFactor, held: np.ndarray, steps: int, near: float
) -> Search[Point]:
    """The end of up to `steps` of L-BFGS, preconditioned by `basis`, with `held` entries fixed.

    It stops once it estimates the top to be nearer than `near`, in sd.
    """

    def slope_at(point: Point) -> np.ndarray:
        return np.where(held, 0, point.gradient) @ basis

    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=MEMORY)
    for _ in range(steps if point.is_finite else 0):
        move = _quasi_newton(slope := slope_at(point), history)
        if not move @ slope > near**2:
            break
        direction = np.where(held, 0, basis @ move)
        if (found := (yield from line_search(point, direction))) is None:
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
