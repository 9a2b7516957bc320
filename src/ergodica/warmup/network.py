"""The stages of a run on a neural network: a warm start, pilots, and cycles that end in draws."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from ergodica.chains.chains import Chains, Draws
from ergodica.chains.setup import Setup
from ergodica.diagnostics.predictions import row_log_likelihoods
from ergodica.diagnostics.verdict import Fault, Verdict
from ergodica.errors import SettingError
from ergodica.geometry.matrices import LowRank
from ergodica.geometry.preconditioner import Frame
from ergodica.posterior.batches import Epochs
from ergodica.samplers.base import Sampler
from ergodica.samplers.climb import Climb
from ergodica.samplers.dynamics import Dynamics
from ergodica.samplers.hamiltonian import sghmc
from ergodica.samplers.schedules import Cooling
from ergodica.target.layers import FEWEST_WEIGHTS, Layers
from ergodica.warmup import traits
from ergodica.warmup.network_curvature import Terrain
from ergodica.warmup.network_start import check_layers, climbing_rates, scattered
from ergodica.warmup.network_step import Motion
from ergodica.warmup.repair import Repair, RepairingPlanner
from ergodica.warmup.stage import Stage

logger = logging.getLogger("ergodica")

DEFAULT = sghmc()
ORDINARY_WEIGHTS = 5000  # up to here, samplers that do not suit a network are tuned as elsewhere
SMALLEST_BATCH, LARGEST_BATCH, EPOCH_STEPS = 100, 1000, 1000

CHEAP = 4e9  # multiplications that a cycle or a pilot may take, however many epochs that is
TOO_LONG = 1e13  # multiplications: a quarter of an hour or so on one core
CYCLE_EPOCHS, SHORTEST_CYCLE, CHEAP_CYCLE, LONGEST_CYCLE = 2, 100, 2000, 4000
FULL_CYCLES = 100  # more draws than this share the same number of steps
CLIMB_CYCLES, CHEAP_PILOT_CYCLES = 4, 6
FEWEST_PILOTS, MOST_PILOTS = 2, 6
SETTLED = 0.03  # nats a row, over a pilot
MOST_CAUTION = 3  # each degree quarters the step


def planner_for(request: RepairingPlanner, draws: int, network: bool | None) -> RepairingPlanner:
    """A network's planner if the model is one, or is said to be. Otherwise `request` itself."""
    posterior = request.posterior
    if network and posterior.target.log_likelihood is None:
        raise SettingError("network=True needs an eg.Model: the verdict judges its rows.")
    if not network and (network is not None or posterior.dimension < FEWEST_WEIGHTS):
        return request
    layers = Layers.of(posterior.target, posterior.table)
    if not (network or layers.is_network):
        return request
    obstacle = _obstacle(request.sampler, posterior.dimension)
    if obstacle is None:
        return NetworkPlanner(**vars(request), layers=layers, draws=draws)
    if not network and (posterior.dimension <= ORDINARY_WEIGHTS or not request.tunes):
        return request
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
class NetworkPlanner(RepairingPlanner):
    """A request for `draws` from a network. A sampler with a step size still runs as published.

    The warm start is pilot 0. Every stage starts new chains, so that its cycles start with it.
    """

    layers: Layers
    draws: int

    def requested(self, name: str) -> Sampler:
        return Climb() if name == Climb.name else self._dynamics

    def first(self, start: np.ndarray) -> tuple[Stage, np.ndarray]:
        posterior, rng = self.posterior, self._rng(0)
        self._check_length()
        starts = [
            scattered(posterior.target._space, self.layers, start, rng).astype(posterior.dtype)
            for _ in range(self.chains)
        ]
        check_layers(posterior, self.layers, starts[0], rng)
        if not self.tunes:
            stage, theta = super().first(start)
            setup = replace(stage.setup, sampler=self._dynamics, network=True)
            return replace(stage, setup=setup), theta
        Motion.of(self._dynamics)  # for its checks
        stage = Stage(setup=Setup(Climb()), pilot_draws=1)
        return self._completed(stage, np.stack(starts), self._pilot_steps(stage))

    def after_pilot(self, stage: Stage, chains: Chains, draws: Draws) -> tuple[Stage, np.ndarray]:
        assert stage.starts is not None
        ahead = replace(stage, first=chains.sound_steps)
        if chains.failure:
            logger.info("Chain %d failed in the warm-up: smaller steps.", chains.failure.chain)
            length = self._pilot_steps(ahead) if stage.caution < MOST_CAUTION else 0
            return self._completed(replace(ahead, caution=stage.caution + 1), stage.starts, length)
        ahead, theta = replace(ahead, pilots=stage.pilots + 1), draws.theta[:, -1]
        done = self.warmup is None and stage.pilots >= FEWEST_PILOTS
        done = done and (stage.pilots >= MOST_PILOTS or self._is_settled(stage.starts, theta))
        return self._completed(ahead, theta, 0 if done else self._pilot_steps(ahead))

    def repair(self, stage: Stage, chains: Chains, draws: Draws, verdict: Verdict) -> Repair | None:
        """Smaller steps after a chain blew up. Other faults would cost a whole run to mend."""
        faults = {finding.fault for finding in verdict._findings}
        if stage.starts is None or Fault.NOT_FINITE not in faults or stage.caution >= MOST_CAUTION:
            return None
        note = "After a chain stopped being finite, ran again with smaller steps."
        again = replace(stage, first=chains.sound_steps, caution=stage.caution + 1)
        again = replace(again, repairs=(*stage.repairs, note))
        return Repair(*self._completed(again, stage.starts, 0), note)

    def _completed(self, stage: Stage, theta: np.ndarray, length: int) -> tuple[Stage, np.ndarray]:
        """`stage` for chains that start at theta: a pilot of this length, or at 0 the last."""
        posterior, thin = self.posterior, self.thin or self._thin
        sampler: Sampler
        if length and not stage.pilots:
            sampler = Climb(step_size=Cooling(4.0**-stage.caution, length))
            scales = climbing_rates(posterior.target._space, self.layers)
        else:
            period = -(-length // max(1, length // self._cycle)) or thin
            sampler, scales = self._tuned_at(theta, stage, period)
        frame = Frame(np.zeros(()), LowRank.of_diagonal(scales.astype(posterior.dtype)))
        batches = self._batches if self._batches.size < posterior.table.size else None
        setup = Setup(sampler, frame, None, batches, network=True)
        return replace(stage, setup=setup, thin=thin, pilot_steps=length, starts=theta), theta

    def _tuned_at(self, theta: np.ndarray, stage: Stage, period: int) -> tuple[Sampler, np.ndarray]:
        """The sampler in cycles of this period, and the scale of each of its coordinates."""
        sampler, motion = self._dynamics, Motion.of(self._dynamics)
        terrain = Terrain.at(self.posterior, theta, self._batches, self._rng(stage.first, 1))
        stretch = motion.stretch(terrain, self._temperature, period) / 2**stage.caution
        logger.debug("At step %d: %s, stretch %.3g.", stage.first, terrain, stretch)
        integrator, cycles = sampler.integrator or "symplectic", Cooling(motion.step_size, period)
        return replace(sampler, integrator=integrator, step_size=cycles), stretch * terrain.scales

    def _check_length(self) -> None:
        """The default number of draws suits a regression, and on a large network takes hours."""
        steps = self.chains * self.draws * self._thin
        chosen = self.thin or not self.tunes or self.draws <= FULL_CYCLES
        if not chosen and steps * self._step_work > TOO_LONG:
            raise SettingError(
                f"{self.chains} chains of {self.draws:,} draws would take {steps:,} steps of this "
                "network, for draws that are nearly copies. Ask for chains=2, draws=25, or give "
                f"thin={self._thin} to run it as it is."
            )

    def _is_settled(self, before: np.ndarray, after: np.ndarray) -> bool:
        values = row_log_likelihoods(self.posterior, np.stack([before, after], axis=1))
        return bool(abs(np.diff(values, axis=1).mean()) < SETTLED)

    def _pilot_steps(self, stage: Stage) -> int:
        """The warm start takes half of a given `warmup`, and two pilots share the rest."""
        if self.warmup is not None:
            left = max(0, self.warmup - stage.first)
            return left // 2 if stage.pilots < FEWEST_PILOTS and left > 1 else left
        if not stage.pilots:
            return self._cycle * CLIMB_CYCLES
        cheap = min(int(CHEAP / self._step_work) // self._cycle, CHEAP_PILOT_CYCLES)
        return self._cycle * max(cheap, 2 ** max(0, stage.pilots - FEWEST_PILOTS))

    @property
    def _dynamics(self) -> Dynamics:
        sampler = self.sampler or DEFAULT
        assert isinstance(sampler, Dynamics)
        return replace(sampler, quick_noise=True)

    @property
    def _batches(self) -> Epochs:
        rows = self.posterior.table.size
        size = int(np.clip(rows // EPOCH_STEPS, SMALLEST_BATCH, LARGEST_BATCH))
        return Epochs(rows, self._dynamics.batch_size or min(size, rows))

    @property
    def _step_work(self) -> int:
        """In multiplications. Moving a weight costs about as much as using it on 100 rows."""
        return max(self._batches.size * self.layers.multiplications, 100 * self.posterior.dimension)

    @property
    def _cycle(self) -> int:
        """Two epochs, or more if they are cheap."""
        epochs = CYCLE_EPOCHS * self.posterior.table.size / self._batches.size
        least = np.clip(CHEAP / self._step_work, SHORTEST_CYCLE, CHEAP_CYCLE)
        return int(np.clip(epochs, least, LONGEST_CYCLE))

    @property
    def _thin(self) -> int:
        shared = self._cycle * FULL_CYCLES // self.draws
        return int(np.clip(shared, SHORTEST_CYCLE // 2, self._cycle))
