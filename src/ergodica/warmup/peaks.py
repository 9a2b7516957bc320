"""The modes that a search has found so far, and how many climbs ended at each.

Climbs are on one small subsample. A *top* is a local maximum on it, and lies near a *mode* of the
whole table. That mode is found exactly only if it may hold mass, since it takes full passes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from ergodica.geometry.metrics import MetricFactor
from ergodica.posterior.protocol import Posterior, Subset
from ergodica.warmup.ascent import Point, Search, lbfgs, limited_to, run_searches
from ergodica.warmup.curvature import whitening
from ergodica.warmup.newton import Mode, find_mode
from ergodica.warmup.relabelling import ModeRelation, relation_between

MOST_NEW = 8  # tops that are looked into at a time
NEAR, FINISH = 0.1, 32  # L-BFGS stops so many sd from a top, or after so many evaluations
LEVEL = 0.3  # in nats: heights that count as equal
VALLEY = 0.5  # the least dip between two modes, for each coordinate in which they differ
ALONG = np.array([1 / 64, 1 / 16, 1 / 4, 1 / 2, 3 / 4])[:, None]  # where a dip is looked for

Evaluate: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


@dataclass(eq=False)
class Peak:
    """A mode, its top on the subsample, its log density on all rows, and how many climbs came.

    Attributes:
        is_rough: whether the mode is only the subsample's.
    """

    mode: Mode
    top: Point
    height: float
    arrivals: int = 1
    is_rough: bool = False

    @cached_property
    def log_volume(self) -> float:
        return np.log(self.mode.basis.singular_values()).sum()


class Peaks:
    """The peaks found so far, beginning with the end of the `first` climb.

    Attributes:
        unconverged: the highest point at which Newton's method stopped short of a mode.
        slack: how far below the best a top may lie, in nats, and still hold mass. Its mode may be
            wider, and a subsample's top is d/(2·share) below the table's mode on average.
        low_ends: how many starts ended at a top that is too low to matter.
        has_backlog: whether the last round had more new tops than could be examined.
        whole_passes: the passes on all the rows, if there is a subsample, which its budget omits.
    """

    def __init__(
        self, posterior: Posterior, rows: Subset | None, first: Peak, rng: np.random.Generator
    ) -> None:
        self.posterior, self.rows, self.first, self.rng = posterior, rows, first.mode, rng
        self.evaluate = partial(posterior.evaluate, rows=rows)
        self.found: list[Peak] = [first] if first.mode.converged else []
        self.unconverged: Peak | None = None if first.mode.converged else first
        self.slack = 10 + 2 * posterior.dimension * (1 + (1 / rows.share if rows else 0))
        self.low_ends, self.has_backlog, self.whole_passes = 0, False, 0.0
        self.relations = set[ModeRelation]()

    @property
    def contenders(self) -> list[Peak]:
        """The peaks that are weighed: those found, or an unconverged point far above them all."""
        highest = max((peak.height for peak in self.found), default=-np.inf)
        is_above = self.unconverged and not self.unconverged.height < highest + self.slack
        return [self.unconverged] if self.unconverged and is_above else self.found

    @property
    def shares(self) -> np.ndarray:
        """Each contender's share of the mass, by Laplace's approximation."""
        if len(peaks := self.contenders) == 1:
            return np.ones(1)
        masses = np.array([peak.height + peak.log_volume for peak in peaks])
        return np.exp(masses - np.logaddexp.reduce(masses))

    @property
    def best(self) -> Peak:
        return self.contenders[self.shares.argmax()]

    def count_arrival(self, point: Point) -> bool:
        """If `point` is at a known peak, add 1 to that peak's arrivals and return True."""
        best = self.best
        for peak in sorted(self.contenders, key=lambda peak: abs(peak.top.value - point.value)):
            rise = point.value - peak.top.value
            is_near = abs(rise) < _shortfall(point) or (peak is best and rise < 0)
            if is_near and self._is_at(point, peak, peak.top, self.evaluate):
                peak.arrivals += 1
                return True
        return False

    def examine(self, tops: list[Point], most: int) -> None:
        """Add up to `most` of these new tops as peaks, if they are high enough on all the rows."""
        noise = np.sqrt(self.posterior.table.size / self.rows.share) if self.rows else 0
        high = [x for x in tops if x.value > self.best.top.value - self.slack - 4 * noise]
        self.low_ends, self.has_backlog = self.low_ends + len(tops) - len(high), False
        heights = np.array([x.value for x in high])
        if self.rows and high:
            with self._on_all_rows():
                heights = self.posterior.evaluate(np.array([x.theta for x in high]))[0]
        added, has_failed = 0, False
        for number in np.argsort(-heights):
            if added and self.count_arrival(high[number]):
                continue
            if not heights[number] > self.best.height - self.slack:
                self.low_ends += 1
            elif added >= most:
                self.has_backlog = True
            elif not has_failed:  # where one top leads to no mode, the rest are seldom better
                has_failed = not (self._add_rough if self.rows else self.add)(high[number])
                added += 1

    def refine(self) -> None:
        """Find the exact mode of each rough peak that may hold mass."""
        for added in range(MOST_NEW + 1):
            lowest = self.best.height - self.slack
            if not (rough := [x for x in self.found if x.is_rough and x.height > lowest]):
                return
            if added == MOST_NEW:
                self.found, self.has_backlog = [x for x in self.found if not x.is_rough], True
                return
            self.found.remove(peak := max(rough, key=lambda peak: peak.height))
            self.add(peak.top, peak.arrivals)

    def add(self, top: Point, arrivals: int = 1) -> bool:
        """Seek the mode near `top` on all rows, and record it. Returns whether there is one."""
        posterior = self.posterior
        with self._on_all_rows():
            mode = find_mode(posterior, top.theta, self.rng)
            here = Point(mode.theta, *posterior.evaluate(mode.theta))
            new = Peak(mode, top, float(here.value), arrivals)
            if not np.isfinite(new.height + new.log_volume):
                return False
            if not mode.converged:
                # A density with no mode rises without bound, and its start is the safer anchor.
                if posterior.target.log_likelihood and new.height > self.best.height + self.slack:
                    self.unconverged = new
                return False
            for peak in self.found:
                there = Point(peak.mode.theta, np.asarray(peak.height), here.gradient)
                if not peak.is_rough and self._is_at(here, peak, there, posterior.evaluate):
                    peak.arrivals += arrivals
                    return True
        new.top = self._top_from(mode.theta, mode.basis)
        self.found.append(new)
        return True

    def _add_rough(self, top: Point) -> bool:
        """Add `top` as a peak with the subsample's Hessian. Returns whether that is finite."""
        posterior, mode = self.posterior, self.first
        for _ in range(3):
            basis, _ = whitening(posterior, top.theta, mode.basis, mode.held, self.rows)
            top = self._top_from(top.theta, basis)
            mode = mode._replace(theta=top.theta, basis=basis, converged=True, ran_out=False)
        if self.count_arrival(top):
            return True
        with self._on_all_rows():
            new = Peak(mode, top, float(posterior.evaluate(top.theta)[0]), is_rough=True)
        if is_finite := bool(np.isfinite(new.height + new.log_volume)):
            self.found.append(new)
        return is_finite

    def _top_from(self, theta: np.ndarray, basis: MetricFactor) -> Point:
        return run_searches(self.evaluate, ascend(theta, basis, self.first, FINISH))[0]

    def _is_at(self, point: Point, peak: Peak, top: Point, evaluate: Evaluate) -> bool:
        """Whether `point` is on the slopes of a peak with this `top`, or at a relabelling of it."""
        basis = peak.mode.basis
        if np.linalg.norm(basis.inverse() @ (point.theta - top.theta)) < 1:
            return True
        if are_joined([point], top, basis, evaluate)[0]:
            return True
        if not (abs(point.value - top.value) < LEVEL and peak.mode.converged):
            return False
        found = relation_between(self.posterior.target, top.theta, basis, point.theta)
        if found is not ModeRelation.NONE and peak is self.best:
            self.relations.add(found)
        return found is ModeRelation.RELABELLING

    @contextmanager
    def _on_all_rows(self) -> Iterator[None]:
        before = self.posterior.passes
        yield
        self.whole_passes += (self.posterior.passes - before) * bool(self.rows)


def ascend(theta: np.ndarray, basis: MetricFactor, first: Mode, evaluations: int) -> Search[Point]:
    """The end of L-BFGS from theta. Hyperparameters keep their values in the `first` mode, or the
    climb would end in their funnel."""
    point = yield np.where(first.held, first.theta, theta)
    climb = lbfgs(point, basis, first.held, FINISH, NEAR)
    return (yield from limited_to(evaluations, point, climb))


def are_joined(
    points: list[Point], top: Point, basis: MetricFactor, evaluate: Evaluate
) -> np.ndarray:
    """For each point, whether the line from it to `top` has no valley, and nothing above `top`."""
    if not points:
        return np.zeros(0, bool)
    thetas = np.array([point.theta for point in points])[:, None]
    between = np.nan_to_num(evaluate(thetas + ALONG * (top.theta - thetas))[0], nan=-np.inf)
    ends = [point.value for point in points], np.full(len(points), top.value)
    heights = np.column_stack([ends[0], between, ends[1]])
    before, after = (np.maximum.accumulate(x, axis=1) for x in (heights, heights[:, ::-1]))
    dips = (np.minimum(before, after[:, ::-1]) - heights).max(1)
    differing = np.sum(abs(thetas[:, 0] - top.theta) > 2 * basis.row_norms(), axis=1)
    is_below = heights.max(1) < top.value + _shortfall(top)
    return (dips < VALLEY * np.maximum(1, differing)) & is_below


def _shortfall(end: Point) -> float:
    """How far below its top a climb may end, in nats."""
    return 1 + len(end.theta) / 8
