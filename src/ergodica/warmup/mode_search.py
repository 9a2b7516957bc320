"""A search from many starts for the modes that hold the posterior's mass."""

import logging
from functools import partial
from itertools import compress, cycle

import numpy as np

from ergodica.diagnostics.modes import NOTABLE_SHARE, Modes
from ergodica.geometry.metrics import Dense
from ergodica.posterior.batches import Scores
from ergodica.posterior.protocol import Posterior
from ergodica.warmup.ascent import Point, Search, adam, run_searches
from ergodica.warmup.curvature import COARSE, subsample
from ergodica.warmup.newton import Mode, find_mode
from ergodica.warmup.peaks import LEVEL, MOST_NEW, Peak, Peaks, are_joined, ascend
from ergodica.warmup.relabelling import ModeRelation
from ergodica.warmup.start_distribution import StartDistribution

logger = logging.getLogger("ergodica")

ROUND, FEWEST_STARTS = 32, 96  # starts at a time, and in all once they have disagreed
FEWEST_ARRIVALS = 4  # at each notable mode; with fewer, others may well have been missed
STRAYS = 1 / 8  # the share of the starts that may end far below a mode on which the rest agree
BUDGET, FEW_PARAMETERS = 2**20, 16  # points evaluated on the subsample, times the parameters
FEWEST_ROWS = 1024
PATIENCE = 10  # Newton's iterations from a start that may be a bad one
SHORT_CLIMB, SHORT_CLIMBS = 12, 3  # a first climb's evaluations, and the most such climbs
LEG, LEGS = 32, 4  # evaluations between restarts of L-BFGS in a full climb, and the most runs
POOL_NUMBERS, POOL_STEPS = 4096, 50  # the pool that gives a round's starts: entries, Adam's steps
SMALL_POOL, LARGE_POOL = 2, 8  # the pool's most starts, in rounds
EASY = 1 / 3  # the share of the starts that reach a mode, from which the small pool will do
SLOWEST, FASTEST = 1e-3, 0.15  # Adam's rates in that pool, as shares of the starts' spread
LEAST_SHARE = 0.001  # of the mass, in a mode that is kept


@np.errstate(all="ignore")
def search_for_modes(
    posterior: Posterior, starts: np.ndarray, rng: np.random.Generator, first: Mode | None = None
) -> tuple[list[Mode], Modes]:
    """The modes that hold mass, from the largest down, and a summary for the verdict.

    The given `starts` climb beside random ones. A low-rank metric is too rough to weigh modes, so
    under one only the first start climbs. `first` is that start's mode, if it is known.
    """
    if not posterior.needs_dense_metric:
        mode = first or find_mode(posterior, starts[0], rng)
        return [mode], Modes(mode.theta[None], np.ones(1), ran_out=mode.ran_out)
    first = first or find_mode(posterior, starts[0], rng, PATIENCE)
    scatter = StartDistribution.around(posterior, starts[0], first, rng)
    others = np.vstack([starts[1:], scatter.draw(ROUND, rng)])[: max(ROUND, len(starts)) - 1]
    search = ModeSearch(posterior, first, scatter, rng)
    search.first_round(others)
    while not search.is_finished:
        search.run_round(search.next_starts())
    return search.result()


class ModeSearch:
    """Rounds of climbs on one subsample, until enough of them agree or the budget is spent."""

    def __init__(
        self,
        posterior: Posterior,
        first: Mode,
        scatter: StartDistribution,
        rng: np.random.Generator,
    ) -> None:
        self.posterior, self.first, self.scatter, self.rng = posterior, first, scatter, rng
        scores = first.scores if first.converged else Scores.equal(len(posterior.table.own))
        self.rows = subsample(posterior, scores, rng, COARSE, FEWEST_ROWS)
        self.evaluate, self.starts = partial(posterior.evaluate, rows=self.rows), 0
        each = self.rows.share if self.rows else posterior.pass_cost / posterior.table.size
        self.last_pass = posterior.passes + each * BUDGET / max(posterior.dimension, FEW_PARAMETERS)

    @property
    def has_one_mode(self) -> bool:
        """Whether few starts ended elsewhere than the best mode, and none at a mode with mass."""
        peaks = self.peaks
        is_alone = len(peaks.contenders) == 1 and not (peaks.relations or peaks.has_backlog)
        return is_alone and peaks.low_ends <= STRAYS * self.starts

    @property
    def is_settled(self) -> bool:
        """Whether an unseen mode with mass is unlikely. Also true in a funnel, with no mode."""
        peaks = self.peaks
        if self.has_one_mode or not peaks.best.mode.converged:
            return True
        arrivals = [x.arrivals for x in compress(peaks.contenders, peaks.shares > NOTABLE_SHARE)]
        return min(arrivals, default=0) >= FEWEST_ARRIVALS and not peaks.has_backlog

    @property
    def is_finished(self) -> bool:
        is_enough = self.is_settled and self.starts >= FEWEST_STARTS
        return (self.has_one_mode and self._starts_agree) or is_enough or self._is_spent

    @property
    def _starts_agree(self) -> bool:
        best = self.peaks.best
        return best.arrivals >= (1 - STRAYS) * self.starts or not best.mode.converged

    @property
    def _has_easy_mode(self) -> bool:
        """Whether there is only one mode with mass, and many of the starts reach it."""
        peaks = self.peaks
        return len(peaks.contenders) == 1 and peaks.best.arrivals >= EASY * self.starts

    @property
    def _is_spent(self) -> bool:
        return self.posterior.passes - self.peaks.whole_passes > self.last_pass

    def first_round(self, starts: np.ndarray) -> None:
        """Climb from `starts` for a few steps, and fully only where that leaves doubt.

        A start counts as having reached the first mode if no valley lies between them. If nearly
        all have, only the others climb further.
        """
        first = self.first
        home, *ends = self._short_climbs([first.theta, *starts])
        strays = [end for end in ends if end.is_finite]
        everyone, peak = [home, *strays], Peak(first, home, 0.0, arrivals=0)
        self.peaks = Peaks(self.posterior, self.rows, peak, self.rng)
        for number in range(SHORT_CLIMBS if first.converged else 0):
            if number:  # the first climbs on too, or they would pass it and seem to be elsewhere
                peak.top, *strays = self._short_climbs([x.theta for x in (peak.top, *strays)])
            are_home = are_joined(strays, peak.top, first.basis, self.evaluate)
            strays = list(compress(strays, ~are_home))
            if not strays or len(strays) > len(everyone) / 2:
                break
        if first.converged and len(strays) <= STRAYS * len(everyone):
            self.starts = peak.arrivals = len(everyone) - len(strays)
        else:
            strays = everyone
        if not strays:
            return
        peak.height = float(self.posterior.evaluate(first.theta)[0])
        self.last_pass += 1
        if not first.converged:  # it stands until a better is found, but is the top of nothing
            peak.top = Point(first.theta, *self.evaluate(first.theta))
        self.run_round(np.array([x.theta for x in strays]))
        if self.peaks.best is peak and not first.converged:  # it may only have lacked patience
            self.peaks.add(peak.top, peak.arrivals)

    def next_starts(self) -> np.ndarray:
        """A round's starts, picked from a pool that has taken some steps of Adam on fewer rows.

        Half are the pool's highest, and half are random, for modes that are low but wide.
        """
        posterior, rng = self.posterior, self.rng
        size = int(np.clip(posterior.table.block_size, FEWEST_ROWS // 2, FEWEST_ROWS))
        rows = subsample(posterior, Scores.equal(len(posterior.table.own)), rng, 0, size)
        rounds = SMALL_POOL if self._has_easy_mode else LARGE_POOL
        count = ROUND * int(np.clip(POOL_NUMBERS // (ROUND * posterior.dimension), 1, rounds))
        rates = np.geomspace(SLOWEST, FASTEST**2 / SLOWEST, count).clip(max=FASTEST)
        rates = rng.permutation(rates)[:, None] * self.scatter.scale
        evaluate = partial(posterior.evaluate, rows=rows)
        pool = adam(evaluate, self.scatter.screened(posterior, count, rows, rng), rates, POOL_STEPS)
        highest, rest = np.split(np.argsort(-evaluate(pool)[0]), [ROUND // 2])
        return pool[np.hstack([highest, rng.permutation(rest)[: ROUND // 2]])]

    def run_round(self, starts: np.ndarray) -> None:
        """Climb from each start to its top, and record where it ends.

        An unfinished climb is examined only if it is the highest, and far above the best mode.
        """
        peaks, climbs = self.peaks, run_searches(self.evaluate, *map(self._climb, starts))
        climbs = sorted((x for x in climbs if x[0].is_finite), key=lambda x: -x[0].value)
        new = [(end, is_top) for end, is_top in climbs if not peaks.count_arrival(end)]
        leads = bool(new) and new[0][0].value > peaks.best.top.value + peaks.slack
        tops = [end for rank, (end, is_top) in enumerate(new) if is_top or (leads and not rank)]
        peaks.examine(tops, 2 if self._is_spent else MOST_NEW)
        self.starts += len(climbs)
        if self.is_finished or self._starts_agree:
            peaks.refine()
        logger.debug("%d of %d starts reached the best mode.", peaks.best.arrivals, self.starts)

    def result(self) -> tuple[list[Mode], Modes]:
        peaks, shares = self.peaks, self.peaks.shares
        order = [k for k in np.argsort(-shares) if shares[k] > LEAST_SHARE]
        modes = [peaks.contenders[k].mode for k in order]
        is_worth_a_note = modes[0].converged and (self.starts > ROUND or not self.has_one_mode)
        return modes, Modes(
            np.array([mode.theta for mode in modes]),
            shares[order] / shares[order].sum(),
            starts=self.starts if is_worth_a_note else 0,
            arrivals=peaks.best.arrivals,
            is_settled=self.is_settled,
            has_images=ModeRelation.MIRROR_IMAGE in peaks.relations and len(modes) > 1,
            has_relabellings=ModeRelation.RELABELLING in peaks.relations,
            ran_out=modes[0].ran_out,
        )

    def _short_climbs(self, thetas: list[np.ndarray]) -> list[Point]:
        first = self.first
        climbs = [ascend(theta, first.basis, first, SHORT_CLIMB) for theta in thetas]
        return run_searches(self.evaluate, *climbs)

    def _climb(self, theta: np.ndarray) -> Search[tuple[Point, bool]]:
        """The end of several runs of L-BFGS, and whether it is a top.

        It is one if the last run gained little beside its distance below the best mode. The runs'
        metric alternates between the starts' spread, which suits any mode roughly, and the best
        mode's.
        """
        best, first = self.peaks.best, self.first
        spread = np.where(first.held, 1, self.scatter.scale) / np.sqrt(self.posterior.table.size)
        point = yield from ascend(theta, rough := Dense.of_diagonal(spread), first, LEG)
        for _, basis in zip(range(LEGS - 1), cycle([best.mode.basis, rough])):
            before, point = point.value, (yield from ascend(point.theta, basis, first, LEG))
            lack = best.top.value - self.peaks.slack - point.value
            if not point.value - before > max(LEVEL / 3, lack / 10):
                return point, True
            if self._is_spent:
                break
        return point, False
