"""Dynamics as three functions of one flat vector, the form in which they can be checked."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import block_diag
from jax.typing import ArrayLike

from ergodica.errors import SettingError
from ergodica.recipe.arguments import require_positive
from ergodica.recipe.blocks import Block
from ergodica.recipe.recipe import Entry, Recipe, Variables


class FlatDynamics(NamedTuple):
    """dz = drift(z) dt + √(2 diffusion(z)) dW, and the log density that it should preserve."""

    log_density: Callable[[Array], ArrayLike]
    drift: Callable[[Array], ArrayLike]
    diffusion: Callable[[Array], ArrayLike]


@runtime_checkable
class HasRecipe(Protocol):
    @property
    def recipe(self) -> Recipe: ...

    @property
    def temperature(self) -> ArrayLike: ...


def flat_dynamics(
    source: Recipe | HasRecipe, log_density: Callable[[Array], ArrayLike]
) -> FlatDynamics:
    """The arguments of `eg.check_stationary` and `eg.recover_curl` for a recipe or its sampler.

        log_density = −H/T,      drift = −(D + Q)∇H + TΓ,      diffusion = TD

    Each takes one vector: theta, and then the auxiliaries in the order given.

    Args:
        source: an `eg.Recipe`, taken at T = 1, or a minibatch sampler, at its own temperature.
        log_density: −U, a function of flat theta.

    Examples:
        >>> import jax.numpy as jnp
        >>> import ergodica as eg
        >>> dynamics = eg.flat_dynamics(eg.sghmc(friction=0.5), lambda theta: -jnp.sum(theta**4))
        >>> dynamics.drift(jnp.array([1.0, 2.0])).tolist()  # at theta = 1, r = 2
        [2.0, -5.0]
    """
    if not isinstance(source, Recipe | HasRecipe):
        raise SettingError(
            f"eg.flat_dynamics takes an eg.Recipe, or a sampler made from one, but got {source!r}."
        )
    recipe = source if isinstance(source, Recipe) else source.recipe
    given = 1.0 if isinstance(source, Recipe) else source.temperature
    require_positive("temperature", given)

    def unpacked(flat: Array) -> tuple[Variables, Array]:
        return _split(recipe, jnp.asarray(flat, float)), jnp.asarray(given, float)

    def joint_log_density(flat: Array) -> Array:
        z, temperature = unpacked(flat)
        return (log_density(z["theta"]) - recipe.auxiliary_energy(z)) / temperature

    def drift(flat: Array) -> Array:
        z, temperature = unpacked(flat)
        drifts = recipe.drift(z, jax.grad(log_density)(z["theta"]), temperature)
        return jnp.concatenate([drifts[name].ravel() for name in z])

    def diffusion(flat: Array) -> Array:
        z, temperature = unpacked(flat)
        blocks, zero = recipe.blocks(z), Block(0 * temperature)
        parts = {name: blocks.get(Entry("diffusion", name, name), zero) for name in z}
        return temperature * block_diag(*(parts[name].matrix(z[name].size) for name in z))

    return FlatDynamics(joint_log_density, drift, diffusion)


def _split(recipe: Recipe, flat: Array) -> Variables:
    """The variables in a flat vector, whose length tells theta's."""
    fixed, per_coordinate = _length(recipe, 0), _length(recipe, 1) - _length(recipe, 0)
    size, left_over = divmod(flat.size - fixed, per_coordinate)
    if flat.ndim != 1 or size < 1 or left_over:
        raise SettingError(
            f"A point holds {list(recipe.shapes(1))}, which is {per_coordinate}d + {fixed} numbers "
            f"for d parameters, but this one has shape {flat.shape}."
        )
    z = {}
    for name, shape in recipe.shapes(size).items():
        piece, flat = jnp.split(flat, [math.prod(shape)])
        z[name] = piece.reshape(shape)
    return z


def _length(recipe: Recipe, size: int) -> int:
    return sum(map(math.prod, recipe.shapes(size).values()))
