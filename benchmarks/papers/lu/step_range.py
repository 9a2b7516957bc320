"""The step sizes at which each relativistic sampler, and its Newtonian twin, stays accurate."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import gamma

import ergodica as eg
from papers.lu.shared import chain, keys, share_moved

CHAINS, DIMENSION, EXACT_STEPS, NOISY_STEPS = 32, 5, 400, 4000
START = 0.5  # not one sd, where a chain that only changes sign would have the right moments
STEPS = 2.0 ** np.arange(-4, 3.5, 0.5)
TOLERANCE = 0.1
POWERS = {"Gaussian": 2.0, "quartic": 4.0}

SAMPLERS = {
    "SGHMC": eg.sghmc,
    "relativistic SGHMC": eg.relativistic_sghmc,
    "relativistic SGHMC, joint": partial(eg.relativistic_sghmc, separable=False),
    "SGNHT": eg.sgnht,
    "relativistic SGNHT": eg.relativistic_sgnht,
    "relativistic SGNHT, joint": partial(eg.relativistic_sgnht, separable=False),
    "HMC": eg.hmc,
    "relativistic HMC": eg.relativistic_hmc,
    "NUTS": eg.nuts,
    "relativistic NUTS": partial(eg.nuts, speed_limit=1.0),
}


@partial(jax.jit, static_argnums=0)
def draw(build, step, power):
    """The last three quarters of each chain on exp(−Σ|x|^power/power)."""

    def log_density(x):
        return -jnp.sum(abs(x) ** power) / power

    def gradient(key, x, count):
        return jax.grad(log_density)(x) + jax.random.normal(key, x.shape)

    sampler, start = build(step), jnp.full(DIMENSION, START)
    length = EXACT_STEPS if sampler.exact else NOISY_STEPS
    run = jax.vmap(lambda key: chain(sampler, key, start, length, log_density, gradient))
    return run(keys(CHAINS))[:, length // 4 :]


def scores(draws, power):
    """The worst error of a mean or an sd, in sds, and the share of steps that moved."""
    if not np.isfinite(draws).all():
        return np.inf, 0.0
    white = draws / np.sqrt(power ** (2 / power) * gamma(3 / power) / gamma(1 / power))
    return max(abs(white.mean((0, 1))).max(), abs(white.std((0, 1)) - 1).max()), share_moved(draws)


def run():
    """For each sampler and target, the two scores as (score, step size)."""

    def sweep(build, power):
        return np.transpose(
            [scores(np.asarray(draw(build, h, power), float), power) for h in STEPS]
        )

    return {
        name: {target: sweep(build, power) for target, power in POWERS.items()}
        for name, build in SAMPLERS.items()
    }
