"""The stages of a run on a neural network: a warm start, pilots, and cycles that end in draws."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ergodica.chains.chains import Chains
from ergodica.chains.compiled_driver import CompiledDriver
from ergodica.chains.setup import Draws, Setup
from ergodica.chains.tensor_driver import TensorDriver
from ergodica.diagnostics.bias import Estimate
from ergodica.diagnostics.predictions import judge_predictions, row_log_likelihoods
from ergodica.diagnostics.verdict import Fault, Finding, Sample, Verdict
from ergodica.errors import SettingError
from ergodica.geometry.metrics import LowRank
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.batches import Epochs
from ergodica.posterior.networks import LayeredPosterior, TensorPosterior
from ergodica.posterior.protocol import ClosedFormModel
from ergodica.recipe.kinetic import gaussian
from ergodica.samplers.adam import AdamW
from ergodica.samplers.base import Sampler
from ergodica.samplers.dynamics import Dynamics
from ergodica.samplers.hamiltonian import hamiltonian
from ergodica.samplers.schedules import Cooling
from ergodica.target.layers import FEWEST_WEIGHTS, Layers
from ergodica.warmup import network_start, traits
from ergodica.warmup.fixed_step import as_published
from ergodica.warmup.network_curvature import NetworkProbe
from ergodica.warmup.network_lengths import FEWEST_PILOTS, SHORTEST_CYCLE, Lengths
from ergodica.warmup.network_step import ForceResponse
from ergodica.warmup.network_tempering import (
    Tempering,
    advantage,
    choice_note,
    held_out_count,
    is_clear,
    matched_tempering,
    predictive_scores,
    rescaled,
)
from ergodica.warmup.repair import failed_pilot_note
from ergodica.warmup.strategy import Plan, Request, Stage, Stored, Strategy

logger = logging.getLogger("ergodica")

DEFAULT = Dynamics(name="sghmc", recipe=hamiltonian(gaussian(), friction=1.0))
ORDINARY_WEIGHTS = 5000  # up to here, samplers that do not suit a network are tuned as elsewhere
TRAINING_PRIOR_WEIGHT = 0.01  # in a warm start, if the prior's scale is still to be chosen
MOST_PILOTS = 6
SETTLED = 0.03  # nats a row, over a pilot
HOT = 1.5  # a pilot's kinetic temperature, over its target's, at which the step is cut
MOST_CAUTION = 3  # each degree quarters the step
SPARSE = 0.25  # the share of the parameters that every row meets, below which most are local
NO_TRIAL = (
    "The starting weights fitted these rows already, so held-out rows could not choose a "
    "temperature. The target is the posterior, at temperature 1."
)
NO_NETWORK = (
    "These draws are not from the posterior. The model has no hidden layer, and each row looks up "
    "only a few of its parameters. A network's steps run hot, which can put the scale of such a "
    "model's noise tens of sds off. Leave network=True out."
)


class NetworkState(NamedTuple):
    """What the stages so far have found. Each part is None until it is known, or if it is unused.

    Attributes:
        starts: where the chains began this stage, and go back to if one fails.
        was_fitted: whether the run's start fitted the rows already, so that none is new to it.
        cold: the target that is tried beside the posterior.
        cold_ends: where its pilot ended.
        scores: the held-out rows' log predictive densities, under that pilot's draws.
        gain: how far those are above the posterior's, in its latest pilot.
    """

    starts: np.ndarray | None = None
    was_fitted: bool | None = None
    cold: Tempering | None = None
    cold_ends: np.ndarray | None = None
    scores: np.ndarray | None = None
    gain: Estimate | None = None

    @property
    def chosen(self) -> Tempering | None:
        """The cold target, if it is clearly ahead."""
        return self.cold if self.gain and is_clear(self.gain) else None


def network_layers(request: Request, network: bool | None) -> Layers | None:
    """The model's layers if it is a network, or is said to be, and the sampler suits one."""
    posterior = request.posterior
    if network and posterior.target.log_likelihood is None:
        raise SettingError("network=True needs an eg.Model: the verdict judges its rows.")
    may_be = posterior.dimension >= FEWEST_WEIGHTS and not isinstance(
        posterior.target, ClosedFormModel
    )
    if not (may_be if network is None else network):
        return None
    assert isinstance(posterior, LayeredPosterior)
    layers = posterior.layers()
    if not (network or layers.is_network):
        return None
    obstacle = _obstacle(request.sampler, posterior.dimension)
    if obstacle is None:
        return layers
    if not network and (posterior.dimension <= ORDINARY_WEIGHTS or not request.tunes):
        return None
    raise SettingError(
        f"A neural network cannot be tuned or judged {obstacle}. Use, for instance, eg.sghmc(), or "
        "pass network=False to treat it as any other model."
    )


def _obstacle(sampler: Sampler | None, dimension: int) -> str | None:
    """What in the sampler needs a single mode, or the model's own coordinates."""
    if sampler is None:
        return None
    if not isinstance(sampler, Dynamics):
        return f"with the exact sampler eg.{sampler.name}"
    if sampler.step_size is not None:
        return None
    if sampler.control_variate or sampler.noise_estimate is not None or sampler.noise_from_batch:
        return "with a control_variate or a noise_estimate, unless a step_size is given"
    if traits.has_own_geometry(sampler, dimension):
        return "with a metric, or a setting for each coordinate, unless a step_size is given"
    return None


@dataclass(frozen=True)
class NetworkWarmup(Strategy[NetworkState]):
    """The warm start is pilot 0. Where the target is to be chosen, pilot 1 tries a cold one, and
    the later ones the posterior. Every stage starts new chains, so that its cycles start with it.

    A sampler with a step size still runs as published, and only its verdict is a network's.
    """

    request: Request
    layers: Layers

    def first(self, start: np.ndarray) -> Plan:
        posterior, rng = self._posterior, self.request.rng(0)
        self._lengths.check()
        scatter = partial(network_start.scattered, posterior.target._space, self.layers, rng=rng)
        starts = np.array([*map(scatter, self.request.chain_starts(start))], posterior.dtype)
        network_start.check_layers(posterior, self.layers, starts[0], rng)
        if not self.request.tunes:
            return as_published(self.request, self.untuned(""), start, NetworkState())
        state = NetworkState(starts, network_start.fits_already(posterior, self.layers, starts[0]))
        return self._pilot(Stage(setup=self.untuned(""), state=state))

    def after_pilot(self, stage: Stage[NetworkState], chains: Chains, draws: Draws) -> Plan:
        ahead = replace(stage, first=chains.sound_steps)
        if chains.failure:
            self.request.announce(failed_pilot_note("a quarter of the step", stage.pilot_steps))
            again = replace(ahead, caution=stage.caution + 1)
            return self._pilot(again) if stage.caution < MOST_CAUTION else self._sampling(again, 0)
        ahead = replace(ahead, pilots=stage.pilots + 1, state=self._learnt(stage, draws.theta))
        if is_hot := stage.caution < MOST_CAUTION and _is_hot(stage, draws):
            ahead = replace(ahead, caution=stage.caution + 1)
        if self.request.warmup is not None or stage.pilots < FEWEST_PILOTS:
            return self._pilot(ahead)
        if stage.pilots >= MOST_PILOTS or (not is_hot and self._is_settled(stage, ahead)):
            return self._sampling(ahead, 0)
        return self._pilot(ahead)

    def repair(
        self, stage: Stage[NetworkState], chains: Chains, draws: Draws, verdict: Verdict
    ) -> Plan | None:
        """Smaller steps after a chain blew up. Other faults would cost a whole run to mend."""
        blew_up = Fault.NOT_FINITE in verdict._faults
        if not (self.request.tunes and blew_up) or stage.caution >= MOST_CAUTION:
            return None
        steps = self.request.draws * stage.thin
        note = (
            "After a chain stopped being finite, ran again with smaller steps. Expected cost: "
            f"{steps:,} steps a chain, as was planned for the attempt before."
        )
        self.request.announce(note)
        repairs = (*stage.repairs, note)
        again = replace(stage, first=chains.sound_steps, caution=stage.caution + 1, repairs=repairs)
        return self._sampling(again, 0)

    def judge(
        self, stage: Stage[NetworkState], sample: Sample, known: Sequence[Finding]
    ) -> Verdict:
        state, target = stage.state, stage.state.chosen or Tempering(self.request.temperature)
        if self.request.tunes and self._is_made_of_tables:
            known = [*known, Finding(Fault.BIAS, NO_NETWORK)]
        verdict = judge_predictions(self._posterior, sample.theta, sample.stats, *target, known)
        if state.cold and state.gain and state.scores is not None:
            note = choice_note(state.cold, state.gain, len(state.scores))
            return replace(verdict, notes=(*verdict.notes, note))
        if state.was_fitted and self._held_out:
            return replace(verdict, notes=(*verdict.notes, NO_TRIAL))
        return verdict

    def metric(self, stage: Stage[NetworkState]) -> str:
        return "diagonal" if self.request.tunes else super().metric(stage)

    def untuned(self, name: str) -> Setup:
        sampler: Sampler = self._dynamics
        if name == AdamW.name:
            sampler = AdamW(decay=network_start.adam_decay(self.layers))
        if isinstance(self._posterior, TensorPosterior) and sampler.is_eager:
            return Setup(sampler, TensorDriver)
        return Setup(sampler, partial(CompiledDriver, layered=True))

    def stored(self, state: NetworkState) -> Stored:
        return state._asdict()

    def restored(self, stored: Stored) -> NetworkState:
        cold = Tempering(*stored["cold"].tolist()) if "cold" in stored else None
        gain = Estimate(*stored["gain"]) if "gain" in stored else None
        return NetworkState(*map(stored.get, NetworkState._fields))._replace(cold=cold, gain=gain)

    def _learnt(self, stage: Stage[NetworkState], theta: np.ndarray) -> NetworkState:
        """The state after a pilot, whose draws have axes (chain, draw, weight)."""
        posterior, state, batches = self._posterior, stage.state, stage.setup.batches
        if not (isinstance(batches, Epochs) and batches.held_out):
            return state._replace(starts=theta[:, -1])
        self.request.report("tuning", None)
        if not stage.pilots:
            starts = rescaled(posterior, self.layers, theta[:, -1], batches.held_out_rows)
            cold = matched_tempering(posterior, self.layers, starts[0])
            return state._replace(starts=starts, cold=cold)
        later = theta[:, theta.shape[1] // 2 :]
        scores = predictive_scores(posterior, later, batches.held_out_rows)
        if state.scores is None:
            return state._replace(starts=theta[:, -1], cold_ends=theta[:, -1], scores=scores)
        return state._replace(starts=theta[:, -1], gain=advantage(state.scores, scores))

    def _pilot(self, stage: Stage[NetworkState]) -> Plan:
        """The next pilot, or the kept draws if a given `warmup` is used up."""
        if stage.pilots:
            return self._sampling(stage, self._lengths.pilot(stage))
        space, starts = self._posterior.target._space, _starts(stage)
        was_fitted = bool(stage.state.was_fitted)
        trained = was_fitted or network_start.is_pretrained(space, self.layers, starts[0])
        held_out = 0 if was_fitted else self._held_out
        if not (length := self._lengths.warm_start(stage.first, trained)):
            return self._sampling(stage, 0)
        setup = self.untuned(AdamW.name)
        setup = replace(
            setup,
            sampler=replace(setup.sampler, step_size=Cooling(4.0**-stage.caution, length)),
            transform=network_start.adam_coordinates(space, self.layers, starts.mean(0), trained),
            batches=self._batches(self._lengths.training_batch_size, held_out),
            prior_weight=TRAINING_PRIOR_WEIGHT if held_out else 1.0,
        )
        return Plan(replace(stage, setup=setup, pilot_steps=length, pilot_draws=1), starts)

    def _sampling(self, stage: Stage[NetworkState], length: int) -> Plan:
        """A pilot of the sampler with this many steps, or at 0 the stage whose draws are kept."""
        state, lengths = stage.state, self._lengths
        untried = state.cold if state.scores is None else None
        cold = untried if length else state.chosen
        if cold and state.cold_ends is not None:
            stage = replace(stage, state=state._replace(starts=state.cold_ends))
        target = cold or Tempering(self.request.temperature)
        cycles = max(1, length // lengths.cycle)
        setup = self._tuned(stage, target, -(-length // cycles) or lengths.thin)
        before = stage.setup.batches
        held_out = before.held_out if length and state.cold and isinstance(before, Epochs) else 0
        batches = self._batches(lengths.batch_size, held_out)
        stage = replace(stage, thin=lengths.thin, pilot_steps=length, pilot_draws=cycles)
        return Plan(replace(stage, setup=replace(setup, batches=batches)), _starts(stage))

    def _tuned(self, stage: Stage[NetworkState], target: Tempering, period: int) -> Setup:
        """The sampler in cycles of this period, with a scale for each of its coordinates."""
        self.request.report("tuning", None)
        posterior, setup = self._posterior, self.untuned("")
        response, rng = ForceResponse.of(self._dynamics), self.request.rng(stage.first, 1)
        batches = Epochs(posterior.table.size, self._lengths.batch_size)
        probe = NetworkProbe(posterior, batches, target.prior_weight, _starts(stage), rng)
        scales = response.scales(probe, target.temperature, period) / 2**stage.caution
        sampler = replace(
            setup.sampler,
            integrator=setup.sampler.integrator or "symplectic",
            step_size=Cooling(response.step_size, period),
            temperature=target.temperature,
        )
        scaling = Preconditioner(np.zeros(()), LowRank.of_diagonal(scales.astype(posterior.dtype)))
        return replace(setup, sampler=sampler, transform=scaling, prior_weight=target.prior_weight)

    def _is_settled(self, before: Stage, after: Stage) -> bool:
        theta = np.stack([_starts(before), _starts(after)], axis=1)
        values = row_log_likelihoods(self._posterior, theta)
        return bool(abs(np.diff(values, axis=1).mean()) < SETTLED)

    def _batches(self, size: int, held_out: int) -> Epochs | None:
        rows = self._posterior.table.size
        return Epochs(rows, size, held_out) if size < rows else None

    @property
    def _held_out(self) -> int:
        """The number of rows on which the target is chosen, or 0 if it is not.

        A sampler that the user names has its own temperature, and a prior with a parameter of its
        own sets its scale by that.
        """
        request, leaves = self.request, len(self._posterior.target._space.supports)
        is_brief = request.warmup is not None and request.warmup < 4 * SHORTEST_CYCLE
        if request.sampler or is_brief or not self.layers.hidden or len(self.layers.read) < leaves:
            return 0
        return held_out_count(self._posterior.table.size)

    @property
    def _is_made_of_tables(self) -> bool:
        """Whether it has no hidden layer, and its parameters are mostly looked up by the rows."""
        layers, dimension = self.layers, self._posterior.dimension
        is_sparse = dimension >= FEWEST_WEIGHTS and layers.weights < SPARSE * dimension
        return is_sparse and layers.looks_up and not layers.hidden

    @property
    def _posterior(self) -> LayeredPosterior:
        assert isinstance(self.request.posterior, LayeredPosterior)
        return self.request.posterior

    @property
    def _dynamics(self) -> Dynamics:
        sampler = self.request.sampler or DEFAULT
        assert isinstance(sampler, Dynamics)
        if self.request.tunes and self.request.temperature:
            sampler = replace(sampler, largest_kick=ForceResponse.of(sampler).largest_kick)
        return replace(sampler, quick_noise=True)

    @property
    def _lengths(self) -> Lengths:
        return Lengths(self.request, self.layers)


def _is_hot(stage: Stage[NetworkState], draws: Draws) -> bool:
    """Whether the batches' noise proved larger than was measured, as when idle units wake."""
    if "kinetic_temperature" not in draws.stats:
        return False
    kinetic, target = draws.stats["kinetic_temperature"][:, -1], stage.setup.sampler.temperature
    error = (2 / draws.theta[:, -1].size) ** 0.5
    return bool(kinetic.mean() > (HOT + 3 * error) * target > 0)


def _starts(stage: Stage[NetworkState]) -> np.ndarray:
    assert stage.state.starts is not None
    return stage.state.starts
