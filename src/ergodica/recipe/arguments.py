"""Checks on numeric settings. A traced value passes, so settings can be swept under `vmap`."""

from numbers import Integral

import numpy as np

from ergodica.backend.lazy import is_jax_in_use, jax, jnp
from ergodica.errors import SettingError


def is_traced(tree: object) -> bool:
    return is_jax_in_use() and any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves(tree))


def require_positive(name: str, value: object, *, axes: int = 0, or_zero: bool = False) -> None:
    """Refuse all but finite positive numbers, in an array of at most `axes` axes."""
    if is_traced(value):
        return
    array = np.asarray(value)
    real = array.dtype.kind in "iuf" or array.dtype == jnp.bfloat16
    numeric = real and array.ndim <= axes and np.isfinite(array).all()
    if not (numeric and (array >= 0 if or_zero else array > 0).all()):
        kind = "zero or a positive number" if or_zero else "a positive number"
        vector = ", or a vector with one for each coordinate" if axes else ""
        raise SettingError(f"{name} must be {kind}{vector}, but got {value!r}.")


def require_count(name: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise SettingError(f"{name} must be a whole number, {minimum} or more, but got {value!r}.")
