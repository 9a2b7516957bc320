"""The default warm-up: Laplace's approximation, improved by pilot runs."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ergodica.chains.chains import Chains
from ergodica.chains.compiled_driver import CompiledDriver
from ergodica.chains.numpy_driver import NumpyDriver
from ergodica.chains.setup import Draws, Setup
from ergodica.diagnostics.checks import judge
from ergodica.diagnostics.modes import Modes, mode_findings, mode_notes
from ergodica.diagnostics.verdict import Fault, Finding, Sample, Verdict
from ergodica.geometry.mixture import Mixture
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.batches import Scores, Weighted
from ergodica.posterior.protocol import MOST_DENSE
from ergodica.posterior.rounding import data_needs_float64
from ergodica.samplers.base import Sampler
from ergodica.samplers.exact import HMC
from ergodica.samplers.jumping import JumpingHMC
from ergodica.warmup.budget import first_thin, gradients_a_step, most_gradients
from ergodica.warmup.curvature import subsample
from ergodica.warmup.defaults import BY_NAME, EXACT, JUMPING, LAST_RESORT, MINIBATCH, SMALL_TABLE
from ergodica.warmup.jumps import mixture_for_jumps, refitted_mixture, spread_over, tuned_for_jumps
from ergodica.warmup.metric import NOTABLE, mismatch, refit, remeasured
from ergodica.warmup.mode_search import search_for_modes
from ergodica.warmup.newton import COSTLY_PARAMETERS, NeedsFloat64, is_too_coarse
from ergodica.warmup.repair import (
    choose_repair,
    failed_pilot_note,
    last_resort,
    unaffordable,
)
from ergodica.warmup.strategy import (
    PILOT_DRAWS,
    Plan,
    Request,
    Stage,
    Stored,
    Strategy,
    Unaffordable,
)
from ergodica.warmup.thinning import decorrelation_lag
from ergodica.warmup.tuner import Tuned, Tuner, fewest_rows, most_rows
from ergodica.warmup.typical_points import TypicalPoints, require_proper

logger = logging.getLogger("ergodica")

# A first pilot's steps: for a few walkers of an unadjusted sampler or an exact one, and for many.
PILOT_STEPS, EXACT_PILOT_STEPS, MANY_WALKER_STEPS = 256, 128, 32
PILOT_LAGS, MANY_WALKER_LAGS = 25, 8  # decorrelation times, in a pilot that measures the thinning
MOST_PILOTS, ROUGH_PILOTS = 7, 4
SETTLED = 2  # the factor by which a refitted metric may still differ, in any direction
SHORTEST_MEASURE = 24  # draws a walker; a shorter pilot only moves the walkers
METRIC_DRAWS = 384
PILOT_NUMBERS = 2**24  # in a pilot's draws, past which many walkers record fewer
PILOT_GRADIENTS = 32_768  # the most that a pilot may cost a chain
PILOT_BUDGETS = 128  # and the most as a multiple of one draw's budget
UNSETTLED = (
    f"The warm-up stopped at its bound of {MOST_PILOTS} pilot runs, perhaps before the metric had "
    "settled. Pass this fit as init= to go on from where it is, or rescale the parameters."
)
NO_MODE = (
    "Newton's method reached its bound on iterations before it found a mode, so the warm-up may "
    "have begun far from the posterior. Give init= values nearer to those that you expect, such as "
    "this fit's, or check that the priors keep every scale away from 0 and infinity."
)
NO_BATCHES = (
    "Batches would have to be half of the table to be quiet enough, so the sampler is changed to "
    "HMC on all rows. Expected cost: a few passes over the rows for each draw."
)
NOT_WHITENED = (
    "The coordinates were not whitened, because the sampler has a geometry of its own: a metric, a "
    "setting for each coordinate, or a block that reads theta. Unless that suits the posterior's "
    "scales, the narrowest direction limits the step. Leave it out, or rescale the parameters."
)


@dataclass(frozen=True)
class GeneralState:
    """What the general warm-up has learnt.

    Attributes:
        preconditioner: the posterior's estimated centre, and its spread at temperature 1.
        is_rough: whether the stage's gradients are so noisy that it only seeks a better anchor.
        growth: an attempt's work over the first one's, roughly.
    """

    preconditioner: Preconditioner
    modes: Modes | None = None
    is_rough: bool = False
    growth: float = 1.0


@dataclass(frozen=True)
class GeneralWarmup(Strategy[GeneralState]):
    request: Request

    def first(self, start: np.ndarray) -> Plan:
        request, posterior, rng = self.request, self.request.posterior, self.request.rng(0)
        request.report("finding the mode", None)
        others = np.zeros((0, len(start))) if request.starts is None else request.starts[1:]
        found, modes = search_for_modes(posterior, np.vstack([start, others]), rng, request.mode)
        mode, laplace = found[0], found[0].preconditioner
        is_coarse = any(is_too_coarse(posterior, each.theta, each.basis) for each in found)
        if is_coarse or data_needs_float64(posterior, mode.theta):
            raise NeedsFloat64(mode.theta)
        require_proper(posterior, laplace)
        request.report("tuning", None)
        if mixture := mixture_for_jumps(request, found, modes.shares, rng):
            stage = Stage(setup=self.untuned(JUMPING.name), state=GeneralState(laplace, modes))
            theta = spread_over(posterior, mixture, self._walker_count(JUMPING), rng)
            return self._jumping(stage, replace(JUMPING, mixture=mixture), theta, rng)
        scores = mode.scores
        if scores.probes is None or not mode.converged:
            scores = self._scores(laplace, rng)
        typical = TypicalPoints.of_normal(posterior, laplace, scores, request.temperature, rng)
        tall = posterior.table.size > SMALL_TABLE or request.is_noisy
        sampler = request.sampler or (MINIBATCH if tall else EXACT)
        tuner = Tuner(posterior, typical, 0, rng, request.warmup is None)
        setup, is_rough, theta = self._tuned(tuner, sampler, typical.points[:, None], None)
        stage = Stage(setup=setup, state=GeneralState(laplace, modes, is_rough))
        return Plan(self._pilot(stage), theta)

    def after_pilot(self, stage: Stage[GeneralState], chains: Chains, draws: Draws) -> Plan:
        request, length = self.request, stage.pilot_steps
        ahead = replace(stage, first=chains.sound_steps, pilots=stage.pilots + 1)
        if chains.failure:
            request.announce(failed_pilot_note("half the step", length))
            stage, theta = self._retuned(replace(ahead, caution=stage.caution + 1), None)
            is_last = ahead.pilots >= MOST_PILOTS
            return Plan(
                replace(stage, pilot_steps=0) if is_last else self._pilot(stage, length), theta
            )
        theta = draws.theta[:, draws.theta.shape[1] // 8 :]
        if theta.shape[1] < SHORTEST_MEASURE or not request.temperature:
            return Plan(self._pilot(ahead, 0), None)
        request.report("tuning", None)
        spacing = -(-length // draws.theta.shape[1])
        lag, gradients = decorrelation_lag(theta) * spacing, gradients_a_step(stage, draws, spacing)
        ahead = replace(ahead, thin=first_thin(request, stage, draws, spacing, lag))
        refitted = self._refitted(ahead, theta)
        change = mismatch(stage.state.preconditioner, refitted.state.preconditioner)
        logger.debug("Pilot of %d steps: lag %d, metric off by %.2f.", length, lag, change)
        each = chains.count // request.chains
        lags = MANY_WALKER_LAGS if each > 1 else PILOT_LAGS
        most = PILOT_BUDGETS * most_gradients(request.posterior, stage.setup.batches)
        may_double = 2 * length * gradients * each <= min(most, PILOT_GRADIENTS)
        # After a pilot four times as long as needed, what still changes in the metric is noise.
        settled = length >= lag * lags * (1 if change < SETTLED else 4)
        settled |= not may_double and stage.pilots > 2
        spent = ahead.pilots >= MOST_PILOTS or chains.steps == request.warmup
        # One pilot is enough only if it finds Laplace's approximation nearly right.
        settled &= stage.pilots > 0 or change < NOTABLE
        if spent or (settled and not stage.state.is_rough):
            return Plan(self._pilot(ahead, 0), None)
        ahead, start = self._retuned(refitted, theta, self._untuned_sampler(stage, lag, change))
        if ahead.setup.sampler.name == stage.setup.sampler.name:
            ahead = self._pilot(ahead, length * (2 if may_double else 1))
        return Plan(ahead, start)

    def repair(
        self, stage: Stage[GeneralState], chains: Chains, draws: Draws, verdict: Verdict
    ) -> Plan | Unaffordable | None:
        repair = choose_repair(self.request, stage, stage.state.growth, draws, verdict)
        if repair is None:
            return unaffordable(self.request, stage, draws, verdict)
        state, repairs = replace(stage.state, growth=repair.growth), (*stage.repairs, repair.note)
        stage = replace(stage, state=state, repairs=repairs, first=chains.sound_steps, pilots=0)
        if repair.thin:
            return Plan(replace(stage, thin=repair.thin), None)
        self.request.report("tuning", None)
        stage = replace(stage, caution=repair.caution)
        if verdict._faults & {Fault.NOT_FINITE, Fault.FROZEN, Fault.CUT_SHORT}:
            return self._retuned(stage, None, repair.sampler)
        return self._retuned(self._refitted(stage, draws.theta), draws.theta, repair.sampler)

    def judge(
        self, stage: Stage[GeneralState], sample: Sample, known: Sequence[Finding]
    ) -> Verdict:
        posterior, state = self.request.posterior, stage.state
        temperature, notes = self.request.temperature, list[str]()
        if state.modes:
            names = posterior.target._coordinate_names()
            known = [*known, *mode_findings(state.modes, sample, names)]
            notes += mode_notes(state.modes, sample)
        verdict = judge(
            posterior, sample, temperature, known, state.preconditioner, _mixture(stage)
        )
        if not (verdict.ok or self._whitens(stage)):
            notes.append(NOT_WHITENED)
        if not verdict.ok and state.modes and state.modes.ran_out:
            notes.append(NO_MODE)
        if not verdict.ok and stage.pilots >= MOST_PILOTS:
            notes.append(UNSETTLED)
        return replace(verdict, notes=(*verdict.notes, *notes))

    def metric(self, stage: Stage[GeneralState]) -> str:
        kind = stage.state.preconditioner.factor.kind
        return kind if self._whitens(stage) else super().metric(stage)

    def _whitens(self, stage: Stage[GeneralState]) -> bool:
        transform, fitted = stage.setup.transform, stage.state.preconditioner
        if isinstance(transform, Preconditioner):
            return np.array_equal(transform.sds, fitted.sds)
        return _mixture(stage) is not None

    def untuned(self, name: str) -> Setup:
        sampler = self.request.sampler or BY_NAME[name]
        if sampler is LAST_RESORT:
            sampler = last_resort(self.request.posterior)
        in_numpy = self._has_many_walkers(sampler) and self.request.posterior.backend.is_cpu
        return Setup(sampler, NumpyDriver if in_numpy or sampler is JUMPING else CompiledDriver)

    def stored(self, state: GeneralState) -> Stored:
        modes = state.modes._asdict() if state.modes else {}
        return vars(state) | {"preconditioner": state.preconditioner.stored(), "modes": modes}

    def restored(self, stored: Stored) -> GeneralState:
        return GeneralState(
            Preconditioner.restored(stored["preconditioner"]),
            Modes(**stored["modes"]) if "modes" in stored else None,
            bool(stored["is_rough"]),
            float(stored["growth"]),
        )

    def _has_many_walkers(self, sampler: Sampler) -> bool:
        """True of the default samplers, except NUTS, whose paths differ in length by walker."""
        return self.request.sampler is None and sampler.name != LAST_RESORT.name

    def _walker_count(self, sampler: Sampler) -> int:
        chains, most = self.request.chains, self.request.posterior.points_at_once
        return chains * (max(1, most // chains) if self._has_many_walkers(sampler) else 1)

    def _jumping(
        self,
        stage: Stage[GeneralState],
        sampler: JumpingHMC,
        theta: np.ndarray,
        rng: np.random.Generator,
    ) -> Plan:
        """A pilot of walkers that start at the rows of `theta`, and jump between the modes."""
        setup, theta = tuned_for_jumps(self.request.posterior, sampler, theta, stage.caution, rng)
        return Plan(self._pilot(replace(stage, setup=setup)), theta)

    def _retuned(
        self, stage: Stage[GeneralState], theta: np.ndarray | None, sampler: Sampler | None = None
    ) -> Plan:
        """A pilot under the stage's preconditioner, tuned at the draws `theta` if there are any."""
        request, fitted = self.request, stage.state.preconditioner
        posterior, rng = request.posterior, request.rng(stage.first, 3 + stage.caution)
        sampler = sampler or self._untuned_sampler(stage, 1, 1)
        if isinstance(sampler, JumpingHMC) and (mixture := _mixture(stage)):
            count = self._walker_count(sampler)
            theta = spread_over(posterior, mixture, count, rng) if theta is None else theta[:, -1]
            theta = np.resize(theta, (count, posterior.dimension))
            return self._jumping(stage, replace(sampler, mixture=mixture), theta, rng)
        scores = self._scores(fitted, rng)
        if theta is None:
            typical = TypicalPoints.of_normal(posterior, fitted, scores, request.temperature, rng)
            theta = typical.points[:, None]
        else:
            typical = TypicalPoints.of_draws(posterior, fitted, scores, theta, rng)
        early = request.warmup is None and stage.pilots < ROUGH_PILOTS and not stage.repairs
        tuner = Tuner(posterior, typical, stage.caution, rng, early)
        setup, is_rough, start = self._tuned(tuner, sampler, theta, stage.setup)
        stage = replace(stage, setup=setup, state=replace(stage.state, is_rough=is_rough))
        return Plan(self._pilot(stage), start)

    def _untuned_sampler(self, stage: Stage, lag: int, change: float) -> Sampler:
        """The stage's sampler without its tuning, given a pilot's `lag` and `change` of metric.

        If the default HMC mixes slowly although the metric fits, its paths are made longer: the lag
        falls as the square of their duration.
        """
        present, sampler = stage.setup.sampler, self.untuned(stage.setup.sampler.name).sampler
        if not (isinstance(present, HMC) and present.duration):
            return sampler
        factor = np.clip(lag / 4, 1, 4) ** 0.5 if change < SETTLED else 1
        return replace(
            present, step_size=None, duration=float(np.multiply(present.duration, factor))
        )

    def _refitted(self, stage: Stage[GeneralState], theta: np.ndarray) -> Stage[GeneralState]:
        """The stage with its preconditioner improved from its draws."""
        posterior, (count, draws, _) = self.request.posterior, theta.shape
        rng, sampler = self.request.rng(stage.first), stage.setup.sampler
        if isinstance(sampler, JumpingHMC) and sampler.mixture:
            mixture = refitted_mixture(posterior, sampler.mixture, theta, rng)
            setup = replace(stage.setup, sampler=replace(sampler, mixture=mixture))
            state = replace(stage.state, preconditioner=mixture.parts[0])
            return replace(stage, setup=setup, state=state)
        each = max(2, min(METRIC_DRAWS, posterior.most_points) // count)
        points = theta[:, np.linspace(0, draws - 1, each).astype(int)]
        rows = subsample(posterior, self._scores(stage.state.preconditioner, rng, stage.setup), rng)
        if not np.isfinite(gradients := posterior.gradients(points, rows)).all():
            return stage
        present = remeasured(posterior, stage.state.preconditioner, points, gradients, rows)
        refitted = refit(present, points.astype(float), gradients)
        require_proper(posterior, refitted)
        return replace(stage, state=replace(stage.state, preconditioner=refitted))

    def _tuned(
        self, tuner: Tuner, sampler: Sampler, theta: np.ndarray, earlier: Setup | None
    ) -> Tuned:
        """`sampler` tuned, with walkers that start at draws spread evenly through `theta`.

        If the default minibatch sampler would take all the rows, HMC takes its place, unless there
        are so many parameters that a Metropolis test would need far smaller steps. That limit is
        lower where sufficient statistics, and not a short table, have made batches useless.
        """
        posterior = self.request.posterior
        count, (walkers, draws, _) = self._walker_count(sampler), theta.shape
        start = theta[divmod(-(-walkers * draws * np.arange(1, count + 1) // count) - 1, draws)]
        tuned = tuner.tune(replace(self.untuned(sampler.name), sampler=sampler), start, earlier)
        most = COSTLY_PARAMETERS if posterior.has_sufficient_statistics else MOST_DENSE
        may_be_exact = posterior.dimension <= most and not self.request.is_noisy
        if sampler is MINIBATCH and tuned.setup.batches is None and may_be_exact:
            if earlier:
                self.request.announce(NO_BATCHES)
            return tuner.tune(self.untuned(EXACT.name), start, None)
        return tuned

    def _pilot(self, stage: Stage[GeneralState], length: int | None = None) -> Stage[GeneralState]:
        """`stage` as a pilot of this length, as far as `warmup` allows. At length 0 it is the stage
        whose draws are kept."""
        request, sampler = self.request, stage.setup.sampler
        if length is None and self._has_many_walkers(sampler):
            length = MANY_WALKER_STEPS
        elif length is None:
            length = EXACT_PILOT_STEPS if sampler.exact else PILOT_STEPS
        length = request.pilot_steps(stage.first, length)
        if self._has_many_walkers(sampler):
            room = PILOT_NUMBERS // (request.posterior.points_at_once * request.posterior.dimension)
            stage = replace(stage, pilot_draws=min(max(room, MANY_WALKER_STEPS), PILOT_DRAWS))
        return replace(stage, pilot_steps=length, thin=request.thin or stage.thin)

    def _scores(
        self, fitted: Preconditioner, rng: np.random.Generator, earlier: Setup | None = None
    ) -> Scores:
        """Each row's influence: as in an `earlier` setup's batches, or else measured afresh."""
        if earlier and isinstance(earlier.batches, Weighted):
            return earlier.batches.scores
        posterior = self.request.posterior
        if self.request.sampler is None and most_rows(posterior) <= fewest_rows(posterior):
            return Scores.equal(len(posterior.table.own))  # no batch will be drawn
        return posterior.influence(fitted.origin, posterior.probes(fitted.factor, rng))


def _mixture(stage: Stage) -> Mixture | None:
    sampler = stage.setup.sampler
    return sampler.mixture if isinstance(sampler, JumpingHMC) else None
