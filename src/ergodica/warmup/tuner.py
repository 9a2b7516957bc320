"""Completing a sampler that has no step size, from measurements at typical points."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ergodica.backend.lazy import ArrayLike, jax, jnp
from ergodica.chains.numpy_driver import NumpyDriver
from ergodica.chains.pool import POOL_BATCHES
from ergodica.chains.setup import Setup
from ergodica.geometry.metrics import MetricFactor
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.batches import Uniform, Weighted
from ergodica.posterior.oracle import Anchor
from ergodica.posterior.protocol import Posterior
from ergodica.recipe.blocks import Block
from ergodica.recipe.claims import check_claims
from ergodica.samplers.dynamics import Dynamics
from ergodica.warmup import traits
from ergodica.warmup.acceptance import step_for_acceptance
from ergodica.warmup.curvature import subsample
from ergodica.warmup.stability import GradientNoise, Stability, measure_noise
from ergodica.warmup.typical_points import TypicalPoints

logger = logging.getLogger("ergodica")

SMALLEST_BATCH, ROWS_A_PARAMETER = 512, 4  # the first size tried
LARGE_BATCH = 2**20  # rows; a pool of larger batches may hold at most twice the table
EXACT_BATCH_FACTOR = 4  # noise lowers the acceptance rate of a whole path
# The most that gradient noise may add to a variable's temperature, as a share of it. The second is
# for samplers that take its measured variance out of their own noise, which leaves little error.
HEATING, CORRECTED_HEATING = 0.025, 0.1
ROUGH = 7  # the multiple of that limit past which a setup only serves to find a better anchor


class Tuned(NamedTuple):
    setup: Setup
    is_rough: bool
    """Whether its gradients are too noisy to sample with, and only lead to a better anchor."""
    theta: np.ndarray
    """Where the walkers are, after any trial steps."""


@dataclass(frozen=True)
class Tuner:
    """Chooses a sampler's step size and batches. Each degree of `caution` halves the step.

    Noise far past its limit usually means that the anchor is not typical, as the mode of a
    non-centred hierarchy is not. If it `may_be_rough`, the setup then keeps its small batches for a
    pilot that leads to a better anchor.
    """

    posterior: Posterior
    typical: TypicalPoints
    caution: int
    rng: np.random.Generator
    may_be_rough: bool

    def tune(self, setup: Setup, theta: np.ndarray, earlier: Setup | None) -> Tuned:
        """`setup` with its transform, step size and batches, for walkers at the rows of `theta`.

        `earlier` is the setup of the stage before, whose batch size is kept if it nearly suits.
        """
        sampler, fitted = setup.sampler, self.typical.preconditioner
        dimension = self.posterior.dimension
        first = self._rounded(setup, fewest_rows(self.posterior))
        size = sampler.batch_size or first * (EXACT_BATCH_FACTOR if sampler.exact else 1)
        # A new size makes the compiled loop compile again, so the earlier one gets some slack.
        slack = 1
        if earlier and earlier.sampler.name == sampler.name and setup.driver is not NumpyDriver:
            slack = 2
            size = (earlier.batches or self.posterior.table).size
        coordinates = fitted
        if traits.has_own_geometry(sampler, dimension, fitted):
            coordinates = Preconditioner(
                np.zeros(dimension), fitted.factor.of_diagonal(np.ones(dimension))
            )
        setup = self._batched(replace(setup, transform=coordinates), size)
        if isinstance(sampler, Dynamics):
            return Tuned(*self._unadjusted(setup, sampler, coordinates, slack), theta)
        steepest = (fitted.inverse @ coordinates.factor).T.row_norms().max()
        trial = replace(
            setup, sampler=replace(sampler, step_size=float(dimension**-0.25 / steepest))
        )
        step_size, theta = step_for_acceptance(self.posterior, trial, theta, self.caution, self.rng)
        return Tuned(replace(setup, sampler=replace(sampler, step_size=step_size)), False, theta)

    def _batched(self, setup: Setup, size: int) -> Setup:
        """`setup` with batches of this size, or with all rows if those cost little more."""
        sampler, table = setup.sampler, self.posterior.table
        most = table.size if sampler.batch_size else most_rows(self.posterior)
        if not sampler.batches_per_step or size >= most:
            return replace(setup, batches=None, anchor=None)
        if sampler.control_variate is False:
            return replace(setup, batches=Uniform(table.size, size))
        origin = self.typical.preconditioner.origin.astype(self.posterior.dtype)
        anchor = setup.anchor or Anchor(origin, self.posterior.evaluate(origin)[1])
        return replace(
            setup, batches=Weighted(self.typical.scores, size, table.processes), anchor=anchor
        )

    def _unadjusted(
        self, setup: Setup, sampler: Dynamics, coordinates: Preconditioner, slack: float
    ) -> tuple[Setup, bool]:
        """`setup` with a stable step and quiet enough batches, and whether it is rough."""
        posterior, typical = self.posterior, self.typical
        z = traits.variables(sampler, posterior.dimension)
        start = coordinates.position(typical.points[0]).astype(posterior.dtype)
        if coordinates is not typical.preconditioner or sampler.name == "from_recipe":
            check_claims(
                sampler.recipe, sampler.recipe.start(jax.random.key(0), jnp.asarray(start))
            )
        sampler = traits.with_integrator(sampler, z)
        stability = Stability(posterior, sampler, coordinates, typical.points)
        size = traits.step_times_rate(sampler, z) / self._fastest_rate(stability) / 2**self.caution
        corrects = traits.absorbs_noise(sampler, z) and bool(sampler.temperature)
        allowed = (CORRECTED_HEATING if corrects else HEATING) / 4**self.caution
        setup, noise, excess = self._grown_batches(setup, stability, allowed / size, slack)
        estimate = noise.variance(coordinates.factor) if corrects and noise.errors.any() else None
        if sampler.noise_estimate is not None:
            estimate = _variance_in(coordinates.factor, sampler.noise_estimate, posterior.dimension)
        is_rough = self._is_rough(setup, excess)
        tuned = replace(
            sampler,
            step_size=size / (2.0 if is_rough else max(1.0, excess)),
            noise_estimate=None if estimate is None else estimate.astype(posterior.dtype),
            noise_from_batch=False,
        )
        if sampler.noise_estimate is not None:
            tuned.init(jax.random.key(0), start)  # for its checks
        return replace(setup, sampler=tuned), is_rough

    def _fastest_rate(self, stability: Stability) -> float:
        """The dynamics' fastest rate, averaged over the typical points in fourth powers, so that a
        steep wall counts even if few points are near it."""
        rows = subsample(self.posterior, self.typical.scores, self.rng)
        rates = stability.rates(self.typical.preconditioner, rows, self.rng)
        rates = rates[np.isfinite(rates) & (rates > 0)]
        return float(np.mean(rates**4) ** 0.25) if len(rates) else 1.0

    def _grown_batches(
        self, setup: Setup, stability: Stability, limit: float, slack: float
    ) -> tuple[Setup, GradientNoise, float]:
        """The setup with larger batches, their gradient noise, and its heating ÷ `limit`.

        Batches grow while that ratio is well above `slack`. A smaller step makes up for the rest.
        """
        while True:
            noise = measure_noise(self.posterior, setup, self.typical.points, self.rng)
            excess = stability.heating(noise) / limit
            if setup.batches is None or setup.sampler.batch_size or excess <= 1.2 * slack:
                return setup, noise, excess
            logger.debug("Batches of %d are %.1f times too noisy.", setup.batches.size, excess)
            if self._is_rough(setup, excess):
                return setup, noise, excess
            size = self._rounded(setup, setup.batches.size * min(excess, 4) ** 0.8)
            setup = self._batched(setup, size)

    def _is_rough(self, setup: Setup, excess: float) -> bool:
        may_be = self.may_be_rough and setup.anchor is not None and not setup.sampler.batch_size
        return may_be and excess > ROUGH

    def _rounded(self, setup: Setup, size: float) -> int:
        """A batch size rounded up: to whole blocks for the NumPy driver, and otherwise to 2ᵏ or
        1.5·2ᵏ, so that compiled code is often reused."""
        unit = self.posterior.table.block_size
        if setup.driver is not NumpyDriver:
            unit = max(1, 2 ** (int(np.ceil(np.log2(size))) - 2))
        return unit * int(np.ceil(size / unit))


def fewest_rows(posterior: Posterior) -> int:
    """The first batch size that is tried."""
    return max(SMALLEST_BATCH, ROWS_A_PARAMETER * posterior.dimension)


def most_rows(posterior: Posterior) -> float:
    """The batch size from which all the rows cost little more, in time or in memory."""
    return min(posterior.pass_cost / 2, max(LARGE_BATCH, 2 * posterior.table.size / POOL_BATCHES))


def _variance_in(factor: MetricFactor, given: ArrayLike, dimension: int) -> np.ndarray:
    """The gradient's variance in each whitened coordinate, from its covariance in theta."""
    like = jnp.zeros(dimension)
    root = np.asarray(Block.between(like, like, given, "noise_estimate").root().value, float)
    if root.ndim == 2:
        return np.sum((root.T @ factor) ** 2, axis=0)
    return (factor.of_diagonal(root * np.ones(dimension)) @ factor).T.row_norms() ** 2
