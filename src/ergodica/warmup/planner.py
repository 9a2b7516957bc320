"""What stage a run begins with, and what follows each pilot."""

from dataclasses import dataclass, replace

import numpy as np

from ergodica.chains.chains import Chains, Draws, Setup
from ergodica.errors import SettingError
from ergodica.gradients.batches import Uniform, Weighted
from ergodica.gradients.frame import Frame
from ergodica.gradients.oracle import Anchor
from ergodica.gradients.posterior import POINTS, Posterior
from ergodica.samplers.base import Sampler
from ergodica.samplers.exact import nuts
from ergodica.samplers.hamiltonian import relativistic_sghmc
from ergodica.warmup.anchor import find_mode, subsample
from ergodica.warmup.metric import mismatch, refit
from ergodica.warmup.stage import Stage
from ergodica.warmup.thinning import decorrelation_lag
from ergodica.warmup.tuner import Tuner, logger

MINIBATCH = relativistic_sghmc(friction=0.8, speed_limit=3.0)
EXACT = nuts()
SMALL_TABLE = 2048
MOST_PARAMETERS = 5000

PUBLISHED_WARMUP = 1000
PILOT_STEPS, EXACT_PILOT_STEPS, MOST_PILOTS = 256, 128, 7
PILOT_LAGS = 25  # a pilot that measures the thinning is this many decorrelation times long
MOST_THIN, MOST_EXACT_THIN = 256, 8
SHORTEST_MEASURE = 32  # draws a chain; a shorter pilot only moves the chains
INFLUENCE_PROBES, METRIC_DRAWS = 32, 400


@dataclass(frozen=True)
class Planner:
    """The user's request. Each decision depends only on it, the seed, and the stage before."""

    posterior: Posterior
    sampler: Sampler | None
    warmup: int | None
    thin: int | None
    seed: int

    @property
    def tunes(self) -> bool:
        return self.sampler is None or self.sampler.step_size is None

    def first(self, start: np.ndarray, chains: int) -> tuple[Stage, np.ndarray]:
        """The first stage, and each chain's starting theta."""
        posterior, rng = self.posterior, self._rng(0)
        if not self.tunes:
            return self._published(start, rng), np.tile(start, (chains, 1))
        self._require_dense_metric("Tuning")
        mode = find_mode(posterior, start, rng)
        shape = mode.frame
        points = self._typical_points(shape, mode.scores, max(POINTS, chains), rng)
        scores = self._scores(shape, points)
        tuner = Tuner(posterior, shape, points[:POINTS], scores, 0, rng)
        sampler = self.sampler or (MINIBATCH if posterior.table.size > SMALL_TABLE else EXACT)
        setup, theta = tuner.setup(sampler, points[:chains])
        if self.sampler is None and setup.batches is None and not setup.sampler.exact:
            setup, theta = tuner.setup(EXACT, theta)
        return self._pilot(Stage(setup=setup, shape=shape)), theta

    def after_pilot(
        self, stage: Stage, chains: Chains, draws: Draws
    ) -> tuple[Stage, np.ndarray | None]:
        """The stage after a pilot, and where new chains start, or None for the old to go on."""
        ahead = replace(stage, first=chains.steps, pilots=stage.pilots + 1)
        last = ahead.pilots >= MOST_PILOTS if self.warmup is None else chains.steps >= self.warmup
        if chains.failures:
            logger.info("%d chains failed in a pilot run: halving the step.", len(chains.failures))
            ahead = replace(ahead, caution=stage.caution + 1)
            return self.retuned(ahead, draws, 0 if last else stage.pilot_steps)
        theta = draws.theta[:, draws.theta.shape[1] // 8 :].astype(float)
        if theta.shape[1] < SHORTEST_MEASURE or not stage.setup.sampler.temperature:
            return self._pilot(ahead, 0), None
        lag = decorrelation_lag(theta) * -(-stage.pilot_steps // draws.theta.shape[1])
        ahead = replace(
            ahead, thin=min(lag, MOST_EXACT_THIN if stage.setup.sampler.exact else MOST_THIN)
        )
        shape = self.refitted(ahead, theta)
        assert stage.shape is not None
        logger.debug(
            "pilot %d lag %d mismatch %.2f", stage.pilot_steps, lag, mismatch(stage.shape, shape)
        )
        settled = stage.pilots > 0 and mismatch(stage.shape, shape) < 2
        if last or (settled and PILOT_LAGS * ahead.thin <= stage.pilot_steps):
            return self._pilot(ahead, 0), None
        return self.retuned(ahead, draws, 2 * stage.pilot_steps, shape)

    def retuned(
        self,
        stage: Stage,
        draws: Draws,
        length: int | None,
        shape: Frame | None = None,
        sampler: Sampler | None = None,
    ) -> tuple[Stage, np.ndarray]:
        """A pilot like `stage`, measured anew: on `draws` with their `shape`, or on the old one."""
        rng, chains = self._rng(stage.first, 1), len(draws.theta)
        if shape is None:
            assert stage.shape is not None
            shape = stage.shape
            points = self._typical_points(
                shape, self._known_scores(stage), max(POINTS, chains), rng
            )
            theta = points[:chains]
        else:
            later = draws.theta[:, draws.theta.shape[1] // 8 :]
            points = rng.choice(later.reshape(-1, later.shape[-1]), POINTS).astype(float)
            theta = draws.theta[:, -1]
        sampler = sampler or self.untuned(stage.setup.sampler.name)
        scores = self._scores(shape, points)
        tuner = Tuner(self.posterior, shape, points[:POINTS], scores, stage.caution, rng)
        setup, theta = tuner.setup(sampler, theta, stage.setup)
        return self._pilot(replace(stage, setup=setup, shape=shape), length), theta

    def untuned(self, name: str) -> Sampler:
        return self.sampler or (EXACT if name == EXACT.name else MINIBATCH)

    def _pilot(self, stage: Stage, length: int | None = None) -> Stage:
        """`stage` as a pilot of this length, as far as `warmup` allows; at 0, as the last stage."""
        if length is None:
            length = EXACT_PILOT_STEPS if stage.setup.sampler.exact else PILOT_STEPS
        if self.warmup is not None:
            left = max(0, self.warmup - stage.first)
            length = length if 0 < 3 * length <= left else left
        return replace(stage, pilot_steps=length, thin=self.thin or stage.thin)

    def _published(self, start: np.ndarray, rng: np.random.Generator) -> Stage:
        sampler, rows = self.sampler, self.posterior.table.size
        assert sampler is not None
        setup = Setup(sampler)
        if sampler.batch_size and sampler.batch_size < rows:
            setup = replace(setup, batches=Uniform(rows, sampler.batch_size))
            if sampler.control_variate:
                self._require_dense_metric("A control variate")
                mode = find_mode(self.posterior, start, rng).theta.astype(self.posterior.dtype)
                setup = replace(setup, anchor=Anchor(mode, self.posterior.rise(mode, mode)[1]))
        warmup = PUBLISHED_WARMUP if self.warmup is None else self.warmup
        return Stage(setup=setup, first=warmup, thin=self.thin or 1)

    def refitted(self, stage: Stage, theta: np.ndarray) -> Frame:
        assert stage.shape is not None
        chains, draws, dimension = theta.shape
        points = theta[:, np.linspace(0, draws - 1, -(-METRIC_DRAWS // chains)).astype(int)].astype(
            float
        )
        rows = subsample(self.posterior, self._known_scores(stage), self._rng(stage.first))
        gradients = self.posterior.gradients(points.reshape(-1, dimension), rows)
        if not np.isfinite(gradients).all():
            return stage.shape
        return refit(stage.shape, points, gradients.reshape(points.shape))

    def _typical_points(
        self, shape: Frame, scores: np.ndarray, count: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Draws from the normal that `shape` describes, pulled in where they have hit a wall."""
        spread = np.sqrt(1.0 if self.sampler is None else np.asarray(self.sampler.temperature) or 1)
        z = spread * rng.normal(size=(count, self.posterior.dimension))
        rows = subsample(self.posterior, scores, rng)
        (at_origin,) = self.posterior.gradients(shape.origin[None], rows)
        for _ in range(20):
            with np.errstate(all="ignore"):
                slopes = (self.posterior.gradients(shape.theta(z), rows) - at_origin) @ shape.factor
                sound = abs(slopes).max(1) < 20 * spread
            if sound.all():
                break
            z[~sound] *= 0.7
        return shape.theta(z)

    def _scores(self, shape: Frame, points: np.ndarray) -> np.ndarray:
        if self.posterior.table.size == 1:
            return np.ones(1)
        return self.posterior.influence(shape.origin, points[:INFLUENCE_PROBES] - shape.origin)

    def _known_scores(self, stage: Stage) -> np.ndarray:
        assert stage.shape is not None
        if isinstance(stage.setup.batches, Weighted):
            return stage.setup.batches.scores
        z = self._rng(stage.first, 2).normal(size=(8, self.posterior.dimension))
        return self._scores(stage.shape, stage.shape.theta(z))

    def _require_dense_metric(self, purpose: str) -> None:
        if self.posterior.dimension > MOST_PARAMETERS:
            raise SettingError(
                f"{purpose} needs a dense Hessian, for at most {MOST_PARAMETERS:,} parameters, but "
                f"the model has {self.posterior.dimension:,}. Give a sampler a step size and no "
                "control variate, as in eg.sghmc(step_size=1e-3, batch_size=100)."
            )

    def _rng(self, step: int, use: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, 2, step, use])
