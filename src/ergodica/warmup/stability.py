"""What limits an unadjusted sampler's step: its fastest motion, and the noise of its gradients."""

import math
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.backend.compiling import compiled
from ergodica.backend.lazy import jax
from ergodica.chains.setup import Setup
from ergodica.geometry.metrics import MetricFactor
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.protocol import Posterior, Subset
from ergodica.recipe.recipe import Recipe
from ergodica.samplers.dynamics import Dynamics
from ergodica.target.model import gradient_error

NOISE_BATCHES = 24
NUDGE = 0.3  # in posterior sd: curvature matters on the scale of a step
POWER_ITERATIONS, AVERAGED = 12, 4


class GradientNoise(NamedTuple):
    """Samples of the error in a gradient with respect to theta, with axes (batch, point, theta)."""

    errors: np.ndarray

    def variance(self, factor: MetricFactor) -> np.ndarray:
        """The error's variance in each coordinate that `factor` whitens."""
        return np.mean([np.mean((error @ factor) ** 2, axis=0) for error in self.errors], axis=0)


def measure_noise(
    posterior: Posterior, setup: Setup, points: np.ndarray, rng: np.random.Generator
) -> GradientNoise:
    """The errors of the setup's gradients at `points`, from its batches or a `gradient_noise`."""
    errors = np.zeros((1, *points.shape))
    if posterior.target.gradient_noise is not None:
        errors = gradient_error(posterior.target, rng, errors.repeat(NOISE_BATCHES, 0))
    elif setup.batches is not None:
        at = points if setup.anchor is None else np.vstack([points[1:], setup.anchor.theta])
        batches = map(posterior.select, *setup.batches.draw(rng, NOISE_BATCHES))
        errors = np.stack([posterior.gradients(at, batch) for batch in batches])
        if setup.anchor is not None:
            errors = errors[:, :-1] - errors[:, -1:]
        errors -= errors.mean(0)
        errors *= np.sqrt(NOISE_BATCHES / (NOISE_BATCHES - 1))
    return GradientNoise(np.nan_to_num(errors, copy=False, posinf=0, neginf=0))


class Stability:
    """Measures a recipe's drift at some typical points, in the sampler's `coordinates`."""

    def __init__(
        self,
        posterior: Posterior,
        sampler: Dynamics,
        coordinates: Preconditioner,
        points: np.ndarray,
    ) -> None:
        self._posterior, self._factor, self._recipe = posterior, coordinates.factor, sampler.recipe
        self._temperature = float(np.asarray(sampler.temperature))
        self._points, self._positions = points, coordinates.position(points)
        self._size = sum(map(math.prod, self._recipe.shapes(posterior.dimension).values()))

    def rates(
        self, fitted: Preconditioner, rows: Subset | None, rng: np.random.Generator
    ) -> np.ndarray:
        """At each point, the spectral radius of the drift's Jacobian, by power iteration."""
        dimension, factor = self._posterior.dimension, self._factor
        to_sd = fitted.inverse @ factor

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

    def heating(self, noise: GradientNoise) -> float:
        """εB̂/2TD at ε = 1: the largest share that gradient noise adds to any temperature."""
        if not noise.errors.any():
            return 0.0
        still = np.zeros((len(self._points), self._size))
        at_rest, diffusion = self._drift(still, 0 * self._points)
        errors = (np.resize(error, self._points.shape) for error in noise.errors)
        pushes = (self._drift(still, error @ self._factor)[0] - at_rest for error in errors)
        squares = np.mean([np.nanmean(push**2, axis=0) for push in pushes], axis=0)
        diffusion = np.nanmean(diffusion, axis=0)
        diffusion = np.where(diffusion > 0, diffusion, diffusion.mean() or 1)
        heat = squares / (2 * diffusion)
        return float(heat.max()) / (self._temperature or 1)

    def _drift(self, nudges: np.ndarray, gradients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        arguments = (self._positions, nudges, gradients, np.array(self._temperature))
        drift = _drift if self._recipe.is_constant else _compiled_drift
        with np.errstate(all="ignore"):
            results = drift(self._recipe, *(x.astype(self._posterior.dtype) for x in arguments))
        return np.asarray(results[0], float), np.asarray(results[1], float)


def _drift(
    recipe: Recipe, position: Array, nudge: Array, gradient: Array, temperature: Array
) -> tuple[Array, Array]:
    """The drift at a nudged start, and the diagonal of D. Both are flat, with theta first."""
    xp, leading = namespace(position), position.shape[:-1]
    z = recipe.start(xp.zeros(2, xp.uint32), position)
    ends = list(accumulate(x.size // math.prod(leading) for x in z.values()))
    nudges = dict(zip(z, xp.split(nudge, ends[:-1], axis=-1), strict=True))
    z = {name: x + nudges[name].reshape(x.shape) for name, x in z.items()}
    drift = recipe.drift(z, gradient, temperature)
    diagonals = {name: xp.zeros_like(x) for name, x in nudges.items()}
    for entry, block in recipe.blocks(z).items():
        if entry.matrix == "diffusion":
            diagonals[entry.row] += block.value.diagonal() if block.is_dense else block.value
    flat = [drift[name].reshape(nudges[name].shape) for name in z]
    return xp.concatenate(flat, -1), xp.concatenate(list(diagonals.values()), -1)


@compiled
def _compiled_drift(recipe: Recipe, *arguments: Array) -> tuple[Array, Array]:
    return jax.vmap(partial(_drift, recipe), (0, 0, 0, None))(*arguments)
