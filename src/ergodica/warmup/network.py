"""The stages of a run on a neural network: a warm start, pilots, and cycles that end in draws."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from ergodica.chains.chains import Chains
from ergodica.chains.compiled_driver import CompiledDriver
from ergodica.chains.setup import Draws, Setup
from ergodica.chains.tensor_driver import TensorDriver
from ergodica.diagnostics.predictions import judge_predictions, row_log_likelihoods
from ergodica.diagnostics.verdict import Fault, Finding, Sample, Verdict
from ergodica.errors import SettingError
from ergodica.geometry.metrics import LowRank
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.batches import Epochs
from ergodica.posterior.networks import LayeredPosterior, TensorPosterior
from ergodica.posterior.protocol import ClosedFormModel
from ergodica.recipe.kinetic import gaussian
from ergodica.samplers.adam import Adam
from ergodica.samplers.base import Sampler
from ergodica.samplers.dynamics import Dynamics
from ergodica.samplers.hamiltonian import hamiltonian
from ergodica.samplers.schedules import Cooling
from ergodica.target.layers import FEWEST_WEIGHTS, Layers
from ergodica.warmup import traits
from ergodica.warmup.fixed_step import as_published
from ergodica.warmup.network_curvature import NetworkCurvature
from ergodica.warmup.network_start import check_layers, learning_rates, scattered
from ergodica.warmup.network_step import ForceResponse
from ergodica.warmup.repair import failed_pilot_note
from ergodica.warmup.strategy import Plan, Request, Stage, Stored, Strategy

logger = logging.getLogger("ergodica")

DEFAULT = Dynamics(name="sghmc", recipe=hamiltonian(gaussian(), friction=1.0))
ORDINARY_WEIGHTS = 5000  # up to here, samplers that do not suit a network are tuned as elsewhere
SMALLEST_BATCH, LARGEST_BATCH, EPOCH_STEPS = 100, 1000, 1000

CHEAP = 4e9  # multiplications that a cycle or a pilot may take, however many epochs that is
TOO_LONG = 1e13  # multiplications: a quarter of an hour or so on one core
CYCLE_EPOCHS, SHORTEST_CYCLE, CHEAP_CYCLE, LONGEST_CYCLE = 2, 100, 2000, 4000
FULL_CYCLES = 100  # more draws than this share the same number of steps
WARM_START_CYCLES, CHEAP_PILOT_CYCLES = 4, 6
FEWEST_PILOTS, MOST_PILOTS = 2, 6
SETTLED = 0.03  # nats a row, over a pilot
MOST_CAUTION = 3  # each degree quarters the step
SPARSE = 0.25  # the share of the parameters that every row meets, below which most are local
NO_NETWORK = (
    "These draws are not from the posterior. The model has no hidden layer, and each row looks up "
    "only a few of its parameters. A network's steps run hot, which can put the scale of such a "
    "model's noise tens of sds off. Leave network=True out."
)

Starts: TypeAlias = np.ndarray | None
"""Where the chains began a stage, and go back to if one fails. None if nothing is tuned."""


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
class NetworkWarmup(Strategy[Starts]):
    """The warm start is pilot 0. Every stage starts new chains, so that its cycles start with it.

    A sampler with a step size still runs as published, and only its verdict is a network's.
    """

    request: Request
    layers: Layers

    def first(self, start: np.ndarray) -> Plan:
        posterior, rng = self._posterior, self.request.rng(0)
        self._check_length()
        starts = [
            scattered(posterior.target._space, self.layers, own, rng).astype(posterior.dtype)
            for own in self.request.chain_starts(start)
        ]
        check_layers(posterior, self.layers, starts[0], rng)
        if not self.request.tunes:
            return as_published(self.request, self.untuned(""), start, None)
        ForceResponse.of(self._dynamics)  # for its checks
        stage = Stage[Starts](setup=self.untuned(Adam.name), state=None, pilot_draws=1)
        return self._completed(stage, np.stack(starts), self._pilot_steps(stage))

    def after_pilot(self, stage: Stage[Starts], chains: Chains, draws: Draws) -> Plan:
        assert stage.state is not None
        ahead = replace(stage, first=chains.sound_steps)
        if chains.failure:
            self.request.announce(failed_pilot_note("a quarter of the step", stage.pilot_steps))
            length = self._pilot_steps(ahead) if stage.caution < MOST_CAUTION else 0
            return self._completed(replace(ahead, caution=stage.caution + 1), stage.state, length)
        ahead, theta = replace(ahead, pilots=stage.pilots + 1), draws.theta[:, -1]
        done = self.request.warmup is None and stage.pilots >= FEWEST_PILOTS
        done = done and (stage.pilots >= MOST_PILOTS or self._is_settled(stage.state, theta))
        return self._completed(ahead, theta, 0 if done else self._pilot_steps(ahead))

    def repair(
        self, stage: Stage[Starts], chains: Chains, draws: Draws, verdict: Verdict
    ) -> Plan | None:
        """Smaller steps after a chain blew up. Other faults would cost a whole run to mend."""
        blew_up = Fault.NOT_FINITE in verdict._faults
        if stage.state is None or not blew_up or stage.caution >= MOST_CAUTION:
            return None
        steps = self.request.draws * stage.thin
        note = (
            "After a chain stopped being finite, ran again with smaller steps. Expected cost: "
            f"{steps:,} steps a chain, as was planned for the attempt before."
        )
        self.request.announce(note)
        repairs = (*stage.repairs, note)
        again = replace(stage, first=chains.sound_steps, caution=stage.caution + 1, repairs=repairs)
        return self._completed(again, stage.state, 0)

    def judge(self, stage: Stage[Starts], sample: Sample, known: Sequence[Finding]) -> Verdict:
        temperature = self.request.temperature
        if self.request.tunes and self._is_made_of_tables:
            known = [*known, Finding(Fault.BIAS, NO_NETWORK)]
        return judge_predictions(self._posterior, sample.theta, sample.stats, temperature, known)

    def metric(self, stage: Stage[Starts]) -> str:
        return "diagonal" if self.request.tunes else super().metric(stage)

    def untuned(self, name: str) -> Setup:
        sampler = Adam() if name == Adam.name else self._dynamics
        if isinstance(self._posterior, TensorPosterior) and self._dynamics.is_eager:
            return Setup(sampler, TensorDriver)
        return Setup(sampler, partial(CompiledDriver, layered=True))

    def stored(self, state: Starts) -> Stored:
        return {"starts": state}

    def restored(self, stored: Stored) -> Starts:
        return stored.get("starts")

    def _completed(self, stage: Stage[Starts], theta: np.ndarray, length: int) -> Plan:
        """`stage` for chains that start at theta: a pilot of this length, or at 0 the last."""
        posterior, thin = self._posterior, self.request.thin or self._thin
        sampler: Sampler
        if length and not stage.pilots:
            sampler = Adam(step_size=Cooling(4.0**-stage.caution, length))
            scales = learning_rates(posterior.target._space, self.layers)
        else:
            period = -(-length // max(1, length // self._cycle)) or thin
            sampler, scales = self._tuned_at(theta, stage, period)
        scaling = Preconditioner(np.zeros(()), LowRank.of_diagonal(scales.astype(posterior.dtype)))
        batches = self._batches if self._batches.size < posterior.table.size else None
        setup = replace(stage.setup, sampler=sampler, transform=scaling, batches=batches)
        return Plan(replace(stage, setup=setup, thin=thin, pilot_steps=length, state=theta), theta)

    def _tuned_at(self, theta: np.ndarray, stage: Stage, period: int) -> tuple[Sampler, np.ndarray]:
        """The sampler in cycles of this period, and the scale of each of its coordinates."""
        self.request.report("tuning", None)
        sampler, response = self._dynamics, ForceResponse.of(self._dynamics)
        rng = self.request.rng(stage.first, 1)
        curvature = NetworkCurvature.at(self._posterior, theta, self._batches, rng)
        stretch = response.stretch(curvature, self.request.temperature, period) / 2**stage.caution
        logger.debug("At step %d: %s, stretch %.3g.", stage.first, curvature, stretch)
        integrator, cycles = sampler.integrator or "symplectic", Cooling(response.step_size, period)
        return replace(sampler, integrator=integrator, step_size=cycles), stretch * curvature.scales

    def _check_length(self) -> None:
        """The default number of draws suits a regression, and on a large network takes hours."""
        steps = self.request.chains * self.request.draws * self._thin
        chosen = self.request.thin or not self.request.tunes or self.request.draws <= FULL_CYCLES
        if not chosen and steps * self._step_work > TOO_LONG:
            raise SettingError(
                f"{self.request.chains} chains of {self.request.draws:,} draws would take "
                f"{steps:,} steps of this network, for draws that are nearly copies. Ask for "
                f"chains=2, draws=25, or give thin={self._thin} to run it as it is."
            )

    def _is_settled(self, before: np.ndarray, after: np.ndarray) -> bool:
        values = row_log_likelihoods(self._posterior, np.stack([before, after], axis=1))
        return bool(abs(np.diff(values, axis=1).mean()) < SETTLED)

    def _pilot_steps(self, stage: Stage) -> int:
        """The warm start takes half of a given `warmup`, and two pilots share the rest."""
        if self.request.warmup is not None:
            left = max(0, self.request.warmup - stage.first)
            return left // 2 if stage.pilots < FEWEST_PILOTS and left > 1 else left
        if not stage.pilots:
            return self._cycle * WARM_START_CYCLES
        cheap = min(int(CHEAP / self._step_work) // self._cycle, CHEAP_PILOT_CYCLES)
        return self._cycle * max(cheap, 2 ** max(0, stage.pilots - FEWEST_PILOTS))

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
        return replace(sampler, quick_noise=True)

    @property
    def _batches(self) -> Epochs:
        rows = self._posterior.table.size
        size = int(np.clip(rows // EPOCH_STEPS, SMALLEST_BATCH, LARGEST_BATCH))
        return Epochs(rows, self._dynamics.batch_size or min(size, rows))

    @property
    def _step_work(self) -> int:
        """In multiplications. Moving a weight costs about as much as using it on 100 rows."""
        return max(
            self._batches.size * self.layers.multiplications, 100 * self._posterior.dimension
        )

    @property
    def _cycle(self) -> int:
        """Two epochs, or more if they are cheap."""
        epochs = CYCLE_EPOCHS * self._posterior.table.size / self._batches.size
        least = np.clip(CHEAP / self._step_work, SHORTEST_CYCLE, CHEAP_CYCLE)
        return int(np.clip(epochs, least, LONGEST_CYCLE))

    @property
    def _thin(self) -> int:
        shared = self._cycle * FULL_CYCLES // self.request.draws
        return int(np.clip(shared, SHORTEST_CYCLE // 2, self._cycle))
