"""Functions that learn something from the fitted rows, such as a mean or knots."""

import json
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from formulaic import transforms

from ergodica.errors import ModelError
from ergodica.files.blocks import mapped, summed
from ergodica.formula.basis_state import LEARNERS, SUMMARIES, State, off_the_ends
from ergodica.formula.state import VERSION

MAX_BASIS = 500

_TIES = "Most rows are there: give knots=[…], or use cr()."
_ONLY_OF_CR = {"constraints", "cyclic", "extrapolation"}


def _natural_spline(
    x: np.ndarray,
    df: Any = None,
    knots: Any = None,
    include_intercept: bool = False,
    *,
    _state: State,
    **bounds: float,
) -> np.ndarray:
    """R's basis: the cubic B-splines, turned so that none curves at a bound, and straight beyond.

    Without the first B-spline, they are all 0 at the lower bound.
    """
    from scipy.interpolate import BSpline

    ends, every = _state["knots"][[0, -1]], np.pad(_state["knots"], 3, "edge")
    splines = np.eye(len(every) - 4)[:, 0 if include_intercept else 1 :]
    rotation, _ = np.linalg.qr(BSpline(every, splines, 3)(ends, nu=2).T, "complete")
    basis, inside = BSpline(every, splines @ rotation[:, 2:], 3), x.clip(*ends)
    return basis(inside) + (x - inside)[:, None] * basis(inside, nu=1)


STATEFUL: dict[str, Callable[..., Any]] = {
    "bs": transforms.basis_spline,
    "center": transforms.center,
    "cr": partial(transforms.natural_cubic_spline, constraints="center"),
    "ns": _natural_spline,
    "poly": transforms.poly,
    "scale": transforms.scale,
    **dict.fromkeys(SUMMARIES, lambda x, _state: np.full(len(x), _state["value"])),
}


def transform(
    text: str,
    numbers: np.ndarray,
    options: list[Any],
    keywords: dict[str, Any],
    learnt: Any,
    version: int = VERSION,
) -> tuple[np.ndarray, Any]:
    """The value of the call `text`, and its state as JSON.

    The state is `learnt`, if that is given.
    """
    name = text.partition("(")[0]
    if name == "ns" and (version == 1 or keywords.keys() & _ONLY_OF_CR):
        name = "cr"
    with blaming_options(text):
        keywords = _in_formulaics_words(keywords)
        sizes = [*options[:1], keywords.get("df", 0), keywords.get("degree", 0)]
        if name != "scale" and max(sizes) > MAX_BASIS:
            raise ValueError(f"a basis has at most {MAX_BASIS} columns.")
        state = LEARNERS[name](numbers, *options, **keywords) if learnt is None else learnt
        state = _revived(state)
        if name == "bs":
            low, high = state["lower_bound"], state["upper_bound"]
            if learnt is None and version > 1 and "knots" not in keywords:
                count = 1 + keywords.get("degree", 3)
                inner = state["knots"][count:-count]
                inner[:] = off_the_ends(inner, low, high)
                if np.isin(inner, (low, high)).any():
                    warnings.warn(f"`{text}` has its knots at one end. {_TIES}", stacklevel=1)
            if learnt is not None and "extrapolation" not in keywords:
                numbers = _held_at_the_ends(text, numbers, low, high)

        def basis(part: np.ndarray) -> np.ndarray:
            result = STATEFUL[name](part, *options, **keywords, _state=state)
            return np.column_stack(list(result.values())) if isinstance(result, dict) else result

        value = mapped(basis, numbers, width=8 * basis(np.array(numbers[:1])).size)
    return value, json.loads(json.dumps(state, default=lambda array: array.tolist()))


@contextmanager
def blaming_options(text: str) -> Iterator[None]:
    """Turn an error in a transform into a `ModelError` about the options of the call `text`."""
    try:
        yield
    except (TypeError, ValueError, LookupError, MemoryError) as error:
        reason = re.sub(r"^\S+(?=\(\) )", text.partition("(")[0], str(error))  # not Python's name
        raise ModelError(f"Change the options of `{text}`: {reason}") from error


def _in_formulaics_words(keywords: dict[str, Any]) -> dict[str, Any]:
    """The keywords, with R's options of a spline renamed to formulaic's."""
    found = dict(keywords)
    if "intercept" in found:
        found["include_intercept"] = found.pop("intercept")
    if "Boundary_knots" in found:
        found["lower_bound"], found["upper_bound"] = sorted(found.pop("Boundary_knots"))
    if "knots" in found:
        found["knots"] = np.ravel(found["knots"]).tolist()
    return found


def _revived(learnt: dict[str, Any]) -> dict[str, Any]:
    """A state from JSON, with its lists as arrays and its keys as whole numbers again."""
    state = dict(learnt)
    for name, value in learnt.items():
        if isinstance(value, dict):
            state[name] = {int(degree): number for degree, number in value.items()}
        elif isinstance(value, list):
            state[name] = np.array(value, np.float64)
    return state


def _held_at_the_ends(text: str, numbers: np.ndarray, low: float, high: float) -> np.ndarray:
    if outside := summed(lambda x: np.count_nonzero((x < low) | (x > high)), numbers):
        warnings.warn(
            f"`{text}` was fitted from {low:g} to {high:g}. Outside that range, in {outside:,} of "
            "the rows, it keeps its value at the nearer end. ns() would go on in a straight line.",
            stacklevel=1,
        )
    return mapped(lambda x: x.clip(low, high), numbers)
