"""A user's function at every draw, with only a block of the draws on the device at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ergodica.backend.arrays import is_tensor, on_host, working_dtype
from ergodica.backend.compiling import full_precision, intermediates, without_stale_traces
from ergodica.backend.lazy import jax
from ergodica.backend.trees import PyTree
from ergodica.target.columns import columns_of

BLOCK_BYTES = 2**26
MOST_DRAWS = 256


class TensorFunction(ABC):
    """A function of `(p, x)` that PyTorch computes."""

    @abstractmethod
    def at(self, x: Any) -> Callable[[PyTree], PyTree]:
        """As a function of `p` alone, with whatever does not depend on `p` worked out."""


def map_draws(
    function: Callable[[PyTree, Any], PyTree], draws: PyTree, x: Any, in_float64: bool
) -> PyTree:
    """`function(p, x)` as NumPy arrays, with the leading axes (chain, draw) of `draws`."""
    changes_precision = in_float64 != jax.enable_x64.value
    with (
        jax.default_matmul_precision(full_precision()),
        jax.enable_x64(in_float64),
        ExitStack() as stack,
    ):
        if isinstance(function, TensorFunction):
            return _one_by_one(function.at(x), draws)
        if tensors := [leaf for leaf in jax.tree.leaves(x) if is_tensor(leaf)]:
            import torch

            as_tensor = partial(torch.tensor, device=tensors[0].device)
            return _one_by_one(lambda p: function(jax.tree.map(as_tensor, p), x), draws)
        x, one = jax.device_put(columns_of(x)), jax.tree.map(_one_draw, draws)
        if changes_precision:
            stack.enter_context(without_stale_traces(jax.make_jaxpr(function)(one, x)))
        return _in_blocks(function, draws, one, x)


def _one_by_one(function: Callable[[PyTree], PyTree], draws: PyTree) -> PyTree:
    shape = jax.tree.leaves(draws)[0].shape[:2]
    each = (function(jax.tree.map(itemgetter(place), draws)) for place in np.ndindex(shape))
    results = [jax.tree.map(on_host, result) for result in each]
    return jax.tree.map(lambda *ys: np.reshape(ys, (*shape, *ys[0].shape)), *results)


def _in_blocks(
    function: Callable[[PyTree, Any], PyTree], draws: PyTree, one: PyTree, x: PyTree
) -> PyTree:
    """`one` has the shapes and dtypes of a single draw."""
    shape = jax.tree.leaves(draws)[0].shape[:2]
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
