"""Langevin samplers: diffusion on theta, and no curl."""

from dataclasses import replace
from typing import Unpack

from jax.typing import ArrayLike

from ergodica.errors import SettingError
from ergodica.recipe.recipe import Constant, Recipe
from ergodica.samplers.base import StepSize
from ergodica.samplers.dynamics import Dynamics, Options, from_recipe
from ergodica.samplers.metric import Metric, check_metric, inverse_root, square


def sgrld(
    step_size: StepSize | None = None, *, metric: Metric | None = None, **options: Unpack[Options]
) -> Dynamics:
    """Stochastic gradient Riemannian Langevin dynamics (Patterson and Teh 2013).

        θ ← θ + ε(−G⁻¹∇U + T div G⁻¹) + N(0, 2εT G⁻¹)

    `metric` is G. A function of flat theta may return `eg.elementwise(diagonal)`, which makes the
    divergence cheap. The other keywords are those of `eg.from_recipe`.

    Examples:
        >>> import ergodica as eg
        >>> sampler = eg.sgrld(0.01, metric=lambda theta: eg.elementwise(1 + theta**2))
    """
    check_metric(metric)
    recipe = Recipe(diffusion=lambda z: {"theta": square(inverse_root(metric, z["theta"]))})
    if metric is None:
        recipe = Recipe(diffusion=Constant(lambda z: {"theta": 1.0}))
    sampler = from_recipe(recipe, step_size, **options)
    return replace(sampler, name="sgrld", has_metric=metric is not None)


def sgld(
    step_size: StepSize | None = None,
    *,
    metric: ArrayLike | None = None,
    **options: Unpack[Options],
) -> Dynamics:
    """Stochastic gradient Langevin dynamics (Welling and Teh 2011), whose step is twice this one.

        θ ← θ − εG⁻¹∇U + N(0, 2εT G⁻¹)

    `metric` is a constant G. The other keywords are those of `eg.from_recipe`.

    Examples:
        >>> import ergodica as eg
        >>> sampler = eg.sgld(step_size=1e-4, batch_size=100)
    """
    if callable(metric):
        raise SettingError("eg.sgld takes a constant metric. For a function of theta use eg.sgrld.")
    return replace(sgrld(step_size, metric=metric, **options), name="sgld")
