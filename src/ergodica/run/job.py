"""One run, from its first stage to its fit."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ergodica.chains.chains import Chains
from ergodica.chains.interleaving import Interleaving
from ergodica.chains.setup import NEVER, Walkers
from ergodica.diagnostics.mixing import effective_size
from ergodica.diagnostics.verdict import LEAST_ESS
from ergodica.errors import ModelError, SettingError
from ergodica.run.fit import Fit
from ergodica.run.outcome import build_fit
from ergodica.run.record import DrawRecord
from ergodica.warmup.strategy import Plan, Stage, Strategy, Unaffordable

SAVES_A_STAGE, SAVE_SECONDS = 10, 30
COMPARED_COORDINATES = 100  # of two attempts, after an interrupt


class Position(NamedTuple):
    """How far a run has got. The record holds every draw that was due in so many steps."""

    stage: Stage
    steps: int
    walkers: Walkers
    record: DrawRecord


class Attempt(NamedTuple):
    """A stage that was run to its end, and its fit."""

    fit: Fit
    stage: Stage


@dataclass
class Job:
    """Runs the stages that a strategy plans. `save` is given the position now and then."""

    strategy: Strategy
    save: Callable[[Strategy, Position], None] | None = None
    began: float = 0.0
    attempt: Attempt | None = None
    """The latest attempt, which is returned if its repair is interrupted."""

    def start(self, start: np.ndarray) -> Fit:
        try:
            self._enter(self.strategy.first(start))
        except KeyboardInterrupt:
            if self.attempt is None or self._is_shared:
                raise
            return _unrepaired(self.attempt.fit)
        return self._finish()

    def resume(self, position: Position) -> Fit:
        (stage, steps, walkers, record), request = position, self.strategy.request
        self._enter(Plan(stage, stage.setup.transform.theta(walkers.state.position)), steps)
        self._chains.walkers, self._position = walkers, position
        if stage.pilot_steps or record.seen <= request.draws:
            return self._finish()
        if record.thins or not record.keeps_draws:
            raise SettingError(
                f"The checkpoint holds summaries of {record.seen} draws. Ask for that many or more."
            )
        first = record.draws().at(slice(request.draws))
        shorter = DrawRecord(Interleaving()).extended(
            request.posterior.target, first, request.draws
        )
        return self._fit(shorter._replace(interleaving=record.interleaving))

    def _finish(self) -> Fit:
        """Run stage after stage. An interrupt gives the draws so far, if there are any."""
        try:
            while True:
                while self._position.stage.pilot_steps:
                    self._run_pilot()
                if fit := self._run_attempt():
                    return fit
        except ModelError:  # from a repair, which leaves the earlier attempt and its verdict
            if self.attempt is None:
                raise
            return self.attempt.fit
        except KeyboardInterrupt:
            stage, _, _, record = self._position
            self._save()
            if self._is_shared:
                raise
            if record.seen and not stage.pilot_steps and self._improves(stage, record):
                return self._fit(record, interrupted=True)
            if self.attempt is None:
                raise
            return _unrepaired(self.attempt.fit)

    @property
    def _is_shared(self) -> bool:
        """Whether other processes share the run. An interrupt may reach them at another step."""
        return self.strategy.request.posterior.backend.processes.count > 1

    def _improves(self, stage: Stage, record: DrawRecord) -> bool:
        """Whether an interrupted repair's draws are enough, or better than the attempt before."""
        if self.attempt is None:
            return True
        verdict = self.attempt.fit.verdict
        enough = min(np.nan_to_num(verdict._least_ess), np.inf if verdict.ok else LEAST_ESS)
        return stage is not self.attempt.stage and _least_ess(record) >= enough

    def _run_pilot(self) -> None:
        stage, _, _, record = self._collect()
        self._enter(self.strategy.after_pilot(stage, self._chains, record.draws()))

    def _run_attempt(self) -> Fit | None:
        """Run and judge the last stage. Returns its fit, or None after beginning a repair."""
        stage, _, _, record = self._collect()
        self.strategy.request.report("checking the draws", None)
        self.attempt = Attempt(fit := self._fit(record), stage)
        plan = self.strategy.repair(stage, self._chains, record.judged(), fit.verdict)
        if not isinstance(plan, Plan):
            return _noting(fit, plan.note) if isinstance(plan, Unaffordable) else fit
        self._enter(plan)
        return None

    def _collect(self) -> Position:
        """Run the rest of the stage, or until a walker fails."""
        request, chains, (stage, _, _, record) = self.strategy.request, self._chains, self._position
        draws_at = stage.draws_at(record.interleaving.needed(request.draws))
        if draws_at[-1] >= NEVER:
            raise SettingError(f"A chain can take {NEVER:,} steps. Lower draws, thin or warmup.")
        phase = f"warming up, pilot {stage.pilots + 1}" if stage.pilot_steps else "sampling"
        phase += f" (attempt {len(stage.repairs) + 1})" if stage.repairs else ""
        origin = stage.first if request.tunes else 0
        length, most = int(draws_at[-1]) - origin, NEVER if stage.pilot_steps else request.draws
        saved_at, period = self._save(), max(1, length // SAVES_A_STAGE)
        every = period if self.save else NEVER
        request.report(phase, None)
        # Steps before the first draw's are run apart, so that their flags are not charged to it.
        discarded = (chunk.at(slice(0)) for chunk in chains.run(np.array([stage.first]), every))
        left_over = [] if record.pending is None else [record.pending.at(slice(0))]
        for chunk in itertools.chain(left_over, discarded, chains.run(draws_at, every)):
            sound = max(0, np.searchsorted(draws_at, chains.sound_steps, "right") - record.made)
            record = record.extended(request.posterior.target, chunk.at(slice(sound)), most)
            self._position = Position(stage, chains.steps, chains.walkers, record)
            request.report(phase, (chains.steps - origin) / length)
            if chains.steps % period == 0 or time.monotonic() > saved_at + SAVE_SECONDS:
                saved_at = self._save()
        record = record.in_one_part()
        self._position = self._position._replace(record=record)
        self._save()
        return self._position

    def _enter(self, plan: Plan, steps: int | None = None) -> None:
        """Begin a planned stage, with new walkers if the plan gives their starts."""
        request, stage = self.strategy.request, plan.stage
        if plan.theta is not None:
            steps = (stage.first if request.tunes else 0) if steps is None else steps
            self._chains = Chains(request.posterior, stage.setup, request.seed, plan.theta, steps)
        chains, record = self._chains, DrawRecord(Interleaving())
        if not stage.pilot_steps:
            interleaving = Interleaving(chains.count // request.chains)
            thins = request.posterior.target._has_bulky_arrays
            record = DrawRecord(interleaving, keeps_draws=request.keep_draws, thins=thins)
        self._position = Position(stage, chains.steps, chains.walkers, record)

    def _save(self) -> float:
        if self.save:
            self.save(self.strategy, self._position)
        return time.monotonic()

    def _fit(self, record: DrawRecord, interrupted: bool = False) -> Fit:
        stage, failure = self._position.stage, self._chains.failure
        return build_fit(self.strategy, stage, record, failure, interrupted, self.began)


def _least_ess(record: DrawRecord) -> float:
    theta = record.draws().theta
    some = theta[..., :: -(-theta.shape[-1] // COMPARED_COORDINATES)]
    return float(np.nan_to_num(effective_size(some)).min())


def _unrepaired(fit: Fit) -> Fit:
    note = (
        "The run was interrupted while trying to improve on these draws. Run it again; with "
        "checkpoint= it goes on from where it stopped."
    )
    return _noting(fit, note)


def _noting(fit: Fit, note: str) -> Fit:
    return replace(fit, verdict=replace(fit.verdict, notes=(*fit.verdict.notes, note)))
