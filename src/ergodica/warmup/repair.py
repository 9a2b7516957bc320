"""What to try when a tuned run falls short, within a budget of work."""

import math
from typing import NamedTuple

import numpy as np

from ergodica.chains.setup import Draws
from ergodica.diagnostics.verdict import LEAST_ESS, Fault, Verdict
from ergodica.posterior.protocol import MOST_DENSE, Posterior
from ergodica.samplers.base import Sampler
from ergodica.target.table import Table
from ergodica.warmup.defaults import EXACT, LAST_RESORT
from ergodica.warmup.newton import NeedsFloat64
from ergodica.warmup.strategy import Request, Stage
from ergodica.warmup.tuner import ACCEPTANCE

MOST_REPAIRS = 4
MOST_GROWTH = 32  # of the work in one attempt, over that in the first
DRAW_GRADIENTS, MOST_DRAW_GRADIENTS = 256, 512  # that a draw may cost, at first and after repairs
EXACT_BYTES = 2**24  # the largest table on which an exact sampler may take over
EFFECTIVE_SHARE, AIMED_SHARE = 0.5, 0.8  # of the draws, for the worst parameter


class Repair(NamedTuple):
    """The same walkers with a new `thin`; or else tuning again, perhaps of another `sampler`."""

    note: str
    growth: float
    thin: int | None = None
    caution: int = 0
    sampler: Sampler | None = None


def choose_repair(
    request: Request, stage: Stage, growth: float, draws: Draws, verdict: Verdict
) -> Repair | None:
    """None if the run stands. `growth` is how much earlier repairs have multiplied the work."""
    if len(stage.repairs) >= MOST_REPAIRS or not request.temperature:
        return None
    faults, posterior = verdict._faults, request.posterior
    unstable = faults & {Fault.NOT_FINITE, Fault.FROZEN, Fault.DIVERGENCES}
    if unstable and draws.theta.size and _underflows(posterior, draws.theta):
        raise NeedsFloat64(draws.theta[0, -1].astype(float))
    a_draw = stage.thin * max(1, gradients_a_step(stage, draws, stage.thin))
    affordable = min(MOST_GROWTH / growth, MOST_DRAW_GRADIENTS / a_draw)
    after, found = f"After {' and '.join(sorted(faults))},", None
    if unstable or (Fault.BIAS in faults and Fault.SLOW not in faults):
        found = _safer(request, stage, growth, affordable, after)
    if not (found or unstable or request.thin):
        found = _longer(stage, growth, affordable, draws, verdict)
    mendable = faults & {Fault.SLOW, Fault.BIAS, *unstable} and _may_reach_least_ess(draws)
    # NUTS reads the rows, even where there are sufficient statistics.
    may_be_nuts = _is_small(posterior.table) or not posterior.has_sufficient_statistics
    is_default_hmc = request.sampler is None and stage.setup.sampler.name == EXACT.name
    if is_default_hmc and mendable and may_be_nuts:
        is_last_chance = len(stage.repairs) == MOST_REPAIRS - 1
        if (is_last_chance or not found) and not (request.thin and faults == {Fault.SLOW}):
            caution = max(stage.caution, found.caution if found else 0)
            return Repair(f"{after} changed to NUTS.", growth, None, caution, LAST_RESORT)
    return found


def gradients_a_step(stage: Stage, draws: Draws, spacing: int) -> float:
    """On batches or on all rows, for draws that are `spacing` steps apart."""
    passes = draws.stats.get("passes", np.zeros(0))
    return stage.setup.sampler.batches_per_step + passes.sum() / max(1, passes.size * spacing)


def _safer(
    request: Request, stage: Stage, growth: float, affordable: float, after: str
) -> Repair | None:
    """An exact sampler if the table is small enough, or else smaller steps."""
    posterior, has_batches = request.posterior, stage.setup.batches is not None
    is_default_unadjusted = request.sampler is None and not stage.setup.sampler.exact
    suits_hmc = not request.is_noisy and (has_batches or posterior.dimension <= MOST_DENSE)
    if is_default_unadjusted and suits_hmc and _is_small(posterior.table):
        return Repair(f"{after} changed to HMC on all rows.", growth, sampler=EXACT)
    if stage.caution + 1 >= len(ACCEPTANCE) or affordable < 2:
        return None
    note = f"{after} tuned again for smaller steps{' and larger batches' * has_batches}."
    return Repair(note, 2 * growth, caution=stage.caution + 1)


def _longer(
    stage: Stage, growth: float, affordable: float, draws: Draws, verdict: Verdict
) -> Repair | None:
    """More thinning, if the draws are numerous enough for that to be the cure."""
    total, size = draws.stats["step_size"].size, verdict._least_ess
    short = size < EFFECTIVE_SHARE * total or Fault.SLOW in verdict._faults
    if not (short and size > 0 and _may_reach_least_ess(draws)):
        return None
    factor = min(max(AIMED_SHARE * total / size, 1.5), affordable)
    if factor < 1.5 or size * affordable < LEAST_ESS:
        return None
    thin = math.ceil(stage.thin * factor)
    note = f"With an effective sample size of only {size:.0f}, ran again with thin={thin}."
    return Repair(note, growth * factor, thin)


def _is_small(table: Table) -> bool:
    return table.size * table.row_bytes <= EXACT_BYTES


def _may_reach_least_ess(draws: Draws) -> bool:
    return draws.stats["step_size"].size >= 2 * LEAST_ESS


def _underflows(posterior: Posterior, theta: np.ndarray) -> bool:
    """Whether float32 fails somewhat beyond the outermost draws, where float64 does not."""
    if posterior.dtype != np.float32:
        return False
    flat = np.concatenate(theta)
    mean = flat.mean(0, float)
    outermost = abs(flat - mean.astype(flat.dtype)).max(1).argsort()[-posterior.points_at_once :]
    beyond = 2 * flat[outermost] - mean
    if (sound := np.isfinite(posterior.gradients(beyond)).all(1)).all():
        return False
    with posterior.in_precision(np.float64) as wide:
        return bool(np.isfinite(wide.gradients(beyond[~sound])).all())
