"""Completing a sampler that has no step size, from measurements at typical points."""

import logging
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from ergodica.chains.setup import Setup
from ergodica.geometry.matrices import diagonal_like, row_lengths
from ergodica.geometry.preconditioner import Frame
from ergodica.posterior.autodiff import Posterior
from ergodica.posterior.batches import Uniform, Weighted
from ergodica.posterior.oracle import Anchor
from ergodica.recipe.blocks import Block
from ergodica.recipe.claims import check_claims
from ergodica.samplers.base import Sampler
from ergodica.samplers.dynamics import Dynamics
from ergodica.warmup import traits
from ergodica.warmup.acceptance import step_for_acceptance
from ergodica.warmup.anchor import subsample
from ergodica.warmup.stability import Noise, Response, measure_noise
from ergodica.warmup.typical_points import Survey

logger = logging.getLogger("ergodica")

SMALLEST_BATCH, ROWS_A_PARAMETER = 512, 4  # the first size tried
EXACT_BATCH_FACTOR = 4  # noise lowers the acceptance rate of a whole path
ACCEPTANCE = (0.85, 0.95, 0.99)  # by caution
# The share of the heat that gradient noise may bring. Where its measured variance is taken out of
# the injected noise, about a fifth of it remains as error.
HEATING, CORRECTED_HEATING = 0.025, 0.06
ROUGH = 12  # times that limit
STIFF_QUANTILE = 0.75


@dataclass(frozen=True)
class Tuner:
    """Measures samplers on one posterior. Each degree of `caution` halves the step.

    Noise far past its limit usually means that the anchor is not typical, as the mode of a
    non-centred hierarchy is not. If it `may_be_rough`, the setup then keeps its small batches for a
    pilot that leads to a better anchor.
    """

    posterior: Posterior
    survey: Survey
    caution: int
    rng: np.random.Generator
    may_be_rough: bool

    def setup(
        self, sampler: Sampler, theta: np.ndarray, earlier: Setup | None
    ) -> tuple[Setup, np.ndarray]:
        """The completed setup, and where chains that were at `theta` are after any trial steps."""
        posterior, dimension = self.posterior, self.posterior.dimension
        first = max(SMALLEST_BATCH, _rounded(ROWS_A_PARAMETER * dimension))
        size = sampler.batch_size or first * (EXACT_BATCH_FACTOR if sampler.exact else 1)
        if earlier is not None and earlier.sampler.name == sampler.name:
            size = (earlier.batches or posterior.table).size
        frame = self.survey.shape
        if traits.has_own_geometry(sampler, dimension):
            frame = Frame(np.zeros(dimension), diagonal_like(frame.factor, np.ones(dimension)))
        setup = self._batched(Setup(sampler, frame), size)
        if isinstance(sampler, Dynamics):
            return self._unadjusted(setup, sampler, frame, 1 if earlier is None else 2), theta
        steepest = row_lengths((self.survey.shape.inverse @ frame.factor).T).max()
        trial = replace(
            setup, sampler=replace(sampler, step_size=float(dimension**-0.25 / steepest))
        )
        target = ACCEPTANCE[min(self.caution, len(ACCEPTANCE) - 1)]
        seed = int(self.rng.integers(2**62))
        step_size, theta = step_for_acceptance(posterior, trial, theta, seed, target)
        return replace(setup, sampler=replace(sampler, step_size=step_size)), theta

    def _batched(self, setup: Setup, size: int) -> Setup:
        """With batches of this size, or all rows if they would be most of the table."""
        sampler, rows = setup.sampler, self.posterior.table.size
        if not sampler.batches_per_step or size >= (rows if sampler.batch_size else rows / 2):
            return replace(setup, batches=None, anchor=None)
        if sampler.control_variate is False:
            return replace(setup, batches=Uniform(rows, size))
        origin = self.survey.shape.origin.astype(self.posterior.dtype)
        anchor = setup.anchor or Anchor(origin, self.posterior.evaluate(origin)[1])
        return replace(setup, batches=Weighted(self.survey.scores, size), anchor=anchor)

    def _unadjusted(self, setup: Setup, sampler: Dynamics, frame: Frame, slack: float) -> Setup:
        """The largest step that curvature allows, and batches that make its noise tolerable."""
        posterior, survey = self.posterior, self.survey
        z = traits.variables(sampler, posterior.dimension)
        start = frame.whiten(survey.points[0]).astype(posterior.dtype)
        if frame is not survey.shape or sampler.name == "from_recipe":
            check_claims(
                sampler.recipe, sampler.recipe.start(jax.random.key(0), jnp.asarray(start))
            )
        sampler = traits.with_integrator(sampler, z)
        response = Response(posterior, setup, sampler.recipe, survey.points)
        size = traits.step_times_rate(sampler, z) / self._fastest_rate(response) / 2**self.caution
        corrects = traits.absorbs_noise(sampler, z) and bool(sampler.temperature)
        allowed = (CORRECTED_HEATING if corrects else HEATING) / 4**self.caution
        setup, noise, excess = self._quietened(setup, response, allowed / size, slack)
        estimate = noise.variance(frame.factor) if corrects and noise.errors.any() else None
        if sampler.noise_estimate is not None:
            estimate = _variance_in(frame, sampler.noise_estimate)
        tuned = replace(
            sampler,
            step_size=size / max(1.0, excess),
            noise_estimate=None if estimate is None else estimate.astype(posterior.dtype),
            noise_from_batch=False,
        )
        if sampler.noise_estimate is not None:
            tuned.init(jax.random.key(0), start)  # for its checks
        return replace(setup, sampler=tuned)

    def _fastest_rate(self, response: Response) -> float:
        rows = subsample(self.posterior, self.survey.scores, self.rng)
        rates = response.rates(self.survey.shape, rows, self.rng)
        rates = rates[np.isfinite(rates) & (rates > 0)]
        return float(np.quantile(rates, STIFF_QUANTILE)) if len(rates) else 1.0

    def _quietened(
        self, setup: Setup, response: Response, limit: float, slack: float
    ) -> tuple[Setup, Noise, float]:
        """Batches grown until their heating nears `limit`, their noise, and the excess left.

        A new size means a new compilation, so a size stands unless it is too small by the factor
        `slack`. Short of that, the step gives way.
        """
        while True:
            noise = measure_noise(self.posterior, setup, self.survey.points, self.rng)
            excess = response.heating(noise) / limit
            if setup.batches is None or setup.sampler.batch_size or excess <= 1.2 * slack:
                return setup, noise, excess
            logger.debug("Batches of %d are %.1f times too noisy.", setup.batches.size, excess)
            if self.may_be_rough and setup.anchor and excess > ROUGH:
                return replace(setup, rough=True), noise, 2.0
            setup = self._batched(setup, _rounded(setup.batches.size * min(excess, 4) ** 0.8))


def _variance_in(frame: Frame, given: ArrayLike) -> np.ndarray:
    """For each of the frame's coordinates, from a user's covariance of theta's gradient."""
    like = jnp.asarray(frame.origin, float)
    root = np.asarray(Block.between(like, like, given, "noise_estimate").root().value, float)
    whole = root.T if root.ndim == 2 else diagonal_like(frame.factor, root * np.ones(like.size))
    return row_lengths((whole @ frame.factor).T) ** 2


def _rounded(size: float) -> int:
    """Up to 2ᵏ or 1.5·2ᵏ, so that similar tables share their compiled code."""
    power = 2 ** int(np.ceil(np.log2(size)))
    return 3 * power // 4 if 3 * power // 4 >= size else power
