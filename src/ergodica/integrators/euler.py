"""Euler-Maruyama steps, which suit any recipe."""

import jax.numpy as jnp
from jax import Array

from ergodica.integrators.step import Step, keys_for
from ergodica.recipe.recipe import Variables


def euler(key: Array, step: Step, z: Variables) -> Variables:
    """Every variable moves from the old state, as the papers print it."""
    key, z = step.redrawn(key, z, lead=0.5)
    return _in_stages(key, step, z, [list(z)])


def symplectic(key: Array, step: Step, z: Variables) -> Variables:
    """The auxiliaries move one by one, then theta, each from the newest state."""
    key, z = step.redrawn(key, z, lead=-0.5)
    return _in_stages(key, step, z, [[name] for name in [*step.recipe.auxiliaries, "theta"]])


def _in_stages(key: Array, step: Step, z: Variables, stages: list[list[str]]) -> Variables:
    keys = keys_for(key, list(step.noise_rates(z)))
    for names in stages:
        drift, rates = step.recipe.drift(z, step.gradient, step.temperature), step.noise_rates(z)
        moved = {name: z[name] + step.size * drift[name] for name in names}
        for name in filter(rates.__contains__, names):
            normal = step.normal(keys[name], z[name].shape, z[name].dtype)
            moved[name] += jnp.sqrt(step.size) * step.noise(normal, rates[name])
        z = z | moved
    return z
