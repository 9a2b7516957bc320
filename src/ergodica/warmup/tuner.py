"""Completing a sampler that has no step size, from measurements at typical points."""

import logging
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from ergodica.chains.chains import Setup
from ergodica.gradients.batches import Uniform, Weighted
from ergodica.gradients.frame import Frame
from ergodica.gradients.oracle import Anchor
from ergodica.gradients.posterior import Posterior
from ergodica.recipe.blocks import Block
from ergodica.recipe.claims import check_claims
from ergodica.recipe.recipe import Variables
from ergodica.samplers.base import Sampler
from ergodica.samplers.dynamics import Dynamics
from ergodica.warmup import step
from ergodica.warmup.anchor import subsample
from ergodica.warmup.response import Response, measure_noise
from ergodica.warmup.survey import Survey

logger = logging.getLogger("ergodica")

SMALLEST_BATCH, ROWS_A_PARAMETER = 512, 4  # the first size tried
ACCEPTANCE = (0.85, 0.95, 0.99)  # by caution
ROUGH = 12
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
        size = sampler.batch_size or max(
            SMALLEST_BATCH, _rounded(ROWS_A_PARAMETER * self.posterior.dimension)
        )
        if earlier is not None and earlier.sampler.name == sampler.name:
            size = earlier.batches.size if earlier.batches else self.posterior.table.size
        setup = self._batched(Setup(sampler, self._frame(sampler)), size)
        if isinstance(sampler, Dynamics):
            return self._unadjusted(setup, sampler, resize_past=1 if earlier is None else 2), theta
        if setup.batches is not None and sampler.batch_size is None and earlier is None:
            setup = self._batched(setup, _rounded(4 * size))
        guess = self.posterior.dimension**-0.25 * self._narrowest(setup)
        trial = replace(setup, sampler=replace(sampler, step_size=guess))
        target = ACCEPTANCE[min(self.caution, len(ACCEPTANCE) - 1)]
        seed = int(self.rng.integers(2**62))
        step_size, theta = step.step_for_acceptance(self.posterior, trial, theta, seed, target)
        return replace(setup, sampler=replace(sampler, step_size=step_size)), theta

    def _frame(self, sampler: Sampler) -> Frame:
        """The whitened coordinates, unless the sampler's own geometry refers to the model's."""
        own = sampler.has_metric or _has_vectors(sampler)
        if isinstance(sampler, Dynamics):
            z, recipe = self._variables(sampler), sampler.recipe
            blocks = jax.eval_shape(recipe.blocks, z)
            own = sampler.has_metric or any(map(_has_vectors, recipe.kinetic.values()))
            own |= any("theta" in names for names in recipe.reads(z).values())
            own |= any(b.value.ndim for at, b in blocks.items() if at.column in ("theta", at.row))
        dimension = self.posterior.dimension
        return Frame(np.zeros(dimension), np.eye(dimension)) if own else self.survey.shape

    def _narrowest(self, setup: Setup) -> float:
        if setup.frame is self.survey.shape:
            return 1.0
        return 1 / float(np.linalg.norm(self.survey.shape.inverse, axis=0).max())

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

    def _unadjusted(self, setup: Setup, sampler: Dynamics, resize_past: float) -> Setup:
        """The largest step that curvature allows, and batches that make its noise tolerable.

        A new batch size means a new compilation, so a size stands unless it is too small by the
        factor `resize_past`. Short of that, the step gives way.
        """
        assert setup.frame is not None
        z = self._variables(sampler)
        start = setup.position(self.survey.points[0]).astype(self.posterior.dtype)
        if setup.frame is not self.survey.shape or sampler.name == "from_recipe":
            check_claims(
                sampler.recipe, sampler.recipe.start(jax.random.key(0), jnp.asarray(start))
            )
        sampler = step.with_integrator(sampler, z)
        response = Response(self.posterior, setup, sampler.recipe, self.survey.points)
        rates = response.rates(
            self.survey.shape, subsample(self.posterior, self.survey.scores, self.rng), self.rng
        )
        rates = rates[np.isfinite(rates) & (rates > 0)]
        rate = float(np.quantile(rates, STIFF_QUANTILE)) if len(rates) else 1.0
        size = step.step_times_rate(sampler, z) / rate / 2**self.caution
        corrects = step.absorbs_noise(sampler, z)
        corrects &= bool(sampler.temperature)
        allowed = (step.CORRECTED_HEATING if corrects else step.HEATING) / 4**self.caution
        while True:
            noise = measure_noise(self.posterior, setup, self.survey.points, self.rng)
            excess = size * response.heating(noise) / allowed
            logger.debug(
                "Step %.3g, batch %s: noise is %.2f of its limit.",
                size,
                setup.batches and setup.batches.size,
                excess,
            )
            if self.may_be_rough and setup.batches is not None and excess > ROUGH:
                setup, excess = replace(setup, rough=True), 2.0
                break
            if setup.batches is None or sampler.batch_size or excess <= 1.2 * resize_past:
                break
            setup = self._batched(setup, _rounded(setup.batches.size * min(excess, 4) ** 0.8))
        assert setup.frame is not None
        factor, estimate = setup.frame.factor, None
        if sampler.noise_estimate is not None:
            like = jnp.asarray(start)
            given = Block.between(like, like, sampler.noise_estimate, "noise_estimate")
            estimate = np.sum(factor * (np.asarray(given.matrix(len(factor))) @ factor), axis=0)
        elif corrects and noise.errors.any():
            estimate = noise.variance(factor)
        estimate = None if estimate is None else estimate.astype(self.posterior.dtype)
        size /= max(1.0, excess)
        tuned = replace(sampler, step_size=size, noise_estimate=estimate, noise_from_batch=False)
        if sampler.noise_estimate is not None:
            tuned.init(jax.random.key(0), start)  # for its checks
        return replace(setup, sampler=tuned)

    def _variables(self, sampler: Dynamics) -> Variables:
        theta = self.survey.points[0].astype(self.posterior.dtype)
        return jax.eval_shape(sampler.recipe.start, np.zeros(2, np.uint32), theta)


def _has_vectors(settings: object) -> bool:
    """Whether a mass, friction or speed limit is given for each of the model's coordinates."""
    return any(np.ndim(getattr(settings, name, 0)) for name in ("mass", "friction", "speed_limit"))


def _rounded(size: float) -> int:
    """Up to 2ᵏ or 1.5·2ᵏ, so that similar tables share their compiled code."""
    power = 2 ** int(np.ceil(np.log2(size)))
    return 3 * power // 4 if 3 * power // 4 >= size else power
