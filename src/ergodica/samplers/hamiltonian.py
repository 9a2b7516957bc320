"""Hamiltonian samplers: a momentum, coupled to theta by the curl and slowed by friction."""

from dataclasses import replace
from typing import Unpack

from ergodica.backend.lazy import ArrayLike
from ergodica.recipe.arguments import require_positive
from ergodica.recipe.blocks import Block
from ergodica.recipe.kinetic import Kinetic, gaussian, relativistic
from ergodica.recipe.recipe import Constant, Recipe, like_theta
from ergodica.samplers.base import StepSize
from ergodica.samplers.dynamics import Dynamics, MomentumOptions, from_recipe
from ergodica.samplers.metric import Metric, check_metric, inverse_root, square


def hamiltonian(kinetic: Kinetic, friction: ArrayLike) -> Recipe:
    require_positive("friction", friction, axes=1, or_zero=True)
    return Recipe(
        auxiliary={"r": like_theta},
        kinetic={"r": kinetic},
        diffusion=Constant(lambda z: {"r": Block.between(z["r"], z["r"], friction, "friction")}),
        curl=Constant(lambda z: {("r", "theta"): 1.0}),
    )


def sghmc(
    step_size: StepSize | None = None,
    *,
    friction: ArrayLike = 1.0,
    mass: ArrayLike = 1.0,
    **options: Unpack[MomentumOptions],
) -> Dynamics:
    """Stochastic gradient Hamiltonian Monte Carlo (Chen, Fox and Guestrin 2014).

        r ← r − ε∇U − εD r/m + N(0, 2εTD),      θ ← θ + ε r/m

    `friction` is D and `mass` is m: each a number, or one for each coordinate. The other keywords
    are those of `eg.from_recipe`.

    Examples:
        >>> import ergodica as eg
        >>> sampler = eg.sghmc(step_size=0.01, friction=5.0, batch_size=100)
    """
    recipe = hamiltonian(gaussian(mass), friction)
    return replace(from_recipe(recipe, step_size, **options), name="sghmc")


def relativistic_sghmc(
    step_size: StepSize | None = None,
    *,
    friction: ArrayLike = 1.0,
    mass: ArrayLike = 1.0,
    speed_limit: ArrayLike = 1.0,
    separable: bool = True,
    **options: Unpack[MomentumOptions],
) -> Dynamics:
    """SGHMC in which no move exceeds `step_size * speed_limit` (Lu et al. 2017).

        r ← r − ε∇U − εD v(r) + N(0, 2εTD),      θ ← θ + ε v(r),      v(r) = r/√(m² + r²/c²)

    The limit c holds for each coordinate, or with `separable=False` for the whole move's length.
    The other keywords are those of `eg.sghmc`.

    Examples:
        >>> import ergodica as eg
        >>> sampler = eg.relativistic_sghmc(step_size=0.01, speed_limit=2.0, batch_size=100)
    """
    recipe = hamiltonian(relativistic(mass, speed_limit, separable=separable), friction)
    return replace(from_recipe(recipe, step_size, **options), name="relativistic_sghmc")


def sgrhmc(
    step_size: StepSize | None = None,
    *,
    metric: Metric | None = None,
    friction: ArrayLike = 1.0,
    **options: Unpack[MomentumOptions],
) -> Dynamics:
    """Generalised stochastic gradient Riemann HMC (Ma, Chen and Fox 2015, Algorithm 1).

        r ← r + ε(−Sᵀ∇U + T div Sᵀ − Dr) + N(0, 2εTD),      θ ← θ + εSr

    Here SSᵀ = G⁻¹ for the `metric` G, as in `eg.sgrld`. D is `friction` times SᵀS, which at the
    default is the paper's G⁻¹. The other keywords are those of `eg.from_recipe`.

    Examples:
        >>> import ergodica as eg
        >>> sampler = eg.sgrhmc(0.02, metric=lambda theta: eg.elementwise(1 + theta**2))
    """
    check_metric(metric)
    require_positive("friction", friction, or_zero=True)
    recipe = Recipe(
        auxiliary={"r": like_theta},
        kinetic={"r": gaussian()},
        diffusion=lambda z: {"r": friction * square(inverse_root(metric, z["theta"]).T)},
        curl=lambda z: {("r", "theta"): inverse_root(metric, z["theta"]).T},
    )
    sampler = from_recipe(recipe, step_size, **options)
    return replace(sampler, name="sgrhmc", has_metric=metric is not None)
