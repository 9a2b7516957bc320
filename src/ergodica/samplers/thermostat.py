"""Thermostats: the friction is itself a variable, which rises to absorb the gradient's noise."""

from dataclasses import replace
from typing import Unpack

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ergodica.recipe.arguments import require_positive
from ergodica.recipe.kinetic import Kinetic, gaussian, relativistic
from ergodica.recipe.recipe import Recipe, Variables, like_theta
from ergodica.samplers.base import StepSize
from ergodica.samplers.dynamics import Dynamics, MomentumOptions, from_recipe


def thermostat(kinetic: Kinetic, friction: ArrayLike) -> Recipe:
    require_positive("friction", friction, or_zero=True)

    def energy(z: Variables) -> Array:
        return 0.5 * z["r"].size * (z["xi"] - jnp.asarray(friction, z["xi"].dtype)) ** 2

    return Recipe(
        auxiliary={"r": like_theta, "xi": ()},
        kinetic={"r": kinetic},
        energy=energy,
        diffusion=lambda z: {"r": friction},
        curl=lambda z: {("r", "theta"): 1.0, ("r", "xi"): kinetic.velocity(z["r"]) / z["r"].size},
        initial=lambda key, theta: {"xi": friction},
        # Γ as it would be derived, without a derivative for each coordinate of a joint energy.
        correction=lambda z: {"xi": -kinetic.laplacian(z["r"]) / z["r"].size},
    )


def sgnht(
    step_size: StepSize | None = None,
    *,
    friction: ArrayLike = 1.0,
    mass: ArrayLike = 1.0,
    **options: Unpack[MomentumOptions],
) -> Dynamics:
    """The stochastic gradient Nosé-Hoover thermostat (Ding et al. 2014).

        r ← r − ε∇U − εξ r + N(0, 2εTD),      θ ← θ + εr,      ξ ← ξ + ε(r·r/d − T)

    That is for unit mass in d dimensions. ξ starts at `friction`, D. The other keywords are those
    of `eg.sghmc`.

    Examples:
        >>> import ergodica as eg
        >>> sampler = eg.sgnht(step_size=0.01, batch_size=100)
    """
    recipe = thermostat(gaussian(mass), friction)
    return replace(from_recipe(recipe, step_size, **options), name="sgnht")


def relativistic_sgnht(
    step_size: StepSize | None = None,
    *,
    friction: ArrayLike = 1.0,
    mass: ArrayLike = 1.0,
    speed_limit: ArrayLike = 1.0,
    separable: bool = True,
    **options: Unpack[MomentumOptions],
) -> Dynamics:
    """The thermostat with a speed limit (Lu et al. 2017).

        r ← r − ε∇U − εξ∇K + N(0, 2εTD),      θ ← θ + ε∇K,      ξ ← ξ + ε(|∇K|² − TΔK)/d

    K is `eg.relativistic`. The keywords are those of `eg.relativistic_sghmc`.

    Examples:
        >>> import ergodica as eg
        >>> sampler = eg.relativistic_sgnht(step_size=0.01, speed_limit=2.0, batch_size=100)
    """
    recipe = thermostat(relativistic(mass, speed_limit, separable=separable), friction)
    return replace(from_recipe(recipe, step_size, **options), name="relativistic_sgnht")
