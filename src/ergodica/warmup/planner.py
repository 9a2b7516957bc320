"""What stage a run begins with, and what follows each pilot."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from ergodica.chains.chains import Chains, Draws
from ergodica.chains.setup import Setup
from ergodica.errors import SettingError
from ergodica.geometry.matrices import diagonal_like, row_lengths
from ergodica.geometry.preconditioner import Frame
from ergodica.posterior.autodiff import PROBES, Posterior
from ergodica.posterior.batches import Weighted
from ergodica.samplers.base import Sampler
from ergodica.samplers.exact import nuts
from ergodica.samplers.hamiltonian import relativistic_sghmc
from ergodica.target.model import Density
from ergodica.warmup.anchor import find_mode, subsample
from ergodica.warmup.fixed_step import published_setup
from ergodica.warmup.metric import mismatch, refit
from ergodica.warmup.mode_search import find_rivals
from ergodica.warmup.stage import Stage
from ergodica.warmup.thinning import decorrelation_lag
from ergodica.warmup.tuner import Tuner
from ergodica.warmup.typical_points import Survey, require_proper

logger = logging.getLogger("ergodica")

# A steep wall's full kick would keep a chain at the speed limit until it was far out in the tail.
MINIBATCH = replace(relativistic_sghmc(friction=0.8, speed_limit=3.0), largest_kick=5.0)
EXACT = nuts()
SMALL_TABLE = 2048
COARSEST = 0.1  # the rounding of theta, in posterior sd

PUBLISHED_WARMUP = 1000
PILOT_STEPS, EXACT_PILOT_STEPS, MOST_PILOTS = 256, 128, 7
ROUGH_PILOTS = 4
PILOT_LAGS = 25  # a pilot that measures the thinning is this many decorrelation times long
SETTLED = 2  # the factor by which a refitted metric may still differ, in any direction
SHORTEST_MEASURE = 32  # draws a chain; a shorter pilot only moves the chains
METRIC_DRAWS = 400
DRAW_GRADIENTS, PILOT_GRADIENTS = 256, 32_768  # the most that a chain plans to spend on each


class NeedsFloat64(Exception):
    """Float32 is too coarse for the posterior, or underflows in it. `theta` is a good start."""

    def __init__(self, theta: np.ndarray) -> None:
        self.theta = theta


@dataclass(frozen=True)
class Planner:
    """The user's request. Each decision depends only on it, the seed, and the stage before."""

    posterior: Posterior
    sampler: Sampler | None
    chains: int
    warmup: int | None
    thin: int | None
    seed: int

    def __post_init__(self) -> None:
        rows, sampler = self.posterior.table.size, self.sampler
        if sampler and sampler.exact and not sampler.batches_per_step and self._is_noisy:
            raise SettingError(f"eg.{sampler.name} is exact, so it refuses a gradient_noise.")
        if sampler and (sampler.batch_size or 0) > rows:
            raise SettingError(
                f"batch_size is {sampler.batch_size}, but the data has {rows} rows."
                if self.posterior.target.log_likelihood
                else "An eg.Density has no rows, so batch_size does not apply."
            )

    @property
    def tunes(self) -> bool:
        return self.sampler is None or self.sampler.step_size is None

    def requested(self, name: str) -> Sampler:
        """The sampler, before tuning, that a setup with this name was made from."""
        return self.sampler or (EXACT if name == EXACT.name else MINIBATCH)

    def first(self, start: np.ndarray) -> tuple[Stage, np.ndarray]:
        """The first stage, and each chain's starting theta."""
        posterior, rng = self.posterior, self._rng(0)
        if self.sampler and not self.tunes:
            setup = published_setup(posterior, self.sampler, start, rng)
            warmup = PUBLISHED_WARMUP if self.warmup is None else self.warmup
            stage = Stage(setup=setup, first=warmup, thin=self.thin or 1)
            return stage, np.tile(start, (self.chains, 1))
        mode, modes = find_rivals(posterior, find_mode(posterior, start, rng), start, rng)
        shape = mode.frame
        require_proper(posterior, shape)
        spacing = np.spacing(abs(mode.theta).astype(posterior.dtype))
        rounding = row_lengths(shape.inverse @ diagonal_like(shape.factor, spacing.astype(float)))
        if posterior.dtype == np.float32 and rounding.max() > COARSEST:
            raise NeedsFloat64(mode.theta)
        survey = Survey.of_normal(posterior, shape, mode.scores, self._temperature, rng)
        tall = posterior.table.size > SMALL_TABLE or self._is_noisy
        sampler = self.sampler or (MINIBATCH if tall else EXACT)
        setup, theta = self._tuned(
            Tuner(posterior, survey, 0, rng, self.warmup is None), sampler, None, None
        )
        return self._pilot(Stage(setup=setup, shape=shape, modes=modes)), theta

    def after_pilot(
        self, stage: Stage, chains: Chains, draws: Draws
    ) -> tuple[Stage, np.ndarray | None]:
        """The stage after a pilot, and where new chains start, or None for the old to go on."""
        ahead = replace(stage, first=chains.sound_steps, pilots=stage.pilots + 1)
        if chains.failure:
            logger.info("Chain %d failed in a pilot run: halving the step.", chains.failure.chain)
            length = stage.pilot_steps * (ahead.pilots < MOST_PILOTS)
            stage, theta = self.retuned(replace(ahead, caution=stage.caution + 1), None)
            return (self._pilot(stage, length) if length else replace(stage, pilot_steps=0)), theta
        theta = draws.theta[:, draws.theta.shape[1] // 8 :].astype(float)
        if theta.shape[1] < SHORTEST_MEASURE or not self._temperature:
            return self._pilot(ahead, 0), None
        spacing = -(-stage.pilot_steps // draws.theta.shape[1])
        lag, gradients = decorrelation_lag(theta) * spacing, gradients_a_step(stage, draws, spacing)
        ahead = replace(ahead, thin=self.thin or int(np.clip(DRAW_GRADIENTS // gradients, 1, lag)))
        shape = self.refitted(ahead, theta)
        assert stage.shape is not None
        change = mismatch(stage.shape, shape)
        logger.debug(
            "Pilot of %d steps: lag %d, metric off by %.2f.", stage.pilot_steps, lag, change
        )
        # After a pilot four times as long as needed, what still changes in the metric is noise.
        settled = stage.pilot_steps >= lag * PILOT_LAGS * (1 if change < SETTLED else 4)
        settled |= 2 * stage.pilot_steps * gradients > PILOT_GRADIENTS and stage.pilots > 2
        spent = ahead.pilots >= MOST_PILOTS or chains.steps == self.warmup
        if spent or (stage.pilots > 0 and settled and not stage.setup.rough):
            return self._pilot(ahead, 0), None
        longer = 2 if 2 * stage.pilot_steps * gradients <= PILOT_GRADIENTS else 1
        ahead, start = self.retuned(replace(ahead, shape=shape), theta)
        same = ahead.setup.sampler.name == stage.setup.sampler.name
        return (self._pilot(ahead, longer * stage.pilot_steps) if same else ahead), start

    def retuned(
        self, stage: Stage, theta: np.ndarray | None, sampler: Sampler | None = None
    ) -> tuple[Stage, np.ndarray]:
        """A pilot with the shape of `stage`, measured at the draws `theta` if there are any."""
        posterior, shape, rng = (
            self.posterior,
            stage.shape,
            self._rng(stage.first, 3 + stage.caution),
        )
        assert shape is not None
        if theta is None:
            survey = Survey.of_normal(posterior, shape, self._scores(stage), self._temperature, rng)
        else:
            survey = Survey.of_draws(posterior, shape, theta, rng)
        early = self.warmup is None and stage.pilots < ROUGH_PILOTS and not stage.repairs
        tuner = Tuner(posterior, survey, stage.caution, rng, early)
        sampler = sampler or self.requested(stage.setup.sampler.name)
        start = None if theta is None else theta[:, -1]
        setup, start = self._tuned(tuner, sampler, start, stage.setup)
        return self._pilot(replace(stage, setup=setup)), start

    def refitted(self, stage: Stage, theta: np.ndarray) -> Frame:
        """The shape of `stage`, improved from its draws."""
        assert stage.shape is not None
        chains, draws, dimension = theta.shape
        points = theta[:, np.linspace(0, draws - 1, -(-METRIC_DRAWS // chains)).astype(int)]
        rows = subsample(self.posterior, self._scores(stage), self._rng(stage.first))
        gradients = self.posterior.gradients(points.reshape(-1, dimension), rows)
        if not np.isfinite(gradients).all():
            return stage.shape
        shape = refit(stage.shape, points.astype(float), gradients.reshape(points.shape))
        require_proper(self.posterior, shape)
        return shape

    def _tuned(
        self, tuner: Tuner, sampler: Sampler, start: np.ndarray | None, earlier: Setup | None
    ) -> tuple[Setup, np.ndarray]:
        """If the default's batches would have to be most of the table, NUTS takes its place.

        Not with thousands of parameters, where a Metropolis test needs far smaller steps.
        """
        if start is None:
            start = np.resize(tuner.survey.points, (self.chains, self.posterior.dimension))
        setup, start = tuner.setup(sampler, start, earlier)
        may_be_exact = tuner.survey.shape.is_dense and not self._is_noisy
        if sampler is MINIBATCH and setup.batches is None and may_be_exact:
            return tuner.setup(EXACT, start, None)
        return setup, start

    def _pilot(self, stage: Stage, length: int | None = None) -> Stage:
        """`stage` as a pilot of this length, as far as `warmup` allows; at 0, as the last stage."""
        if length is None:
            length = EXACT_PILOT_STEPS if stage.setup.sampler.exact else PILOT_STEPS
        if self.warmup is not None:
            left = max(0, self.warmup - stage.first)
            length = length if 0 < 3 * length <= left else left
        return replace(stage, pilot_steps=length, thin=self.thin or stage.thin)

    def _scores(self, stage: Stage) -> np.ndarray:
        if isinstance(stage.setup.batches, Weighted):
            return stage.setup.batches.scores
        assert stage.shape is not None
        z = self._rng(stage.first, 2).normal(size=(PROBES, self.posterior.dimension))
        return Survey.at(self.posterior, stage.shape, stage.shape.theta(z)).scores

    @property
    def _temperature(self) -> float:
        return 1.0 if self.sampler is None else float(np.asarray(self.sampler.temperature))

    @property
    def _is_noisy(self) -> bool:
        target = self.posterior.target
        return isinstance(target, Density) and target.gradient_noise is not None

    def _rng(self, step: int, use: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, 2, step, use])


def gradients_a_step(stage: Stage, draws: Draws, spacing: int) -> float:
    """On batches or on all rows, for draws that are `spacing` steps apart."""
    passes = draws.stats.get("passes", np.zeros(0))
    return stage.setup.sampler.batches_per_step + passes.sum() / max(1, passes.size * spacing)
