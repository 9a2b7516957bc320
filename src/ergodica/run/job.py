"""One run, from its first stage to its fit."""

import itertools
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ergodica.backend.processes import peers
from ergodica.chains.chains import Chains
from ergodica.chains.loop import NEVER
from ergodica.errors import ModelError, SettingError
from ergodica.run.fit import Fit
from ergodica.run.progress import Report
from ergodica.run.record import Record
from ergodica.run.report import build_fit
from ergodica.warmup.repair import RepairingPlanner
from ergodica.warmup.stage import Stage

logger = logging.getLogger("ergodica")

SAVES_A_STAGE, SAVE_SECONDS = 10, 30


@dataclass
class Job:
    """A request, and how far it has got."""

    planner: RepairingPlanner
    draws: int
    keep_draws: bool
    report: Report
    save: Callable[[Stage, Chains, Record], None] | None
    began: float

    def start(self, start: np.ndarray) -> Fit:
        stage, theta = self.planner.first(start)
        chains = Chains(self.planner.posterior, stage.setup, self.planner.seed, theta)
        return self.resume(stage, chains, self._new_record(stage, chains))

    def resume(self, stage: Stage, chains: Chains, record: Record) -> Fit:
        """Run stage after stage. An interrupt gives the draws so far, if there are any."""
        if record.seen > self.draws and not stage.pilot_steps:
            return self._fit(stage, chains, self._shortened(record))
        self._state, fit, judged = (stage, chains, record), None, None
        try:
            while True:
                stage, chains, record = self._collect()
                if stage.pilot_steps:
                    self._enter(*self.planner.after_pilot(stage, chains, record.draws()))
                    continue
                self.report("checking the draws", None)
                fit, judged = self._fit(stage, chains, record), record
                found = self.planner.repair(stage, chains, record.draws(), fit.verdict)
                if found is None:
                    return fit
                logger.info(found.note)
                self._enter(found.stage, found.theta)
        except ModelError:  # from a repair, which leaves the earlier attempt and its verdict
            if fit is None:
                raise
            return fit
        except KeyboardInterrupt:
            stage, chains, record = self._state
            self._save(stage.draws_at(self.draws))
            if peers().count > 1:  # the others were interrupted elsewhere, or not at all
                raise
            if record.seen and not stage.pilot_steps and record is not judged:
                return self._fit(stage, chains, record, interrupted=True)
            if fit is None:
                raise
            return fit

    def _collect(self) -> tuple[Stage, Chains, Record]:
        """Run the rest of the stage, or until a chain fails."""
        stage, chains, record = self._state
        draws_at = stage.draws_at(self.draws)
        if draws_at[-1] >= NEVER:
            raise SettingError(f"A chain can take {NEVER:,} steps. Lower draws, thin or warmup.")
        task = f"warming up, pilot {stage.pilots + 1}" if stage.pilot_steps else "sampling"
        task += f" (attempt {len(stage.repairs) + 1})" if stage.repairs else ""
        origin = stage.first if self.planner.tunes else 0
        length = int(draws_at[-1]) - origin
        saved_at, period = self._save(draws_at), max(1, length // SAVES_A_STAGE)
        every = period if self.save else NEVER
        # Steps before the first draw's are run apart, so that their flags are not charged to it.
        warm_up = chains.run(np.array([stage.first] * (chains.steps < stage.first)), every)
        discarded = (chunk.at(slice(0)) for chunk in warm_up)
        for chunk in itertools.chain(discarded, chains.run(draws_at[record.seen :], every)):
            sound = np.searchsorted(draws_at, chains.sound_steps, "right")
            record = record.extended(chains.posterior.target, chunk.at(slice(sound - record.seen)))
            self._state = (stage, chains, record)
            self.report(task, (chains.steps - origin) / length)
            if chains.steps % period == 0 or time.monotonic() > saved_at + SAVE_SECONDS:
                saved_at = self._save(draws_at)
        self._save(draws_at)
        return self._state

    def _enter(self, stage: Stage, theta: np.ndarray | None) -> None:
        _, chains, _ = self._state
        if theta is not None:
            chains = Chains(chains.posterior, stage.setup, chains.seed, theta, stage.first)
        self._state = (stage, chains, self._new_record(stage, chains))

    def _save(self, draws_at: np.ndarray) -> float:
        """Write a checkpoint, unless an interrupt fell between a chunk and its record."""
        stage, chains, record = self._state
        due = np.searchsorted(draws_at, chains.steps, "right")
        if self.save and (record.seen == due or chains.failure):
            self.save(stage, chains, record)
        return time.monotonic()

    def _new_record(self, stage: Stage, chains: Chains) -> Record:
        keep = self.keep_draws or stage.pilot_steps > 0
        return Record.empty(chains.posterior.target, chains.no_draws, keep)

    def _shortened(self, record: Record) -> Record:
        if record.moments is not None:
            raise SettingError(
                f"The checkpoint holds summaries of {record.seen} draws. Ask for that many or more."
            )
        draws, target = record.draws(), self.planner.posterior.target
        return Record.empty(target, draws.at(slice(0)), True).extended(
            target, draws.at(slice(self.draws))
        )

    def _fit(self, stage: Stage, chains: Chains, record: Record, interrupted: bool = False) -> Fit:
        return build_fit(stage, chains, record, self.draws if interrupted else None, self.began)
