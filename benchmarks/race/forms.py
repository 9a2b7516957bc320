"""One posterior in the forms that the rivals take. Each has a flat, unconstrained `theta`."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from race import by_hand

BLOCK = 1024


def has_phi(posterior):
    return "phi" in posterior.model.params


def constrained(posterior, theta):
    """Draws in the order of the reference: the coefficients, then phi."""
    draws = np.array(theta, float)
    if has_phi(posterior):
        draws[..., -1] = np.exp(draws[..., -1])
    return draws


def handwritten(posterior, x):
    family = by_hand.NegativeBinomial if has_phi(posterior) else by_hand.Logistic
    return family(x, posterior.data["y"])


def sparse_density(posterior):
    return handwritten(posterior, sparse.csr_array(posterior.data["x"]).astype(float))


def in_jax(posterior):
    """The log prior with its Jacobian, and the log likelihood of a row or of many."""
    model = posterior.model

    def params(theta):
        return {"b": theta[:-1], "phi": jnp.exp(theta[-1])} if has_phi(posterior) else {"b": theta}

    def log_prior(theta):
        return model.log_prior(params(theta)) + (theta[-1] if has_phi(posterior) else 0.0)

    return log_prior, lambda theta, rows: model.log_likelihood(params(theta), rows)


class Whitened:
    """The log density of z, where theta = mode + root z, on all rows in float32.

    Value and gradient are found together, on blocks of rows that fit the cache. A block's value
    at the mode is taken off before the sum, so that float32 is enough for a Metropolis test.
    """

    def __init__(self, posterior):
        self.log_prior, self.log_likelihood = in_jax(posterior)
        whole = len(posterior.data["y"]) // BLOCK * BLOCK
        blocks = {k: v[:whole].reshape(-1, BLOCK, *v.shape[1:]) for k, v in posterior.data.items()}
        self.data = jax.device_put((blocks, {k: v[whole:] for k, v in posterior.data.items()}))

    def total(self, theta, rows):
        return self.log_likelihood(theta, rows).sum()

    def arguments(self, mode, root):
        mode, root = jax.device_put((mode, root))
        at_mode = jax.jit(lambda mode, blocks: jax.lax.map(partial(self.total, mode), blocks))
        return mode, root, *self.data, at_mode(mode, self.data[0])

    def __call__(self, z, mode, root, blocks, rest, at_mode):
        def on_blocks(theta):
            def add(sums, block):
                value, gradient = jax.value_and_grad(self.total)(theta, block[0])
                return (sums[0] + (value - block[1]), sums[1] + gradient), None

            return jax.lax.scan(add, (0.0, jnp.zeros_like(theta)), (blocks, at_mode))[0]

        theta = mode + root @ z
        fixed = jax.lax.stop_gradient(theta)
        value, gradient = on_blocks(fixed)
        return self.log_prior(theta) + self.total(theta, rest) + value + gradient @ (theta - fixed)
