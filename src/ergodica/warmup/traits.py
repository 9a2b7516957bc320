"""Properties of a sampler that can be read from its recipe, before it runs."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ergodica.backend.arrays import Array, working_dtype
from ergodica.backend.lazy import jax, jnp
from ergodica.errors import SettingError
from ergodica.geometry.transforms import Preconditioner
from ergodica.integrators.splitting import splitting_obstacle
from ergodica.posterior.protocol import MOST_DENSE
from ergodica.recipe.recipe import Recipe, Variables
from ergodica.samplers.base import Sampler
from ergodica.samplers.dynamics import Dynamics

# Step × fastest rate, for a bias of about 2% in a variance. A first-order scheme errs by half
# that product, and a symplectic one by a quarter of its square. A splitting is exact on a Gaussian.
FIRST_ORDER, SYMPLECTIC, SPLITTING, SPLITTING_WITH_STATE = 0.04, 0.25, 0.9, 0.3


def variables(sampler: Dynamics, dimension: int) -> Variables:
    """The shapes of a recipe's variables."""
    theta = np.zeros(dimension, working_dtype())
    return _outline(sampler.recipe, sampler.recipe.start, np.zeros(2, np.uint32), theta)


def has_own_geometry(
    sampler: Sampler, dimension: int, fitted: Preconditioner | None = None
) -> bool:
    """Whether a setting refers to the model's coordinates, so that they must not be whitened."""
    if not isinstance(sampler, Dynamics):
        return sampler.has_metric or _has_vectors(sampler)
    recipe, z = sampler.recipe, variables(sampler, dimension)
    has_masses = any(map(_has_vectors, recipe.kinetic.values()))
    if sampler.has_metric or has_masses or _reads_theta(sampler, z):
        return True
    blocks = _outline(recipe, recipe.blocks, z).items()
    if not any(block.value.ndim for entry, block in blocks if entry.column in ("theta", entry.row)):
        return False
    if fitted is None or sampler.name != "from_recipe" or dimension > MOST_DENSE:
        return True
    return _has_the_posteriors_scales(recipe, fitted)


def _has_the_posteriors_scales(recipe: Recipe, fitted: Preconditioner) -> bool:
    """Whether a recipe's constant arrays act as a preconditioner, and not as a rotation, say.

    They do if they move theta at rates nearer to one sd in unit time in the model's coordinates
    than they would in whitened ones.
    """
    size = len(fitted.origin)
    z = recipe.start(jax.random.key(0), jnp.asarray(fitted.origin, working_dtype()))
    on_itself, on_others = np.zeros((size, size)), []
    for entry, block in recipe.blocks(z).items():
        if entry.row == entry.column == "theta":
            on_itself += np.asarray(block.matrix(size))
        elif entry.row == "theta":
            on_others.append(np.asarray(block.matrix(size)))

    def mismatch(to_sd: np.ndarray) -> float:
        moves = to_sd @ np.hstack([on_itself @ to_sd.T, *on_others])
        return float(np.sum(np.log(np.linalg.svdvals(moves).clip(1e-30)) ** 2))

    return mismatch(np.eye(size) @ fitted.inverse) < mismatch(np.eye(size))


def with_integrator(sampler: Dynamics, z: Variables) -> Dynamics:
    """The sampler with its own integrator, or else the most accurate that its recipe allows."""
    best = "symplectic" if splitting_obstacle(sampler.recipe, z) else "splitting"
    return replace(sampler, integrator=sampler.integrator or best)


def step_times_rate(sampler: Dynamics, z: Variables) -> float:
    """The step size times the dynamics' fastest rate that suits the sampler's integrator."""
    reads = sampler.recipe.reads(z)
    if sampler.integrator == "splitting":
        return SPLITTING_WITH_STATE if any(reads.values()) else SPLITTING
    staggered = all(entry.row != entry.column or entry.row != "theta" for entry in reads)
    second_order = sampler.integrator == "symplectic" and staggered and not any(reads.values())
    return SYMPLECTIC if second_order else FIRST_ORDER


def absorbs_noise(sampler: Dynamics, z: Variables) -> bool:
    """Whether a constant `noise_estimate` can be taken out of the sampler's injected noise."""
    trial = replace(sampler, step_size=1.0, noise_estimate=1.0, noise_from_batch=False)

    def noise_rates(steps: Array, z: Variables) -> object:
        return trial.at(steps, z, z["theta"]).noise_rates(z)

    try:
        _outline(trial.recipe, noise_rates, np.zeros((), np.int32), z)
    except SettingError:
        return False
    return not _reads_theta(sampler, z)


def _outline(recipe: Recipe, function: Callable[..., Any], *arguments: Any) -> Any:
    """The function's result, or only its shapes where the recipe needs JAX."""
    return function(*arguments) if recipe.is_constant else jax.eval_shape(function, *arguments)


def _reads_theta(sampler: Dynamics, z: Variables) -> bool:
    return any("theta" in names for names in sampler.recipe.reads(z).values())


def _has_vectors(settings: object) -> bool:
    return any(np.ndim(getattr(settings, name, 0)) for name in ("mass", "friction", "speed_limit"))
