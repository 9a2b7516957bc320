"""What the experiments share: a chain and its scores."""

import jax
import numpy as np
from arviz_stats.base import array_stats

import ergodica as eg


def chain(sampler, key, start, length, log_density, gradient=None):
    """Positions after each step. Unadjusted samplers call `gradient(key, position, count)`."""

    def step(state, keys):
        given = log_density if sampler.exact else gradient(keys[0], state.position, state.steps)
        state, _ = sampler.step(keys[1], state, given)
        return state, state.position

    keys = jax.random.split(key, (1 + length, 2))
    return jax.lax.scan(step, sampler.init(keys[0, 0], start), keys[1:])[1]


def keys(count):
    return jax.random.split(jax.random.key(0), count)


def share_moved(draws):
    """Of the steps in draws laid out as (chain, draw, coordinate)."""
    return (draws[:, 1:] != draws[:, :-1]).any(-1).mean()


def effective_size(draws):
    """The effective sample size for each 1,000 draws, of the worst coordinate's mean."""
    ess = array_stats.ess(draws.astype(float), chain_axis=0, draw_axis=1, method="mean")
    return 1000 * np.min(ess) / draws[..., 0].size


def discrepancy(draws, model, data=None):
    """Infinite for draws that have overflowed, or whose gradients have."""
    try:
        return eg.stein_discrepancy(draws, model, data)
    except (eg.DataError, eg.ModelError):
        return np.inf
