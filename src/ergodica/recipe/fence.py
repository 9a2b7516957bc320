"""Keeping XLA from fusing two loops that it vectorises only when they are apart."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array


def fenced(compute: Callable[[], Array], like: Array) -> Array:
    """`compute()`, written out to memory. `like` is any whole number known only at run time.

    On a CPU, optimisation barriers are dropped before fusion, but a branch is not.
    """
    result = jax.eval_shape(compute)
    return jax.lax.cond(like | 1 != 0, compute, lambda: jnp.zeros_like(result))
