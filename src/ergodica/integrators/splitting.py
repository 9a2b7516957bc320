"""BAOAB for any recipe with declared momenta: kick, half flow, exact friction, half flow.

The closing half kick of one step is merged with the opening one of the next, so a step needs only
the gradient at its start. Positions are exact on a Gaussian, and second order elsewhere.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from ergodica.errors import SettingError
from ergodica.integrators.step import Step, is_kick, keys_for
from ergodica.recipe.blocks import Block
from ergodica.recipe.dependence import dependence
from ergodica.recipe.recipe import Entry, Recipe, Variables


def splitting(key: Array, step: Step, z: Variables) -> Variables:
    if obstacle := splitting_obstacle(step.recipe, z):
        raise SettingError(f'The splitting integrator needs {obstacle}. Use "symplectic".')

    def flow(z: Variables) -> Variables:
        return step.recipe.drift(z, step.gradient, step.temperature, _is_flow)

    z = _midpoint(flow, _midpoint(step.kick, z, step.size), step.size / 2)
    key, z = step.redrawn(key, z)  # here the momentum is in equilibrium; between steps it lags
    return _midpoint(flow, _friction(key, step, z), step.size / 2)


def splitting_obstacle(recipe: Recipe, z: Variables) -> str | None:
    """What the recipe lacks for a splitting, if anything."""
    if not recipe.kinetic:
        return "a momentum with a declared kinetic energy, as in kinetic={'r': eg.gaussian()}"
    if recipe.energy and (shared := dependence(recipe.energy, z) & recipe.kinetic.keys()):
        return f"all the energy of {min(shared)!r} to be in `kinetic`, and none in `energy`"
    for entry, reads in recipe.reads(z).items():
        if entry.row == entry.column == "theta":
            return f"theta to move through momenta alone, without {entry}"
        if entry.matrix == "diffusion" and entry.row not in recipe.kinetic:
            return f"a declared kinetic energy for {entry.row!r}, which diffuses"
        if entry.matrix == "diffusion" and entry.row in reads:
            return f"{entry} not to depend on {entry.row!r}"
    return None


def _is_flow(entry: Entry) -> bool:
    return entry.matrix == "curl" and not is_kick(entry)


def _midpoint(drift: Callable[[Variables], Variables], z: Variables, time: Array) -> Variables:
    """The midpoint rule, which keeps second order where Q depends on the state."""

    def moved(slopes: Variables, time: Array) -> Variables:
        return {name: z[name] + time * slopes[name] for name in z}

    return moved(drift(moved(drift(z), time / 2)), time)


def _friction(key: Array, step: Step, z: Variables) -> Variables:
    """Draw each momentum's mass, given which friction and noise are solved exactly."""
    for name, subkey in keys_for(key, list(step.noise_rates(z))).items():
        kinetic = step.recipe.kinetic[name]
        normals = step.normal(subkey, (1 + kinetic.mass_normals, *z[name].shape), z[name].dtype)
        mass = kinetic.mass_given(normals[1:], z[name], step.temperature)
        friction = step.recipe.blocks(z)[Entry("diffusion", name, name)]
        unit = Block(jax.lax.rsqrt(mass))
        decay, noise = unit.sandwich(friction), unit.sandwich(step.noise_rates(z)[name])
        momentum = decay.apply(lambda rate: jnp.exp(-step.size * rate)) @ (unit @ z[name])
        covariance = _accumulated(decay, noise, step.size)  # if dense, semidefinite up to rounding
        momentum += step.noise(normals[0], covariance, clip=covariance.is_dense)
        z = z | {name: (jnp.sqrt(mass) * momentum).reshape(z[name].shape)}
    return z


def _accumulated(decay: Block, noise: Block, time: Array) -> Block:
    """∫ exp(−decay·t) noise exp(−decay·t) dt: the covariance of an Ornstein-Uhlenbeck step."""

    def duration(rate: Array) -> Array:
        return jnp.where(rate > 0, -jnp.expm1(-time * rate) / rate, time)

    if not noise.is_dense:
        return Block(noise.value * duration(2 * decay.value))
    rates, axes = jnp.linalg.eigh(decay.matrix(len(noise.value)))
    rotated = Block(axes.T).sandwich(noise).value
    return Block(axes).sandwich(Block(rotated * duration(rates[:, None] + rates[None, :])))
