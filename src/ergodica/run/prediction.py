"""A user's function at every draw, with only a block of the draws on the device at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ergodica.backend.arrays import working_dtype
from ergodica.backend.compiling import intermediates
from ergodica.backend.lazy import jax
from ergodica.backend.trees import PyTree

BLOCK_BYTES = 2**26
MOST_DRAWS = 256


def map_draws(function: Callable[[PyTree, Any], PyTree], draws: PyTree, x: PyTree) -> PyTree:
    """`function(p, x)` as NumPy arrays, with the leading axes (chain, draw) of `draws`."""
    shape = jax.tree.leaves(draws)[0].shape[:2]
    one = jax.tree.map(_one_draw, draws)
    x = jax.device_put(x)
    program, outline = jax.make_jaxpr(function, return_shape=True)(one, x)
    results = jax.tree.map(lambda y: np.empty((*shape, *y.shape), y.dtype), outline)
    # A network's activations can outweigh both its weights and its rows.
    values = [*jax.tree.leaves(one), *intermediates(program.jaxpr)]
    draw_bytes = sum(value.size * value.dtype.itemsize for value in values)
    count = math.prod(shape)
    size = max(min(BLOCK_BYTES // max(draw_bytes, 1), MOST_DRAWS, count), 1)
    mapped = jax.jit(jax.vmap(function, (0, None)))
    for start in range(0, count, size):
        # The last block overlaps the one before, so that all have one shape and one compilation.
        block = np.unravel_index(np.arange(size) + min(start, count - size), shape)
        part = mapped(jax.tree.map(lambda leaf, block=block: leaf[block], draws), x)
        for result, y in zip(jax.tree.leaves(results), jax.tree.leaves(part), strict=True):
            result[block] = y
    return results


def _one_draw(leaf: np.ndarray) -> "jax.ShapeDtypeStruct":
    return jax.ShapeDtypeStruct(leaf.shape[2:], working_dtype(leaf.dtype))
