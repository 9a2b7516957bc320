"""One run, from its first stage to its fit."""

import logging
import time
from dataclasses import dataclass

import numpy as np

from ergodica.chains.chains import Chains
from ergodica.run.fit import Fit
from ergodica.run.progress import Report
from ergodica.run.record import Record
from ergodica.run.report import build_fit
from ergodica.warmup.planner import Planner
from ergodica.warmup.repair import repair
from ergodica.warmup.stage import Stage

logger = logging.getLogger("ergodica")


@dataclass
class Job:
    """Everything that a run needs in order to go on."""

    planner: Planner
    keep_draws: bool
    stage: Stage
    chains: Chains
    record: Record
    began: float

    @classmethod
    def start(
        cls, planner: Planner, keep_draws: bool, stage: Stage, theta: np.ndarray, began: float
    ) -> "Job":
        chains = Chains(planner.posterior, stage.setup, planner.seed, theta)
        return cls(planner, keep_draws, stage, chains, _record(stage, chains, keep_draws), began)

    def finish(self, draws: int, report: Report) -> Fit:
        while True:
            self._collect(draws, report)
            if self.stage.pilot_steps:
                self._enter(*self.planner.after_pilot(self.stage, self.chains, self.record.draws))
                continue
            report("checking the draws", None)
            fit = build_fit(self.stage, self.chains, self.record, draws, self.began)
            found = repair(self.planner, self.stage, self.chains, self.record.draws, fit.verdict)
            if found is None:
                return fit
            logger.info(found.note)
            self._enter(found.stage, found.theta)

    def _collect(self, draws: int, report: Report) -> None:
        """Run the rest of the stage, or until a chain fails."""
        stage, chains, record = self.stage, self.chains, self.record
        draws_at = stage.draws_at(draws)
        task = f"warming up, pilot {stage.pilots + 1}" if stage.pilot_steps else "sampling"
        origin = stage.first if self.planner.tunes else 0
        for chunk in chains.run(draws_at[record.count :]):
            sound = np.searchsorted(
                draws_at, min(chains.failures.values(), default=np.inf), "right"
            )
            record.add(chunk.at(slice(sound - record.count)))
            report(task, (chains.steps - origin) / (draws_at[-1] - origin))
            if chains.failures:
                return

    def _enter(self, stage: Stage, theta: np.ndarray | None) -> None:
        if theta is not None:
            planner = self.planner
            self.chains = Chains(planner.posterior, stage.setup, planner.seed, theta, stage.first)
        self.stage, self.record = stage, _record(stage, self.chains, self.keep_draws)


def _record(stage: Stage, chains: Chains, keep_draws: bool) -> Record:
    return Record(chains.posterior.target, chains.no_draws, keep_draws or stage.pilot_steps > 0)
