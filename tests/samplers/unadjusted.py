"""The table of unadjusted samplers, in which a new sampler is one row, and ways to run them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ergodica as eg

FRICTION, MASS, LIMIT = 1.4, 0.7, 1.6


class Row(NamedTuple):
    """`build(d)` is a constructor that still takes `step_size` and the common keywords."""

    build: Callable
    splits: bool = False
    costly: bool = False  # it factors a matrix, so its tests are marked slow


def ramp(centre, size):
    return centre * np.linspace(0.8, 1.25, size)


def matrix(size):
    return 0.8 * np.eye(size) + 0.9 / size


def bump(x):
    """Smooth, between 0.5 and 1.5, and not symmetric."""
    return 1 + 0.5 * jnp.sin(x + 0.5)


def by_coordinate(theta):
    return eg.elementwise(bump(theta))


def coupled(theta):
    return bump(theta + jnp.roll(theta, 1))


def dense(theta):
    tilt = jnp.sin(theta)
    return jnp.diag(bump(theta)) + jnp.outer(tilt, tilt) / theta.size


def shear(x):
    return jnp.triu(jnp.outer(jnp.cos(x), bump(x))) / x.size


def named(constructor, **settings):
    return lambda size: partial(constructor, friction=FRICTION, mass=MASS, **settings)


def with_metric(constructor, metric, **settings):
    return lambda size: partial(constructor, metric=metric, **settings)


def custom(**parts):
    return lambda size: partial(eg.from_recipe, eg.Recipe(**parts))


def with_momentum(diffusion, curl, kinetic=None):
    return custom(
        kinetic={"r": kinetic or eg.gaussian(MASS)},
        diffusion=lambda z: {"r": diffusion(z)},
        curl=lambda z: {("r", "theta"): curl(z)},
    )


TABLE = {
    "sgld": Row(lambda size: eg.sgld),
    "sgld-dense": Row(lambda size: partial(eg.sgld, metric=matrix(size)), costly=True),
    "sgrld": Row(with_metric(eg.sgrld, by_coordinate)),
    "sgrld-dense": Row(with_metric(eg.sgrld, dense), costly=True),
    "sghmc": Row(
        lambda size: partial(eg.sghmc, friction=ramp(FRICTION, size), mass=ramp(MASS, size)[::-1]),
        splits=True,
    ),
    "sgnht": Row(named(eg.sgnht), splits=True),
    "sgrhmc": Row(with_metric(eg.sgrhmc, by_coordinate, friction=FRICTION), splits=True),
    "sgrhmc-dense": Row(with_metric(eg.sgrhmc, dense, friction=FRICTION), True, costly=True),
    "relativistic_sghmc": Row(named(eg.relativistic_sghmc, speed_limit=LIMIT), splits=True),
    "relativistic_sghmc-joint": Row(
        named(eg.relativistic_sghmc, speed_limit=2 * LIMIT, separable=False), splits=True
    ),
    "relativistic_sgnht": Row(named(eg.relativistic_sgnht, speed_limit=LIMIT), splits=True),
    "relativistic_sgnht-joint": Row(
        named(eg.relativistic_sgnht, speed_limit=2 * LIMIT, separable=False), splits=True
    ),
    "scalar-blocks": Row(
        with_momentum(lambda z: 2 * bump(z["theta"][0]), lambda z: bump(z["theta"].sum())), True
    ),
    "coupled-diagonal": Row(custom(diffusion=lambda z: {"theta": coupled(z["theta"])})),
    "dense-blocks": Row(
        with_momentum(
            lambda z: matrix(z["r"].size), lambda z: jnp.diag(bump(z["r"])) + shear(z["theta"])
        ),
        splits=True,
    ),
    "curl-within-theta": Row(
        custom(
            diffusion=lambda z: {"theta": 0.8},
            curl=lambda z: {("theta", "theta"): shear(z["theta"])},
        )
    ),
    "free-energy": Row(
        custom(
            auxiliary={"r": eg.like_theta, "pair": (2,), "single": ()},
            energy=lambda z: (
                0.5 * jnp.sum((z["r"] - jnp.sin(z["theta"]) / 2) ** 2)
                + z["pair"] @ z["pair"]
                + 0.5 * z["single"] ** 2
            ),
            diffusion=lambda z: {"theta": 0.3, "r": by_coordinate(z["r"]), "pair": 1, "single": 1},
            curl=lambda z: {
                ("theta", "r"): eg.elementwise(bump(z["theta"]) * bump(z["r"])),
                ("pair", "r"): jnp.outer(bump(z["pair"]), jnp.cos(z["r"])) / z["r"].size,
                ("theta", "single"): eg.elementwise(jnp.sin(z["theta"] + z["single"]) / 2),
            },
        )
    ),
}


def names(rows):
    return [pytest.param(name, marks=[pytest.mark.slow] * TABLE[name].costly) for name in rows]


def cases(quick=lambda name, integrator: True):
    """Every row with every integrator that applies, marked slow unless `quick`."""
    return [
        pytest.param(name, integrator, marks=[] if quick(name, integrator) else pytest.mark.slow)
        for name, row in TABLE.items()
        for integrator in ["euler", "symplectic", "splitting"][: 2 + row.splits]
    ]


def best_integrator(name):
    return "splitting" if TABLE[name].splits else "symplectic"


@partial(jax.jit, static_argnames=["score", "statistic", "chains", "gradient_noise"])
def chain_means(sampler, start, warmup, steps, *, score, statistic, chains, gradient_noise=0):
    """For each of many independent chains, the mean of `statistic(state)` after the warm-up."""

    def chain(key):
        def move(count, carry):
            state, total = carry
            gradient = score(state.position)
            if gradient_noise:
                noise = jax.random.normal(jax.random.fold_in(key, 2 * count + 1), start.shape)
                gradient += gradient_noise**0.5 * noise
            state, _ = sampler.step(jax.random.fold_in(key, 2 * count), state, gradient)
            return state, total + jnp.where(count < warmup, 0, statistic(state) / steps)

        state = sampler.init(key, start)
        return jax.lax.fori_loop(0, warmup + steps, move, (state, 0 * statistic(state)))[1]

    return jax.vmap(chain)(jax.random.split(jax.random.key(0), chains))


def excess_error(values, expected, bias=0.0):
    """The worst error of the mean over rows, beyond `bias`, in Monte Carlo standard errors."""
    values = np.asarray(values, float)
    assert np.isfinite(values).all()
    standard_error = values.std(0, ddof=1) / np.sqrt(len(values))
    return np.max((abs(values.mean(0) - expected) - bias) / standard_error)


def step_with_noise(sampler, state, gradient, noise):
    """One step whose standard normal draw is `noise`, so that it can be integrated out exactly."""
    with mock.patch("jax.random.normal", lambda key, shape, dtype: noise.reshape(shape)):
        return sampler.step(jax.random.key(0), state, gradient)
