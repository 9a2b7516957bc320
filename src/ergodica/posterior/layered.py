"""A network's gradient, taken layer by layer.

Differentiated as one flat vector, each layer's gradient is padded to the length of all the weights
and added up, which takes half as long again as the network's own arithmetic.
"""

import jax
import jax.numpy as jnp
from jax import Array

from ergodica.recipe.fence import fenced
from ergodica.target.model import Target
from ergodica.target.table import Rows


def layered_gradient(
    target: Target, theta: Array, rows: Rows, step: Array, prior_weight: float = 1.0
) -> Array:
    """The gradient of `log_density`, for a target that has passed its checks.

    `step` is any whole number that is known only at run time.
    """
    space, likelihood = target._space, target.log_likelihood
    assert likelihood is not None

    def total(pieces: list[Array]) -> Array:
        leaves = zip(space.supports, pieces, strict=True)
        values, log_jacobians = zip(*(support.constrain(x) for support, x in leaves), strict=True)
        params = space.structure.unflatten(values)
        by_row = jax.vmap(lambda row: jnp.sum(likelihood(params, row)))(rows.values)
        prior = jnp.sum(target.log_prior(params)) + sum(log_jacobians)
        return jnp.sum(by_row * rows.weights) + prior_weight * prior

    pieces = zip(space.split(theta), space.supports, strict=True)
    slopes = jax.grad(total)([piece.reshape(support.free_shape) for piece, support in pieces])
    return fenced(lambda: jnp.concatenate([slope.ravel() for slope in slopes]), step)
