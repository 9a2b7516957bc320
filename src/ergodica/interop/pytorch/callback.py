"""A function of tensors that JAX can call and differentiate, through copies on the host."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import torch
from jax import Array

from ergodica.backend.arrays import on_host
from ergodica.backend.trees import PyTree
from ergodica.interop.pytorch.network import Network, Weights


def called_back(
    function: Callable[[Weights, PyTree], torch.Tensor],
    network: Network,
    shape: tuple[int, ...],
    params: dict[str, Array],
    rows: PyTree,
) -> Array:
    """`function(params, rows)`, which has this shape, with its derivative in `params`."""
    params = jax.tree.map(jax.numpy.asarray, params)
    dtype = np.dtype(params[network.names[0]].dtype)

    def values(*arguments: PyTree) -> np.ndarray:
        with torch.no_grad():
            return on_host(function(*network.tensors(arguments, dtype)))

    def slopes(*arguments: PyTree) -> dict[str, np.ndarray]:
        weights, rows, cotangent = network.tensors(arguments, dtype)
        with torch.enable_grad():
            leaves = [weight.requires_grad_() for weight in weights.values()]
            outputs = function(weights, rows)
        found = torch.autograd.grad(outputs, leaves, cotangent, materialize_grads=True)
        return dict(zip(weights, map(on_host, found), strict=True))

    callback = partial(jax.pure_callback, vmap_method="sequential")

    @jax.custom_vjp
    def call(params: PyTree, rows: PyTree) -> Array:
        return callback(values, jax.ShapeDtypeStruct(shape, dtype), params, rows)

    call.defvjp(
        lambda *arguments: (call(*arguments), arguments),
        lambda arguments, cotangent: (callback(slopes, arguments[0], *arguments, cotangent), None),
    )
    return call(params, rows)
