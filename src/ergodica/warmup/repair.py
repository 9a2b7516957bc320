"""What to try when a tuned run falls short, within a budget of work."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ergodica.chains.chains import Chains, Draws
from ergodica.diagnostics.verdict import LEAST_ESS, Fault, Verdict
from ergodica.posterior.autodiff import POINTS, Posterior
from ergodica.warmup.planner import DRAW_GRADIENTS, EXACT, NeedsFloat64, Planner, gradients_a_step
from ergodica.warmup.stage import Stage
from ergodica.warmup.tuner import ACCEPTANCE

MOST_REPAIRS = 4
MOST_GROWTH = 32  # of the work in one attempt, over that in the first
MOST_DRAW_GRADIENTS = 2 * DRAW_GRADIENTS
EXACT_BYTES = 2**24  # the largest table on which NUTS is a last resort
EFFECTIVE_SHARE, AIMED_SHARE = 0.5, 0.8  # of the draws, for the worst parameter


class Repair(NamedTuple):
    stage: Stage
    theta: np.ndarray | None
    """Where new chains start, or None for the old ones to go on."""
    note: str


@dataclass(frozen=True)
class RepairingPlanner(Planner):
    """A planner that also says what follows a verdict."""

    def repair(self, stage: Stage, chains: Chains, draws: Draws, verdict: Verdict) -> Repair | None:
        """The next attempt, or None if the run stands: because it is good, or beyond help."""
        faults = {finding.fault for finding in verdict._findings}
        if (
            not self.tunes
            or len(stage.repairs) >= MOST_REPAIRS
            or not stage.setup.sampler.temperature
        ):
            return None
        stage = replace(stage, first=chains.sound_steps, pilots=0)
        unstable = faults & {Fault.NOT_FINITE, Fault.FROZEN, Fault.DIVERGENCES}
        if unstable and draws.theta.size and _underflows(self.posterior, draws.theta):
            raise NeedsFloat64(draws.theta[0, -1].astype(float))
        wrong = unstable or (Fault.BIAS in faults and Fault.SLOW not in faults)
        found = _safer(self, stage, draws, faults) if wrong else None
        found = found or (None if unstable else _longer(self, stage, draws, verdict, faults))
        if found is None:
            return None
        return found._replace(stage=replace(found.stage, repairs=(*stage.repairs, found.note)))


def _safer(planner: Planner, stage: Stage, draws: Draws, faults: set[Fault]) -> Repair | None:
    """A new anchor and metric from the draws, with smaller steps or an exact sampler."""
    table = planner.posterior.table
    if (
        planner.sampler is None
        and stage.setup.batches is not None
        and table.size * table.row_bytes <= EXACT_BYTES
    ):
        stage, choice, action = replace(stage, caution=0), EXACT, "changed to NUTS on all rows"
    elif stage.caution + 1 < len(ACCEPTANCE) and _affordable(stage, draws) >= 2:
        stage, choice = replace(stage, caution=stage.caution + 1, growth=2 * stage.growth), None
        action = "tuned again for smaller steps" + (
            " and larger batches" * bool(stage.setup.batches)
        )
    else:
        return None
    usable = not faults & {Fault.NOT_FINITE, Fault.FROZEN, Fault.CUT_SHORT}
    if usable:
        stage = replace(stage, shape=planner.refitted(stage, draws.theta))
    note = f"After {' and '.join(sorted(faults))}, {action}."
    return Repair(*planner.retuned(stage, draws.theta if usable else None, choice), note)


def _longer(
    planner: Planner, stage: Stage, draws: Draws, verdict: Verdict, faults: set[Fault]
) -> Repair | None:
    """The same chains, thinned more, if the draws are numerous enough for that to be the cure."""
    total, size = draws.theta.shape[0] * draws.theta.shape[1], verdict._least_ess
    short = size < EFFECTIVE_SHARE * total or Fault.SLOW in faults
    if planner.thin or total < 2 * LEAST_ESS or not short or not size > 0:
        return None
    affordable = _affordable(stage, draws)
    factor = min(max(AIMED_SHARE * total / size, 1.5), affordable)
    if factor < 1.5 or size * affordable < LEAST_ESS:
        return None
    thin = math.ceil(stage.thin * factor)
    note = f"With an effective sample size of only {size:.0f}, ran again with thin={thin}."
    return Repair(replace(stage, thin=thin, growth=stage.growth * factor), None, note)


def _affordable(stage: Stage, draws: Draws) -> float:
    """By what factor the work of an attempt may still grow."""
    a_draw = stage.thin * max(1, gradients_a_step(stage, draws, stage.thin))
    return min(MOST_GROWTH / stage.growth, MOST_DRAW_GRADIENTS / a_draw)


def _underflows(posterior: Posterior, theta: np.ndarray) -> bool:
    """Whether float32 fails somewhat beyond the outermost draws, where float64 does not."""
    if posterior.dtype != np.float32:
        return False
    flat = np.concatenate(theta).astype(float)
    offsets = flat - flat.mean(0)
    beyond = flat.mean(0) + 2 * offsets[abs(offsets).max(1).argsort()[-POINTS:]]
    if (sound := np.isfinite(posterior.gradients(beyond)).all(1)).all():
        return False
    with posterior.in_precision(np.float64) as wide:
        return bool(np.isfinite(wide.gradients(beyond[~sound])).all())
