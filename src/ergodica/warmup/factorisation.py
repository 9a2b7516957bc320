"""The warm-up of a model whose local parameters are not identified, such as a factorisation.

There is no mode to anchor on, and each walker has a rotation of its own. So the walkers climb from
separate starts, take all rows at each step, and share only what no rotation changes: a scale for
each coordinate, and the correlations of the parameters that are identified.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ergodica.chains.chains import Chains
from ergodica.chains.compiled_driver import CompiledDriver
from ergodica.chains.numpy_driver import NumpyDriver
from ergodica.chains.setup import Draws, Setup
from ergodica.diagnostics.checks import judge
from ergodica.diagnostics.identified import invariants
from ergodica.diagnostics.mixing import FEWEST_DRAWS
from ergodica.diagnostics.verdict import Fault, Finding, Sample, Verdict
from ergodica.geometry.metrics import LowRank, MetricFactor
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.batches import Scores
from ergodica.posterior.protocol import FEWEST_AT_ONCE, Posterior
from ergodica.posterior.rounding import data_needs_float64
from ergodica.posterior.symmetry import Symmetry
from ergodica.recipe.kinetic import gaussian
from ergodica.samplers.dynamics import Dynamics
from ergodica.samplers.hamiltonian import hamiltonian
from ergodica.warmup.ascent import Point, lbfgs, run_searches
from ergodica.warmup.budget import first_thin
from ergodica.warmup.curvature import whitening
from ergodica.warmup.newton import NeedsFloat64, find_hyperparameters, is_too_coarse
from ergodica.warmup.repair import choose_repair, failed_pilot_note, unaffordable
from ergodica.warmup.strategy import Plan, Request, Stage, Stored, Strategy, Unaffordable
from ergodica.warmup.thinning import decorrelation_lag
from ergodica.warmup.traits import has_own_geometry
from ergodica.warmup.tuner import Tuner
from ergodica.warmup.typical_points import TypicalPoints

logger = logging.getLogger("ergodica")

# The directions that one factor's growth and the other's shrinking leave free are some ten times
# wider than the metric says, so friction is low. A Gaussian kinetic energy adds no heat.
DEFAULT = Dynamics(name="sghmc", recipe=hamiltonian(gaussian(), friction=0.2), largest_kick=5.0)
SCATTER = 0.1  # of the starts, in the factors' scales
CLIMBS, CLIMB_STEPS = 3, 15
SCALING_ROUNDS, SCALING_PROBES, NUDGE = 3, 32, 0.1
PILOT_STEPS, PILOT_DRAWS, FEWEST_PILOTS, MOST_PILOTS = 32, 32, 3, 6
PILOT_LAGS = 4  # decorrelation times, in the last pilot
STUCK = 3  # sds of the log density
MOVED = (
    "In the warm-up, a walker that was stuck where the density is far lower than at the others was "
    "moved to one of them ({} in all). So there are local modes, and a better one may be unseen."
)
DRAWS_A_LAG, AIMED_SHARE = 2, 0.3  # lower than usual: thousands of quantities are judged


class FactorisationState(NamedTuple):
    """What the warm-up of a factorisation has learnt."""

    preconditioner: Preconditioner
    starts: np.ndarray
    """The walkers' theta when the metric was measured. They go back there if one fails."""
    growth: float = 1.0
    """An attempt's work over the first one's, roughly."""
    moved: int = 0
    """How often a walker was taken out of a poor mode."""


@dataclass(frozen=True)
class FactorisationWarmup(Strategy[FactorisationState]):
    request: Request
    symmetry: Symmetry

    def first(self, start: np.ndarray) -> Plan:
        request, posterior, rng = self.request, self.request.posterior, self.request.rng(0)
        request.report("climbing from separate starts", None)
        each = max(FEWEST_AT_ONCE, posterior.lanes) // request.chains if not request.sampler else 1
        theta = request.chain_starts(start).repeat(max(1, each), 0)
        # Factors of zero are a saddle. Small ones grow first along the data's leading directions.
        scales = _equilibrated(posterior, theta, np.ones(len(start)), rng)
        scatter = SCATTER * np.minimum(scales, 1) * self.symmetry.moved
        theta += scatter * rng.normal(size=theta.shape)
        # A scale of the prior alone is held, or it would fall to zero with the factors.
        held, basis = find_hyperparameters(posterior, theta[0], rng), LowRank.of_diagonal(scales)
        for _ in range(CLIMBS):
            theta = _climbed(posterior, theta, basis, held)
            basis = self._basis(theta, basis, rng)
        # The held scales are fitted after the rest are spread about the top, which is not typical.
        theta += ~held * basis.diagonal * rng.normal(size=theta.shape)
        theta = _climbed(posterior, theta, LowRank.of_diagonal(basis.diagonal), ~held)
        rough = FactorisationState(Preconditioner(theta[0], basis), theta)
        if is_too_coarse(posterior, theta[0], basis) or data_needs_float64(posterior, theta[0]):
            raise NeedsFloat64(start)
        return self._tuned(Stage(setup=self.untuned(""), state=rough), theta, PILOT_STEPS)

    def after_pilot(self, stage: Stage[FactorisationState], chains: Chains, draws: Draws) -> Plan:
        request, length = self.request, stage.pilot_steps
        ahead = replace(stage, first=chains.sound_steps, pilots=stage.pilots + 1)
        is_spent = ahead.pilots >= MOST_PILOTS
        if chains.failure:
            request.announce(failed_pilot_note("half the step", length))
            ahead = replace(ahead, caution=stage.caution + 1)
            return self._tuned(ahead, None, 0 if is_spent else length)
        if draws.theta.shape[1] < FEWEST_DRAWS or not request.temperature:
            return Plan(self._pilot(ahead, 0), None)
        is_spent |= chains.steps == request.warmup
        stuck = _stuck(request.posterior, draws.theta) & (stage.pilots > 0) & (not is_spent)
        if stuck.any() or not (is_spent or ahead.pilots >= FEWEST_PILOTS):
            theta = chains.theta
            theta[stuck] = np.resize(theta[~stuck], theta[stuck].shape)
            state = stage.state._replace(moved=stage.state.moved + int(stuck.sum()))
            return self._tuned(replace(ahead, state=state), theta, 2 * length)
        spacing = -(-length // draws.theta.shape[1])
        lag = self._lag(draws.theta) * spacing
        logger.debug("Pilot of %d steps: lag %d.", length, lag)
        ahead = replace(ahead, thin=first_thin(request, stage, draws, spacing, lag / DRAWS_A_LAG))
        if is_spent or length >= PILOT_LAGS * lag:
            return Plan(self._pilot(ahead, 0), None)
        return self._tuned(ahead, chains.theta, 2 * length)

    def repair(
        self, stage: Stage[FactorisationState], chains: Chains, draws: Draws, verdict: Verdict
    ) -> Plan | Unaffordable | None:
        """Longer thinning or smaller steps, of the same sampler."""
        if verdict.ok:
            return None
        named = replace(self.request, sampler=stage.setup.sampler)
        repair = choose_repair(named, stage, stage.state.growth, draws, verdict, AIMED_SHARE)
        if repair is None:
            return unaffordable(named, stage, draws, verdict)
        state, repairs = stage.state._replace(growth=repair.growth), (*stage.repairs, repair.note)
        stage = replace(stage, state=state, repairs=repairs, first=chains.sound_steps)
        if repair.thin:
            return Plan(replace(stage, thin=repair.thin), None)
        stage = replace(stage, caution=repair.caution, pilots=0)
        has_failed = verdict._faults & {Fault.NOT_FINITE, Fault.FROZEN}
        return self._tuned(stage, None if has_failed else chains.theta, PILOT_STEPS)

    def judge(self, stage: Stage, sample: Sample, known: Sequence[Finding]) -> Verdict:
        request, (fitted, *_, moved) = self.request, stage.state
        verdict = judge(
            request.posterior, sample, request.temperature, known, fitted, symmetry=self.symmetry
        )
        return replace(verdict, notes=(*verdict.notes, *[MOVED.format(moved)] * bool(moved)))

    def metric(self, stage: Stage[FactorisationState]) -> str:
        sampler = self.request.sampler
        is_own = sampler and has_own_geometry(sampler, self.request.posterior.dimension)
        return super().metric(stage) if is_own else LowRank.kind

    def untuned(self, name: str) -> Setup:
        """The sampler takes all rows, or the user's batch size with no control variate."""
        posterior, sampler = self.request.posterior, self.request.sampler or DEFAULT
        if sampler.batches_per_step:
            size = sampler.batch_size or posterior.table.size
            sampler = replace(sampler, batch_size=size, control_variate=False)
        in_numpy = self.request.sampler is None and posterior.backend.is_cpu
        return Setup(sampler, NumpyDriver if in_numpy else CompiledDriver)

    def stored(self, state: FactorisationState) -> Stored:
        metric, symmetry = state.preconditioner.stored(), self.symmetry._asdict()
        return state._asdict() | {"preconditioner": metric, "symmetry": symmetry}

    def restored(self, stored: Stored) -> FactorisationState:
        fitted = Preconditioner.restored(stored["preconditioner"])
        return FactorisationState(
            fitted, stored["starts"], float(stored["growth"]), int(stored["moved"])
        )

    def _tuned(
        self, stage: Stage[FactorisationState], theta: np.ndarray | None, length: int
    ) -> Plan:
        """A pilot whose metric and step are measured at theta, or if None at the stored starts."""
        request, posterior = self.request, self.request.posterior
        request.report("tuning", None)
        rng, state = request.rng(stage.first, 3 + stage.caution), stage.state
        theta = state.starts if theta is None else theta.astype(float)
        fitted = Preconditioner(theta[0], self._basis(theta, state.preconditioner.factor, rng))
        state = state._replace(preconditioner=fitted, starts=theta)
        typical = TypicalPoints(fitted, theta, Scores.equal(len(posterior.table.own)))
        tuner = Tuner(posterior, typical, stage.caution, rng, may_be_rough=False)
        setup, _, theta = tuner.tune(self.untuned(""), theta, None)
        return Plan(self._pilot(replace(stage, setup=setup, state=state), length), theta)

    def _basis(self, theta: np.ndarray, earlier: MetricFactor, rng: np.random.Generator) -> LowRank:
        """A factor that scales every coordinate, and at theta[0] also whitens the identified
        parameters that the likelihood reads, such as intercepts that can stand in for one
        another."""
        assert isinstance(earlier, LowRank)
        posterior = self.request.posterior
        scaling = LowRank.of_diagonal(_equilibrated(posterior, theta, earlier.diagonal, rng))
        if (apart := self.symmetry.moved | find_hyperparameters(posterior, theta[0], rng)).all():
            return scaling
        basis = whitening(posterior, theta[0], scaling, apart, None)[0].aligned()
        assert isinstance(basis, LowRank)
        return basis

    def _pilot(self, stage: Stage[FactorisationState], length: int) -> Stage[FactorisationState]:
        """`stage` as a pilot of this length, as far as `warmup` allows. At length 0 it is the stage
        whose draws are kept."""
        length, thin = self.request.pilot_steps(stage.first, length), self.request.thin
        return replace(stage, pilot_steps=length, pilot_draws=PILOT_DRAWS, thin=thin or stage.thin)

    def _lag(self, theta: np.ndarray) -> int:
        """The decorrelation lag, in draws, of the quantities that the verdict will judge."""
        arrays = invariants(self.request.posterior, self.symmetry, theta)
        columns = [theta[..., ~self.symmetry.moved], *(array.flat for array in arrays)]
        return decorrelation_lag(np.concatenate(columns, -1))


def _stuck(posterior: Posterior, theta: np.ndarray) -> np.ndarray:
    """Which walkers' log density stays far below that of the best few, in their later draws."""
    later = theta[:, theta.shape[1] // 2 :].swapaxes(0, 1)
    heights = np.array([posterior.evaluate(points)[0] for points in later])
    means, sd = heights.mean(0), np.median(heights.std(0))
    return means < np.quantile(means, 0.85) - STUCK * sd


def _climbed(
    posterior: Posterior, theta: np.ndarray, basis: MetricFactor, held: np.ndarray
) -> np.ndarray:
    points = map(Point, theta, *posterior.evaluate(theta))
    climbs = [lbfgs(point, basis, held, CLIMB_STEPS, near=1) for point in points]
    return np.stack([top.theta for top in run_searches(posterior.evaluate, *climbs)])


def _equilibrated(
    posterior: Posterior, theta: np.ndarray, scales: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Scales under which the Hessian's rows have length about 1, over the points theta.

    A row's length is the root mean square of its product with random signs. Unlike the diagonal
    it is never negative, and needs few products (Bradley and Murray 2011).
    """
    repeats = -(-SCALING_PROBES // len(theta))
    points, slopes = theta.repeat(repeats, 0), posterior.gradients(theta).repeat(repeats, 0)
    for _ in range(SCALING_ROUNDS):
        nudges = NUDGE * scales * rng.choice([-1, 1], points.shape)
        changes = (posterior.gradients(points + nudges) - slopes) * scales / NUDGE
        lengths = np.sqrt(np.mean(np.nan_to_num(changes, nan=1 / NUDGE).clip(-1e15, 1e15) ** 2, 0))
        scales = scales / np.sqrt(lengths.clip(NUDGE**2))
    return scales
