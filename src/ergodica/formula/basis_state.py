"""What each transform learns from a column, found a block at a time.

formulaic learns only while it computes the basis of the whole column in memory. Each function here
takes the options of a transform, and gives the state from which that one can work on any rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from formulaic import transforms

from ergodica.files.blocks import distinct, in_order, summed

State = dict[str, Any]


def scale(x: np.ndarray, center: Any = True, scale: Any = True, ddof: float = 1) -> State:
    state = {"center": x.mean()} if center is True else {}
    if scale is True:
        origin = state.get("center", center)
        state["scale"] = np.sqrt(summed(lambda x: ((x - origin) ** 2).sum(), x) / (len(x) - ddof))
    return state


def center(x: np.ndarray) -> State:
    return {"center": x.mean()}


def poly(x: np.ndarray, degree: int = 1, raw: bool = False) -> State:
    """The three-term recurrence of the monic orthogonal polynomials. It takes a pass a degree."""
    if raw:
        return {}
    if degree >= (count := len(distinct(x))):
        raise ValueError(f"the degree must be below {count}, the number of different values.")
    alpha, norms = dict[int, float](), dict[int, float]()

    def sums(x: np.ndarray) -> np.ndarray:
        before, latest = np.zeros(len(x)), np.ones(len(x))
        for k in norms:
            beta = norms[k] / norms[k - 1] if k else 0
            before, latest = latest, (x - alpha[k]) * latest - beta * before
        return np.array([np.sum(x * latest**2), np.sum(latest**2)])

    for k in range(degree + 1):
        moment, norm = summed(sums, x)
        alpha[k], norms[k] = moment / norm, norm
    return {"alpha": alpha, "norms2": norms}


def basis_spline(
    x: np.ndarray,
    df: int | None = None,
    knots: Any = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str = "raise",
) -> State:
    """The state of bs(). Its knots are quantiles, so formulaic is shown only those quantiles."""
    state: State = {}
    ordered, low, high = _bounded(in_order(x), lower_bound, upper_bound)
    inside = ordered if extrapolation in ("raise", "extend") else _between(ordered, low, high)
    examples = _quantiles(inside, (df or 0) - degree - bool(include_intercept))
    knots = None if knots is None else sorted(knots)  # formulaic takes their order on trust
    options = (df, knots, degree, include_intercept, low, high, extrapolation)
    transforms.basis_spline(examples, *options, _state=state)
    return state


def natural_spline(
    x: np.ndarray,
    df: int | None = None,
    knots: Any = None,
    include_intercept: bool = False,
    *,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> State:
    """The state of ns(). Its knots are quantiles of the rows between the bounds, as in R."""
    ordered, low, high = _bounded(in_order(x), lower_bound, upper_bound)
    if knots is None:
        count = (df or 0) - 1 - bool(include_intercept)
        knots = off_the_ends(_quantiles(_between(ordered, low, high), count)[1:-1], low, high)
    if not (low < high and all(low < knot < high for knot in knots)):
        raise ValueError(
            f"its knots must lie between {low:g} and {high:g}. If most rows are at one end, give "
            "knots=[…], or use cr(), which puts them among the distinct values."
        )
    return {"knots": [low, *sorted(knots), high]}


def off_the_ends(knots: np.ndarray, low: float, high: float) -> np.ndarray:
    """The knots, with any on a bound moved an eighth of the way to the next one, as in R."""
    for end, nearest in ((low, np.min), (high, np.max)):
        if len(others := knots[knots != end]):
            knots = np.where(knots == end, end + (nearest(others) - end) / 8, knots)
    return knots


def regression_spline(
    x: np.ndarray,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: Any = "center",
    cyclic: bool = False,
    extrapolation: str = "extend",
) -> State:
    """The state of cr(): knots at quantiles of the distinct values, and the basis's means."""
    if df == 1:
        raise ValueError("df must be 2 or more. With 1, the spline is the column itself.")
    state: State = {}
    values, low, high = _bounded(distinct(x), lower_bound, upper_bound)
    count = 1 if isinstance(constraints, str) else len(np.atleast_2d(constraints))
    examples = _quantiles(_between(values, low, high), (df or 0) - 2 + count + bool(cyclic))
    spline = partial(transforms.natural_cubic_spline, cyclic=cyclic)
    spline(examples, df, knots, low, high, constraints, _state=state)

    def sums(x: np.ndarray) -> np.ndarray:
        x = x.clip(low, high) if extrapolation == "clip" else x
        free = spline(x, _state=state | {"constraints": None})
        return np.array([[column.sum() for column in free.values()]])

    return state | ({"constraints": summed(sums, x) / len(x)} if constraints == "center" else {})


SUMMARIES: dict[str, Callable[[np.ndarray], State]] = {
    "max": lambda x: {"value": x.max()},
    "mean": lambda x: {"value": x.mean()},
    "median": lambda x: {"value": _quantiles(in_order(x), 1)[1]},
    "min": lambda x: {"value": x.min()},
    "sd": lambda x: {"value": scale(x)["scale"]},
}
LEARNERS: dict[str, Callable[..., State]] = {
    "bs": basis_spline,
    "center": center,
    "cr": regression_spline,
    "ns": natural_spline,
    "poly": poly,
    "scale": scale,
    **SUMMARIES,
}


def _bounded(ordered: np.ndarray, low: Any, high: Any) -> tuple[np.ndarray, float, float]:
    return ordered, ordered[0] if low is None else low, ordered[-1] if high is None else high


def _between(ordered: np.ndarray, low: float, high: float) -> np.ndarray:
    return ordered[ordered.searchsorted(low) : ordered.searchsorted(high, "right")]


def _quantiles(ordered: np.ndarray, inner: int) -> np.ndarray:
    """The least and greatest of sorted values, and `inner` evenly spaced quantiles between."""
    if not len(ordered):
        raise ValueError("no value lies between the bounds.")
    places = np.linspace(0, len(ordered) - 1, max(inner, 0) + 2)
    below, above = ordered[np.floor(places).astype(int)], ordered[np.ceil(places).astype(int)]
    return np.asarray(below + (above - below) * (places % 1))
