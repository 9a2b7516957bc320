"""Functions that learn something from the fitted rows, such as a mean or knots."""

import json
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from formulaic import transforms

from ergodica.errors import ModelError
from ergodica.files.blocks import mapped, summed
from ergodica.formula.basis_state import LEARNERS

MAX_BASIS = 500

# Centred, so that a natural spline of `df` columns does not repeat the intercept.
_natural = partial(transforms.natural_cubic_spline, constraints="center")
STATEFUL: dict[str, Callable[..., Any]] = {
    "bs": transforms.basis_spline,
    "center": transforms.center,
    "cr": _natural,
    "ns": _natural,
    "poly": transforms.poly,
    "scale": transforms.scale,
}


def transform(
    text: str, numbers: np.ndarray, options: list[Any], keywords: dict[str, Any], learnt: Any
) -> tuple[np.ndarray, Any]:
    """The value of the call `text`, and as JSON what it learnt, unless that is given."""
    name = text.partition("(")[0]
    try:
        sizes = [*options[:1], keywords.get("df", 0), keywords.get("degree", 0)]
        if name != "scale" and max(sizes) > MAX_BASIS:
            raise ValueError(f"a basis has at most {MAX_BASIS} columns.")
        if name in ("cr", "ns") and 1 in [*options[:1], keywords.get("df")]:
            raise ValueError("df must be 2 or more. With 1, the spline is the column itself.")
        state = LEARNERS[name](numbers, *options, **keywords) if learnt is None else learnt
        state = _revived(state)
        is_held = name == "bs" and learnt is not None and "extrapolation" not in keywords
        if is_held:
            numbers = _held_at_the_ends(text, numbers, state["lower_bound"], state["upper_bound"])

        def basis(part: np.ndarray) -> np.ndarray:
            result = STATEFUL[name](part, *options, **keywords, _state=state)
            return np.column_stack(list(result.values())) if isinstance(result, dict) else result

        value = mapped(basis, numbers, width=8 * basis(np.array(numbers[:1])).size)
    except (TypeError, ValueError, LookupError, MemoryError) as error:
        raise ModelError(f"Change the options of `{text}`: {error}") from error
    return value, json.loads(json.dumps(state, default=lambda array: array.tolist()))


def _revived(learnt: dict[str, Any]) -> dict[str, Any]:
    """JSON has no arrays, and no numbers for keys."""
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
