"""What to try when a tuned run falls short, within a budget of work."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ergodica.chains.setup import Draws
from ergodica.diagnostics.verdict import LEAST_ESS, MOST_R_HAT, Fault, Verdict
from ergodica.posterior.protocol import MOST_DENSE, Posterior
from ergodica.samplers.base import Sampler
from ergodica.target.table import Table
from ergodica.warmup.acceptance import ACCEPTANCE
from ergodica.warmup.budget import gradients_a_step, most_gradients
from ergodica.warmup.defaults import EXACT, LAST_RESORT
from ergodica.warmup.newton import NeedsFloat64
from ergodica.warmup.strategy import Request, Stage, Unaffordable

MOST_REPAIRS = 4
MOST_GROWTH = 32  # of the work in one attempt, over that in the first
EXACT_BYTES = 2**24  # the largest table on which an exact sampler may take over
LONG_TABLE = 2**15  # rows, past which larger batches are tried before an exact sampler
EFFECTIVE_SHARE, AIMED_SHARE = 0.5, 0.8  # of the draws, for the worst parameter
PATH_STEPS = 2  # in a path of HMC on a whitened normal, times the fourth root of the dimension
_UNSTABLE = {Fault.NOT_FINITE, Fault.FROZEN, Fault.DIVERGENCES}


class Repair(NamedTuple):
    """A change for the next attempt.

    Attributes:
        note: what is changed and why, for the user.
        growth: the attempt's work over the first one's.
        thin: if given, the walkers go on with this thinning, and nothing is tuned again.
        caution, sampler: otherwise, what is tuned again. None keeps the present sampler.
    """

    note: str
    growth: float
    thin: int | None = None
    caution: int = 0
    sampler: Sampler | None = None


def choose_repair(
    request: Request,
    stage: Stage,
    growth: float,
    draws: Draws,
    verdict: Verdict,
    aimed_share: float = AIMED_SHARE,
) -> Repair | None:
    """Choose a repair and announce it. Returns None if none is needed or can be afforded.

    `growth` is how much earlier repairs have multiplied the work. More thinning aims at an
    effective sample size of `aimed_share` of the draws.
    """
    if len(stage.repairs) >= MOST_REPAIRS or not request.temperature:
        return None
    if repair := _Shortfall(request, stage, draws, verdict, growth, aimed_share).remedy():
        request.announce(repair.note)
    return repair


def unaffordable(
    request: Request, stage: Stage, draws: Draws, verdict: Verdict
) -> Unaffordable | None:
    """A note on the bound that prevents a repair, or None if more work would not help."""
    return _Shortfall(request, stage, draws, verdict).bound_reached()


def last_resort(posterior: Posterior) -> Sampler:
    """NUTS, with a depth at which its longest path costs twice a draw's budget."""
    return replace(LAST_RESORT, max_depth=most_gradients(posterior).bit_length())


def failed_pilot_note(remedy: str, steps: int) -> str:
    return (
        f"A chain stopped being finite in a pilot run, which is repeated with {remedy}. Expected "
        f"cost: {steps:,} steps a walker."
    )


@dataclass(frozen=True)
class _Shortfall:
    """An attempt with its verdict, and the repairs that are open to it."""

    request: Request
    stage: Stage
    draws: Draws
    verdict: Verdict
    growth: float = 1.0
    aimed_share: float = AIMED_SHARE

    def remedy(self) -> Repair | None:
        request, faults, theta = self.request, self.verdict._faults, self.draws.theta
        unstable, found = faults & _UNSTABLE, None
        if unstable and theta.size and _underflows(request.posterior, theta):
            raise NeedsFloat64(theta[0, -1].astype(float))
        if unstable or (Fault.BIAS in faults and Fault.SLOW not in faults):
            found = self._safer()
        if not (found or unstable or request.thin):
            found = self._longer()
        is_last_chance = len(self.stage.repairs) == MOST_REPAIRS - 1
        if (is_last_chance or not found) and self._is_mendable:
            return self._nuts(found.caution if found else 0) or found
        return found

    def bound_reached(self) -> Unaffordable | None:
        if not (self._is_mendable and self.request.temperature):
            return None
        bound = (
            f"a run has at most {MOST_REPAIRS}"
            if len(self.stage.repairs) >= MOST_REPAIRS
            else "none that might help is left within the bounds on work"
        )
        note = (
            f"No {'further ' * bool(self.stage.repairs)}repair was tried, since {bound}. A draw "
            f"cost {self._gradients:.0f} gradients, and the bound here is {self._most_gradients}."
        )
        if self.verdict._faults == {Fault.SLOW} and self.verdict._least_ess > 0:
            factor = max(2, 2 * LEAST_ESS / self.verdict._least_ess)
            note += (
                f" If the chains are only slow, thin={math.ceil(self.stage.thin * factor)} should "
                f"do. {self._cost(factor * self._passes)}"
            )
        return Unaffordable(note)

    def _safer(self) -> Repair | None:
        """An exact sampler if the table is small enough, or else smaller steps."""
        request, stage, posterior = self.request, self.stage, self.request.posterior
        has_batches = stage.setup.batches is not None
        is_default_unadjusted = request.sampler is None and not stage.setup.sampler.exact
        suits_hmc = not request.is_noisy and (has_batches or posterior.dimension <= MOST_DENSE)
        is_costly = has_batches and posterior.pass_cost > LONG_TABLE
        waits = is_costly and not stage.caution and self._affordable >= 2
        if is_default_unadjusted and suits_hmc and _is_small(posterior.table) and not waits:
            remedy = "changed to HMC on all rows, whose Metropolis test removes the steps' error"
            note = self._note(remedy, 2 * PATH_STEPS * posterior.dimension**0.25)
            return Repair(note, self.growth, sampler=EXACT)
        if stage.caution + 1 >= len(ACCEPTANCE) or self._affordable < 2:
            return None
        remedy = f"tuned again for smaller steps{' and larger batches' * has_batches}"
        note = self._note(remedy, (4 if has_batches else 2) * self._passes)
        return Repair(note, 2 * self.growth, caution=stage.caution + 1)

    def _longer(self) -> Repair | None:
        """More thinning, if the draws are numerous enough for that to be the cure."""
        total, size = self.draws.stats["step_size"].size, self.verdict._least_ess
        short = size < EFFECTIVE_SHARE * total or Fault.SLOW in self.verdict._faults
        if not (short and size > 0 and _may_reach_least_ess(self.draws)):
            return None
        factor = min(max(self.aimed_share * total / size, 1.5), self._affordable)
        if factor < 1.5 or size * self._affordable < LEAST_ESS:
            return None
        thin = math.ceil(self.stage.thin * factor)
        cause = f"an effective sample size of only {size:.0f}"
        cause = cause if size < EFFECTIVE_SHARE * total else f"an R-hat above {MOST_R_HAT}"
        note = f"With {cause}, ran again with thin={thin}."
        cost = self._cost(self._passes * thin / self.stage.thin)
        return Repair(f"{note} {cost}", self.growth * factor, thin)

    def _nuts(self, caution: int) -> Repair | None:
        """A change from the default HMC to NUTS, unless HMC's paths are already longer."""
        posterior, setup = self.request.posterior, self.stage.setup
        is_default_hmc = self.request.sampler is None and setup.sampler.name == EXACT.name
        # NUTS reads the rows, even where there are sufficient statistics.
        may_read = _is_small(posterior.table) or not posterior.has_sufficient_statistics
        longest = 2 ** most_gradients(posterior).bit_length()
        if not (is_default_hmc and may_read and self._gradients / self.stage.thin < longest):
            return None
        remedy = "changed to NUTS, which fits each path's length to where it is"
        note = self._note(remedy, longest, "at most")
        return Repair(
            note, self.growth, None, max(self.stage.caution, caution), last_resort(posterior)
        )

    def _note(self, remedy: str, passes: float, bound: str = "about") -> str:
        faults = " and ".join(sorted(self.verdict._faults))
        return f"After {faults}, {remedy}. {self._cost(passes, bound)} Tuning adds to that."

    def _cost(self, passes: float, bound: str = "about") -> str:
        """A sentence on the cost of an attempt with so many `passes` a draw. It names no time, so
        that a run's notes repeat exactly."""
        total, ratio = passes * self.request.chains * self.request.draws, passes / self._passes
        unit = "passes over the rows" if self.request.posterior.table.size > 1 else "gradients"
        return (
            f"Expected cost: {bound} {_rounded(total)} {unit}, {_rounded(ratio)} times that of "
            "the draws before."
        )

    @property
    def _is_mendable(self) -> bool:
        """Whether more work may mend the faults. Slow mixing under a given `thin` is left."""
        faults = self.verdict._faults
        if self.request.thin and faults == {Fault.SLOW}:
            return False
        mendable = faults & {Fault.SLOW, Fault.BIAS, *_UNSTABLE}
        return bool(mendable) and _may_reach_least_ess(self.draws)

    @property
    def _gradients(self) -> float:
        """The gradients that one draw cost."""
        return self.stage.thin * max(1, gradients_a_step(self.stage, self.draws, self.stage.thin))

    @property
    def _passes(self) -> float:
        """The passes over the rows that one draw cost."""
        batches, rows = self.stage.setup.batches, self.request.posterior.table.size
        return self._gradients * (batches.size / rows if batches else 1)

    @property
    def _most_gradients(self) -> int:
        return most_gradients(self.request.posterior, self.stage.setup.batches)

    @property
    def _affordable(self) -> float:
        """The factor by which the work may still grow."""
        return min(MOST_GROWTH / self.growth, self._most_gradients / self._gradients)


def _rounded(number: float) -> str:
    """The number as text, to two significant figures."""
    return f"{float(f'{number:.2g}'):,.12g}"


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
