"""A search from many starts for the modes that hold the posterior's mass.

Starts climb one small subsample, whose tops lie near the whole table's modes. Those that may matter
are then found exactly, and weighed by Laplace's approximation.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress, cycle
from typing import NamedTuple, TypeAlias

import numpy as np

from ergodica.diagnostics.modes import NOTABLE_SHARE, Modes
from ergodica.geometry.metrics import Dense, Factor
from ergodica.posterior.batches import Scores, Weighted
from ergodica.posterior.protocol import Posterior, Subset
from ergodica.warmup.ascent import Point, Search, adam, lbfgs, run_searches, within
from ergodica.warmup.curvature import COARSE
from ergodica.warmup.newton import Mode, find_mode
from ergodica.warmup.relabelling import Likeness, likeness
from ergodica.warmup.scatter import Scatter

logger = logging.getLogger("ergodica")

ROUND, FEWEST_STARTS = 32, 96  # starts at a time, and in all once they have disagreed
FEWEST_ARRIVALS = 4  # at every notable mode, or others as hard to find may well have been missed
BUDGET, FEW_PARAMETERS = 2**20, 16  # points evaluated on the subsample, times the parameters
POOL_NUMBERS, POOL_STEPS = 4096, 50  # in the starts from which a later round is picked
SLOWEST, FASTEST = 1e-3, 0.15  # Adam's rates in that pool, as shares of the starts' spread
PATIENCE = 10  # Newton's iterations from a start that may be a bad one
GLANCE, GLANCES = 12, 3  # evaluations between looks at the first starts, and the most looks
LEG, LEGS = 32, 4  # likewise, between restarts of L-BFGS in a whole climb
STRAYS = 1 / 8  # the share of the starts that may end far below a mode on which the rest agree
MOST_NEW, MOST_FAILURES = 8, 1  # in a round: modes found exactly, and tops that lead to none
NEAR = 0.1  # in sd: the distance from a top at which L-BFGS stops
FEWEST_ROWS = 1024
LEVEL = 0.3  # in nats: heights that count as equal
VALLEY = 0.5  # the least dip between two modes, for each coordinate in which they differ
ALONG = np.array([1 / 64, 1 / 16, 1 / 4, 1 / 2, 3 / 4])[:, None]  # where a dip is looked for
LEAST_SHARE = 0.001  # of the mass, in a mode that is kept

Evaluate: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Climb(NamedTuple):
    end: Point
    is_top: bool


@dataclass
class Peak:
    """A mode, with its top on the subsample, its height on all rows, and the starts that came."""

    mode: Mode
    top: Point
    height: float
    arrivals: int = 0

    @cached_property
    def log_volume(self) -> float:
        return np.log(self.mode.basis.singular_values()).sum()

    @property
    def log_mass(self) -> float:
        return self.height + self.log_volume


@np.errstate(all="ignore")
def search_for_modes(
    posterior: Posterior, starts: np.ndarray, rng: np.random.Generator, first: Mode | None = None
) -> tuple[list[Mode], Modes]:
    """The modes that matter, from the largest down, and what the verdict must know of them.

    The given `starts` climb beside scattered ones. A low-rank metric is too rough to weigh modes,
    so under one only the first start climbs. Its mode, `first`, may be known already.
    """
    if not posterior.needs_dense_metric:
        mode = first or find_mode(posterior, starts[0], rng)
        return [mode], Modes(mode.theta[None], np.ones(1))
    first = first or find_mode(posterior, starts[0], rng, PATIENCE)
    scatter = Scatter.around(posterior, starts[0], first, rng)
    search = ModeSearch(posterior, first, scatter, rng)
    search.begin(np.vstack([starts[1:], scatter.draw(ROUND, rng)])[: max(ROUND, len(starts)) - 1])
    while not search.is_finished:
        search.go_on(search.promising())
    return search.result()


class ModeSearch:
    """The peaks that are known, and how the starts so far have fared.

    Attributes:
        elsewhere: how many starts ended at a top that is too low to matter.
        has_backlog: whether the last round found more new tops than it could look into.
    """

    def __init__(
        self, posterior: Posterior, first: Mode, scatter: Scatter, rng: np.random.Generator
    ) -> None:
        self.posterior, self.first, self.scatter, self.rng = posterior, first, scatter, rng
        scores = first.scores if first.converged else Scores.equal(len(posterior.table.own))
        self.rows = self._subsample(scores, max(FEWEST_ROWS, COARSE * posterior.dimension))
        self.evaluate = partial(posterior.evaluate, rows=self.rows)
        self.peaks: list[Peak] = []
        self.starts = self.elsewhere = 0
        self.likenesses, self.has_backlog = set[Likeness](), False
        dimension, share = posterior.dimension, self.rows.share if self.rows else 1
        each = share if self.rows else posterior.pass_cost / posterior.table.size
        self.last_pass = posterior.passes + each * BUDGET / max(dimension, FEW_PARAMETERS)
        # How far below the best a top may lie and still matter: it may be wider, and a
        # subsample's top is short of the table's by d/(2·share) on average.
        self.slack = 10 + 2 * dimension + (2 * dimension / share if self.rows else 0)
        self.noise = np.sqrt(posterior.table.size / share) if self.rows else 0

    @property
    def best(self) -> Peak:
        return self.peaks[self._shares().argmax()]

    @property
    def has_one_mode(self) -> bool:
        """Whether hardly a start has ended at another mode, and none at one that may matter."""
        is_alone = len(self.peaks) == 1 and not (self.likenesses or self.has_backlog)
        return is_alone and self.elsewhere <= STRAYS * self.starts

    @property
    def is_settled(self) -> bool:
        """A density with no mode, as in a funnel, leaves nothing to settle."""
        if self.has_one_mode or not self.best.mode.converged:
            return True
        arrivals = np.array([peak.arrivals for peak in self.peaks])[self._shares() > NOTABLE_SHARE]
        return bool(len(arrivals) and arrivals.min() >= FEWEST_ARRIVALS and not self.has_backlog)

    @property
    def is_finished(self) -> bool:
        agree = self.best.arrivals >= (1 - STRAYS) * self.starts or not self.best.mode.converged
        is_enough = self.is_settled and self.starts >= FEWEST_STARTS
        return (self.has_one_mode and agree) or is_enough or self._is_spent

    @property
    def _is_spent(self) -> bool:
        return self.posterior.passes > self.last_pass

    def begin(self, starts: np.ndarray) -> None:
        """The first round. After a few steps, a start with no valley between it and the first mode
        is taken to be on its slopes. As long as most are, only the others climb further."""
        first = self.first
        ends = self._glances(np.vstack([first.theta, starts]), first)
        home, strays = ends[0], [end for end in ends[1:] if end.is_finite]
        self.peaks, everyone = [peak := Peak(first, home, 0.0)], [home, *strays]
        for glance in range(GLANCES if first.converged else 0):
            if glance:
                strays = self._glances(np.array([x.theta for x in strays]), first)
            joined = _are_joined(strays, home, first.basis, self.evaluate)
            strays = list(compress(strays, ~joined))
            logger.debug("%d starts are not on the first mode's slopes.", len(strays))
            if not strays or len(strays) > len(everyone) / 2:
                break
        if first.converged and len(strays) <= STRAYS * len(everyone):
            self.starts = peak.arrivals = len(everyone) - len(strays)
        else:
            strays = everyone
        if not strays:
            return
        peak.height = self.posterior.evaluate(first.theta)[0]
        if not first.converged:  # it stands until a better is found, but is the top of nothing
            peak.top = Point(first.theta, *self.evaluate(first.theta))
        self.go_on(np.array([x.theta for x in strays]))
        if self.best.mode is first and not first.converged:  # it may only have lacked patience
            self._add(peak.top)

    def promising(self) -> np.ndarray:
        """A round's starts, from a pool that has climbed a little on still fewer rows: half are
        its highest, and half are taken at random, for modes that are low but wide."""
        posterior, rng = self.posterior, self.rng
        rows = self._subsample(Scores.equal(len(posterior.table.own)), FEWEST_ROWS // 2)
        count = ROUND * int(np.clip(POOL_NUMBERS // (ROUND * posterior.dimension), 1, 8))
        rates = np.geomspace(SLOWEST, FASTEST**2 / SLOWEST, count).clip(max=FASTEST)
        rates = rng.permutation(rates)[:, None] * self.scatter.scale
        evaluate = partial(posterior.evaluate, rows=rows)
        pool = adam(evaluate, self.scatter.screened(posterior, count, rows, rng), rates, POOL_STEPS)
        highest, rest = np.split(np.argsort(-evaluate(pool)[0]), [ROUND // 2])
        return pool[np.hstack([highest, rng.permutation(rest)[: ROUND // 2]])]

    def go_on(self, starts: np.ndarray) -> None:
        """A round in which every start climbs to its top."""
        climbs = run_searches(self.evaluate, *map(self._climb, starts))
        climbs = sorted((x for x in climbs if x.end.is_finite), key=lambda x: -x.end.value)
        self.starts += len(climbs)
        climbs = [climb for climb in climbs if not self._arrives(climb)]
        lowest = self.best.top.value - self.slack - 5 * self.noise
        # A climb that is cut short counts only if it is the highest, and already above the best.
        leads = bool(climbs) and climbs[0].end.value > self.best.top.value + self.slack
        tops = [x for x in climbs if x.is_top or (leads and x is climbs[0])]
        self.elsewhere += sum(x.end.value <= lowest for x in tops)
        self._look_into([x for x in tops if x.end.value > lowest])
        logger.debug("%d of %d starts have reached the best mode.", self.best.arrivals, self.starts)

    def result(self) -> tuple[list[Mode], Modes]:
        shares = self._shares()
        order = [k for k in np.argsort(-shares) if shares[k] > LEAST_SHARE]
        modes = [self.peaks[k].mode for k in order]
        is_news = self.best.mode.converged and (self.starts > ROUND or not self.has_one_mode)
        return modes, Modes(
            np.array([mode.theta for mode in modes]),
            shares[order] / shares[order].sum(),
            starts=self.starts if is_news else 0,
            arrivals=self.best.arrivals,
            is_settled=self.is_settled,
            has_images=Likeness.IMAGE in self.likenesses,
            has_relabellings=Likeness.RELABELLING in self.likenesses,
        )

    def _shares(self) -> np.ndarray:
        if len(self.peaks) == 1:
            return np.ones(1)
        masses = np.array([peak.log_mass for peak in self.peaks])
        return np.exp(masses - np.logaddexp.reduce(masses))

    def _subsample(self, scores: Scores, least: int) -> Subset | None:
        """In whole blocks, or None if all the rows cost little more."""
        posterior, table = self.posterior, self.posterior.table
        block = min(table.block_size, FEWEST_ROWS)
        if 2 * (size := block * -(-least // block)) >= posterior.pass_cost:
            return None
        return posterior.select(*Weighted(scores, size, table.processes).one(self.rng))

    def _glances(self, thetas: np.ndarray, guide: Mode, steps: int = GLANCE) -> list[Point]:
        """Where a little L-BFGS in a mode's metric leads. Group scales stay where they are, in
        this and every climb, or it would end in their funnel."""
        held = self.first.held

        def glance(theta: np.ndarray) -> Search[Point]:
            point = yield np.where(held, self.first.theta, theta)
            return (yield from within(steps, point, lbfgs(point, guide.basis, held, steps, NEAR)))

        return run_searches(self.evaluate, *map(glance, thetas))

    def _climb(self, theta: np.ndarray) -> Search[Climb]:
        """Legs of L-BFGS, until one gains little beside what it lacks of the best top. Their metric
        is by turns the scatter's, which suits any mode roughly, and the best mode's."""
        best, held = self.best, self.first.held
        spread = np.where(held, 1, self.scatter.scale) / np.sqrt(self.posterior.table.size)
        point = yield np.where(held, self.first.theta, theta)
        for leg, basis in zip(range(LEGS), cycle([Dense.of_diagonal(spread), best.mode.basis])):
            before = point.value
            point = yield from within(LEG, point, lbfgs(point, basis, held, LEG, NEAR))
            lack = best.top.value - self.slack - point.value
            if leg and not point.value - before > max(LEVEL / 3, lack / 10):
                return Climb(point, True)
            if leg and self._is_spent:
                break
        return Climb(point, False)

    def _look_into(self, tops: list[Climb]) -> None:
        """Find the modes near these tops, as far as their heights on all the rows call for."""
        if not tops:
            self.has_backlog = False
            return
        heights = self.posterior.evaluate(np.array([x.end.theta for x in tops]))[0]
        found, failed, self.has_backlog = 0, 0, False
        for number in np.argsort(-heights):
            if found and self._arrives(tops[number]):
                continue
            if not heights[number] > self.best.height - self.slack:
                self.elsewhere += 1
            elif found >= MOST_NEW or (found > 1 and self._is_spent):
                self.has_backlog = True
            elif failed < MOST_FAILURES:
                failed += not self._add(tops[number].end)
                found += 1

    def _add(self, top: Point) -> bool:
        """Seek the mode near `top`, count an arrival there, and tell whether there is one.

        A point short of a mode is kept only as the sole peak, while it is far above any mode.
        """
        posterior, peaks = self.posterior, self.peaks
        mode = find_mode(posterior, top.theta, self.rng)
        new = Peak(mode, top, posterior.evaluate(mode.theta)[0], arrivals=1)
        if not np.isfinite(new.log_mass):
            return False
        if not mode.converged:
            # A density with no mode rises without bound, and its start is the safer anchor.
            if posterior.target.log_likelihood and new.height > self.best.height + self.slack:
                self.peaks = [new]
            return False
        if not self.best.mode.converged:
            if new.height < self.best.height - self.slack:
                return True
            self.peaks = peaks = []
        here = Point(mode.theta, np.asarray(new.height), top.gradient)
        for peak in peaks:
            there = Point(peak.mode.theta, np.asarray(peak.height), top.gradient)
            if self._is_at(here, peak, there, posterior.evaluate):
                peak.arrivals += 1
                return True
        (new.top,) = self._glances(mode.theta[None], mode, LEG)  # now exact, in its own metric
        peaks.append(new)
        return True

    def _arrives(self, climb: Climb) -> bool:
        """Count the climb for the peak that it has reached, if there is one."""
        for peak in sorted(self.peaks, key=lambda peak: abs(peak.top.value - climb.end.value)):
            rise = climb.end.value - peak.top.value
            is_level = abs(rise) < 1 + self.posterior.dimension / 8
            if (is_level or (peak is self.best and rise < 0)) and self._is_at(
                climb.end, peak, peak.top, self.evaluate
            ):
                peak.arrivals += 1
                return True
        return False

    def _is_at(self, point: Point, peak: Peak, top: Point, evaluate: Evaluate) -> bool:
        """Whether `point` is on the slopes of a peak with this `top`, or at a relabelling of it."""
        basis = peak.mode.basis
        if np.linalg.norm(basis.inverse() @ (point.theta - top.theta)) < 1:
            return True
        if _are_joined([point], top, basis, evaluate)[0]:
            return True
        if not (abs(point.value - top.value) < LEVEL and peak.mode.converged):
            return False
        found = likeness(self.posterior.target, top.theta, basis, point.theta)
        if found is not Likeness.NONE and peak.log_mass > self.best.log_mass + np.log(LEAST_SHARE):
            self.likenesses.add(found)
        return found is Likeness.RELABELLING


def _are_joined(points: list[Point], top: Point, basis: Factor, evaluate: Evaluate) -> np.ndarray:
    """For each point, whether the line from it to `top` has no valley, and nothing above `top`."""
    thetas = np.reshape([point.theta for point in points], (-1, 1, len(top.theta)))
    between = np.nan_to_num(evaluate(thetas + ALONG * (top.theta - thetas))[0], nan=-np.inf)
    ends = [point.value for point in points], np.full(len(points), top.value)
    heights = np.column_stack([ends[0], between, ends[1]])
    before, after = (np.maximum.accumulate(x, axis=1) for x in (heights, heights[:, ::-1]))
    dips = (np.minimum(before, after[:, ::-1]) - heights).max(1)
    differing = np.sum(abs(thetas[:, 0] - top.theta) > 2 * basis.row_norms(), axis=1)
    return (dips < VALLEY * np.maximum(1, differing)) & (heights.max(1) < top.value + 1)
