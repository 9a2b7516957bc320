"""The functions of a formula that work on each row alone, under R's names."""

import inspect
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np


def _of_one(function: np.ufunc) -> Callable[[np.ndarray], np.ndarray]:
    """The ufunc with one argument only. NumPy would write its result into a second."""
    return lambda x: function(x)


def _log(x: np.ndarray, base: Any = np.e) -> np.ndarray:
    """The logarithm.

    It is exact at powers of 2 and 10, where it may be compared or rounded down.
    """
    return np.select([base == 2, base == 10], [np.log2(x), np.log10(x)], np.log(x) / np.log(base))


def _round(x: np.ndarray, digits: Any = 0) -> np.ndarray:
    """R's round(): to the nearer candidate as floats hold them, and in a tie to the even one."""
    scale = 10.0**digits
    low, high = np.floor(x * scale), np.ceil(x * scale)
    below, above = x - low / scale, high / scale - x
    return np.where((below < above) | (below == above) & (low % 2 == 0), low, high) / scale


_NUMPY = ["abs", "acos", "asin", "asinh", "atan", "ceil", "cos", "exp", "expm1", "floor", "log10"]
_NUMPY += ["log1p", "log2", "sign", "sin", "sqrt", "tan", "tanh", "trunc"]

ELEMENTWISE: dict[str, Callable[..., np.ndarray]] = {
    **{name: _of_one(getattr(np, name)) for name in _NUMPY},
    "log": _log,
    "plogis": lambda q: 1 / (1 + np.exp(-q)),
    "pmax": lambda x, /, *others: reduce(np.maximum, others, x),
    "pmin": lambda x, /, *others: reduce(np.minimum, others, x),
    "qlogis": lambda p: np.log(p) - np.log1p(-p),
    "round": _round,
}

SIGNATURES = {
    **{name: inspect.signature(function) for name, function in ELEMENTWISE.items()},
    "I": inspect.signature(lambda x: None),
    "as_numeric": inspect.signature(lambda x: None),
    "ifelse": inspect.signature(lambda test, yes, no: None),
}
"""Of the functions whose arguments are all expressions. Others take one, and then options."""
