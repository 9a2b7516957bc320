"""How functions of a user's model are compiled."""

import functools
from collections.abc import Callable
from typing import Any

import jax


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit` with a static first argument, and full-precision matrix products.

    A GPU would otherwise round the factors of the user's `x @ b` to ten bits.
    """

    @functools.wraps(function)
    def precise(*arguments: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return function(*arguments)

    return jax.jit(precise, static_argnums=0)
