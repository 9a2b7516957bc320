"""What limits an unadjusted sampler's step: its fastest motion, and the noise of its gradients."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from ergodica.backend.compiling import compiled
from ergodica.chains.setup import Setup
from ergodica.geometry.matrices import Matrix
from ergodica.geometry.preconditioner import Frame
from ergodica.posterior.autodiff import Posterior
from ergodica.posterior.passes import Subset
from ergodica.recipe.blocks import Block
from ergodica.recipe.recipe import Recipe
from ergodica.target.model import Density

NOISE_BATCHES = 24
NUDGE = 0.3  # in posterior sd: curvature matters on the scale of a step
POWER_ITERATIONS, AVERAGED = 12, 4


class Noise(NamedTuple):
    """Samples of the error in a gradient with respect to theta, with axes (batch, point, theta)."""

    errors: np.ndarray

    def variance(self, factor: Matrix) -> np.ndarray:
        """For each coordinate of the frame with this factor."""
        return np.mean([np.mean((error @ factor) ** 2, axis=0) for error in self.errors], axis=0)


def measure_noise(
    posterior: Posterior, setup: Setup, points: np.ndarray, rng: np.random.Generator
) -> Noise:
    errors = np.zeros((NOISE_BATCHES, *points.shape))
    if isinstance(target := posterior.target, Density) and target.gradient_noise is not None:
        variance = Block(jnp.asarray(target.gradient_noise, float)).matrix(posterior.dimension)
        mean = np.zeros(posterior.dimension)
        errors = rng.multivariate_normal(mean, variance, errors.shape[:2], check_valid="ignore")
    elif setup.batches is not None:
        at = points if setup.anchor is None else np.vstack([points[1:], setup.anchor.theta])
        batches = (posterior.select(*setup.batches.one(rng)) for _ in range(NOISE_BATCHES))
        errors = np.stack([posterior.gradients(at, batch) for batch in batches])
        if setup.anchor is not None:
            errors = errors[:, :-1] - errors[:, -1:]
        errors = (errors - errors.mean(0)) * np.sqrt(NOISE_BATCHES / (NOISE_BATCHES - 1))
    return Noise(np.nan_to_num(errors, posinf=0, neginf=0))


class Response:
    """A recipe's drift at some typical points, in the coordinates of `setup`."""

    def __init__(
        self, posterior: Posterior, setup: Setup, recipe: Recipe, points: np.ndarray
    ) -> None:
        assert setup.frame is not None
        self._posterior, self._frame, self._recipe = posterior, setup.frame, recipe
        self._temperature = float(np.asarray(setup.sampler.temperature))
        self._points, self._positions = points, setup.position(points)
        sizes = jax.eval_shape(recipe.start, _KEY, self._positions[0].astype(posterior.dtype))
        self._size = sum(variable.size for variable in sizes.values())

    def rates(self, shape: Frame, rows: Subset | None, rng: np.random.Generator) -> np.ndarray:
        """At each point, the spectral radius of the drift's Jacobian, by power iteration."""
        dimension, factor = self._posterior.dimension, self._frame.factor
        to_sd = shape.inverse @ factor

        def drift(nudges: np.ndarray) -> np.ndarray:
            thetas = self._points + nudges[:, :dimension] @ factor.T
            return self._drift(nudges, self._posterior.gradients(thetas, rows) @ factor)[0]

        def length(nudges: np.ndarray) -> np.ndarray:
            in_sd = np.hstack([nudges[:, :dimension] @ to_sd.T, nudges[:, dimension:]])
            return np.linalg.norm(in_sd, axis=1, keepdims=True)

        nudges = rng.normal(size=(len(self._points), self._size))
        at_rest, growth = drift(0 * nudges), []
        with np.errstate(all="ignore"):
            for _ in range(POWER_ITERATIONS):
                nudges = drift(NUDGE * nudges / length(nudges)) - at_rest
                growth.append(length(nudges)[:, 0] / NUDGE)
            return np.prod(growth[-AVERAGED:], axis=0) ** (1 / AVERAGED)

    def heating(self, noise: Noise) -> float:
        """εB̂/2TD for ε = 1: the share that gradient noise adds to the worst variable's heat."""
        if not noise.errors.any():
            return 0.0
        still = np.zeros((len(self._points), self._size))
        at_rest, diffusion = self._drift(still, 0 * self._points)
        errors = (np.resize(error, self._points.shape) for error in noise.errors)
        pushes = (self._drift(still, error @ self._frame.factor)[0] - at_rest for error in errors)
        squares = np.mean([np.nanmean(push**2, axis=0) for push in pushes], axis=0)
        diffusion = np.nanmean(diffusion, axis=0)
        diffusion = np.where(diffusion > 0, diffusion, diffusion.mean() or 1)
        heat = squares / (2 * diffusion)
        return float(heat.max()) / (self._temperature or 1)

    def _drift(self, nudges: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        arguments = (self._positions, nudges, gradients, np.array(self._temperature))
        with np.errstate(over="ignore"):
            results = _drift(
                self._recipe, *(x.astype(self._posterior.dtype) for x in arguments), brief=True
            )
        return np.asarray(results[0], float), np.asarray(results[1], float)


_KEY = np.zeros(2, np.uint32)


@compiled
@partial(jax.vmap, in_axes=(None, 0, 0, 0, None))
def _drift(
    recipe: Recipe, position: Array, nudge: Array, gradient: Array, temperature: Array
) -> tuple[Array, Array]:
    """The drift at a nudged start, and the diagonal of D. Both are flat, with theta first."""
    z = recipe.start(jnp.asarray(_KEY), position)
    names = ["theta", *recipe.auxiliaries]
    start, unravel = ravel_pytree([z[name] for name in names])
    z = dict(zip(names, unravel(start + nudge), strict=True))
    drift = recipe.drift(z, gradient, temperature)
    diagonals = {name: jnp.zeros_like(z[name]) for name in names}
    for entry, block in recipe.blocks(z).items():
        if entry.matrix == "diffusion":
            diagonal = block.value.diagonal() if block.is_dense else block.value
            diagonals[entry.row] = jnp.broadcast_to(diagonal.ravel(), (z[entry.row].size,))
    return jnp.hstack([drift[name] for name in names]), jnp.hstack(list(diagonals.values()))
