"""A mode and the curvature there, by Newton's method on a subsample, corrected by all the rows."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ergodica.geometry.metrics import Dense, LowRank, MetricFactor
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.batches import Scores
from ergodica.posterior.protocol import MOST_DENSE, Posterior, Subset
from ergodica.warmup.ascent import Point, Search, lbfgs, line_search, run_searches
from ergodica.warmup.curvature import COARSE, subsample, subsample_size, whitening

logger = logging.getLogger("ergodica")

ITERATIONS, RELEASED_ITERATIONS = 100, 25
LOW_RANK_ITERATIONS = 25, 10
COSTLY_PARAMETERS = 200  # past which a Hessian is reused for longer, with more steps of L-BFGS
QUASI_NEWTON_STEPS, COSTLY_QUASI_NEWTON_STEPS = 4, 20
TOLERANCE = 0.2  # the distance left to the mode, in posterior sd
SETTLED, STALE = 1.65, 3  # changes in an sd that call for a new Hessian, and for new scores
CRAWL, MOST_STALLS = 0.03, 10  # a step stalls if it gains less than this share of what it should
# Rows that one climb's Hessians may evaluate, unless that leaves it fewer than so many iterations.
MOST_ROWS, FEWEST_ITERATIONS = 2**30, 10
SLIDING = 2  # iterations without halving the distance left, after which a funnel is assumed
COARSEST = 0.03  # the most rounding of theta, in posterior sd, for central differences


class NeedsFloat64(Exception):
    """Float32 is too coarse for the posterior, or underflows in it.

    Attributes:
        theta: a good start for the run in float64.
        mode: the mode that this start leads to, if float32 was enough to seek it.
    """

    def __init__(self, theta: np.ndarray, mode: "Mode | None" = None) -> None:
        self.theta, self.mode = theta, mode


class Mode(NamedTuple):
    """The point at which Newton's method stopped, which is a mode if it `converged`.

    Attributes:
        basis: whitens the Hessian at theta.
        scores: each row's influence.
        held: a mask of the coordinates that were fixed at first.
        ran_out: whether it stopped at its bound on iterations.
    """

    theta: np.ndarray
    basis: MetricFactor
    scores: Scores
    held: np.ndarray
    converged: bool = False
    ran_out: bool = False

    @classmethod
    def initial(cls, posterior: Posterior, start: np.ndarray, held: np.ndarray) -> "Mode":
        """At `start`, with a unit metric and equal influence for every row."""
        kind = Dense if posterior.needs_dense_metric else LowRank
        scores = Scores.equal(len(posterior.table.own))
        return cls(start, kind.of_diagonal(np.ones(len(start))), scores, held)

    @property
    def preconditioner(self) -> Preconditioner:
        return Preconditioner(self.theta, self.basis.aligned())


def find_mode(
    posterior: Posterior,
    start: np.ndarray,
    rng: np.random.Generator,
    patience: int = ITERATIONS,
    held: np.ndarray | None = None,
) -> Mode:
    """A local mode to anchor on, or the best point reached if there is none.

    A centred hierarchy's density is unbounded as a group scale shrinks. So the hyperparameters are
    `held` while the rest are fitted, and then released. If they fall into the funnel even so, the
    held fit is returned, and pilot runs go on from it. With a dense metric, the held fit has at
    most `patience` iterations.
    """
    held = find_hyperparameters(posterior, start, rng) if held is None else held
    origin, dense = Mode.initial(posterior, start, held), posterior.needs_dense_metric
    free = Newton(posterior, np.zeros_like(held), rng)
    first, second = (patience, RELEASED_ITERATIONS) if dense else LOW_RANK_ITERATIONS
    fitted = Newton(posterior, held, rng).climb(origin, first)
    if fitted.converged and not held.any():
        return fitted
    if is_too_coarse(posterior, fitted.theta, fitted.basis):
        return fitted
    released = free.converge(fitted, second, None if dense else SLIDING) if held.any() else fitted
    if released.converged:
        return released
    fallback = fitted if fitted.converged or posterior.target.log_likelihood else origin
    rows = subsample(posterior, fallback.scores, rng)
    basis, _ = whitening(posterior, fallback.theta, fallback.basis, free.held, rows)
    return fallback._replace(basis=basis, converged=False, ran_out=released.ran_out)


def is_too_coarse(posterior: Posterior, theta: np.ndarray, basis: MetricFactor) -> bool:
    """Whether float32 cannot resolve a posterior with this centre and spread."""
    fitted = Preconditioner(abs(theta) + posterior.target._hidden_offset, basis)
    return posterior.dtype == np.float32 and not fitted.resolution(posterior.dtype) < COARSEST


@dataclass(frozen=True)
class Newton:
    """Newton's method with the `held` coordinates fixed. Each step goes on by L-BFGS."""

    posterior: Posterior
    held: np.ndarray
    rng: np.random.Generator

    def climb(self, mode: Mode, iterations: int) -> Mode:
        """Climb from afar: first on a subsample, and then on all the rows."""
        return self.converge(self._approach(mode, iterations), iterations)

    def _approach(self, mode: Mode, iterations: int) -> Mode:
        """On a tall table, climb one subsample until its own error is most of the distance left.

        Rare rows are missing from a uniform sample. That leaves their directions wide, so the
        probes of influence find them, and the sample that is climbed has them.
        """
        posterior = self.posterior
        if not (size := subsample_size(posterior, COARSE)):
            return mode
        basis, _ = self._whitening(mode, subsample(posterior, mode.scores, self.rng, COARSE))
        mode = self._rescored(mode._replace(basis=basis))
        rows = subsample(posterior, mode.scores, self.rng, COARSE)
        evaluate = partial(posterior.evaluate, rows=rows)
        here = Point(mode.theta, *evaluate(mode.theta))
        error = np.sqrt(posterior.dimension * posterior.table.size / size)
        for _ in range(self._affordable(iterations, size)):
            mode = mode._replace(basis=self._whitening(mode, rows)[0])
            if not np.linalg.norm(self._slope(here, mode.basis)) > error:
                break
            (top,) = run_searches(evaluate, self._lbfgs(here, mode.basis, error / 2))
            if top is here:
                break
            here, mode = top, mode._replace(theta=top.theta)
        return mode

    def converge(self, mode: Mode, iterations: int, patience: int | None = None) -> Mode:
        """Climb the whole table's log density, with one pass for each step.

        Rows are scored again on arrival: one that mattered little on the way may matter there.
        It gives up after `patience` steps in a row that do not halve the least distance so far.
        """
        posterior, mode = self.posterior, mode._replace(converged=False, ran_out=False)
        here, scored = Point(mode.theta, *posterior.evaluate(mode.theta)), mode.basis
        dimension, settled, escape, arrived = posterior.dimension, False, None, False
        near, stalls = TOLERANCE * max(1, dimension / MOST_DENSE), 0
        is_tall = bool(subsample_size(posterior))
        if is_tall:  # a last step on the subsample then covers most of what is left
            near = max(1, TOLERANCE * dimension**0.5)
        least, idle = np.inf, 0
        for _ in range(self._affordable(iterations, subsample_size(posterior))):
            is_near = np.linalg.norm(self._slope(here, mode.basis)) < near
            is_last = bool(is_near and not self.held.any())
            if is_tall and is_last and not arrived:
                mode, scored = self._rescored(mode), mode.basis
            rows, arrived = subsample(posterior, mode.scores, self.rng), is_last
            if is_last or not settled or escape is not None or dimension <= COSTLY_PARAMETERS:
                basis, escape = self._whitening(mode, rows)
                settled, mode = self._ratio(mode.basis, basis) < SETTLED, mode._replace(basis=basis)
                if is_too_coarse(posterior, mode.theta, basis):
                    return mode
            if rows and self._ratio(scored, mode.basis, ~mode.held) > STALE:
                mode, scored, settled = self._rescored(mode), mode.basis, False
            slope = self._slope(here, mode.basis)
            distance = float(np.linalg.norm(slope))
            logger.debug("Newton's method is %.3g sd from the mode.", distance)
            direction = mode.basis @ slope
            if distance < 1 and escape is not None:  # a saddle, such as a mixture's symmetric start
                direction += escape * np.copysign(1, escape @ here.gradient)
            elif rows:
                direction = self._subsample_step(here, mode.basis, rows, distance / 10)
            if distance < near and escape is None:
                if settled and (is_last or self.held.any() or not is_tall):
                    return mode._replace(theta=mode.theta + direction * bool(rows), converged=True)
                continue
            least, idle = (distance, 0) if distance < least / 2 else (least, idle + 1)
            if idle == patience:
                return mode
            (found,) = run_searches(posterior.evaluate, line_search(here, direction))
            stalls += found is not None and found.value - here.value < CRAWL * distance**2 / 2
            if found is None or stalls == MOST_STALLS:  # rounding, a kink, or a curved valley
                return mode._replace(converged=bool(distance**2 < dimension))
            if not rows and dimension > COSTLY_PARAMETERS:
                (found,) = run_searches(posterior.evaluate, self._lbfgs(found, mode.basis, near))
            here, mode = found, mode._replace(theta=found.theta)
        return mode._replace(ran_out=True)

    def _affordable(self, iterations: int, rows: int | None) -> int:
        """`iterations`, cut to the bound on work for Hessians on so many `rows`, or on all."""
        gradients = 2 * min(self.posterior.dimension, MOST_DENSE)
        most = MOST_ROWS // (gradients * (rows or self.posterior.pass_cost))
        return min(iterations, max(FEWEST_ITERATIONS, most))

    def _subsample_step(
        self, here: Point, basis: MetricFactor, rows: Subset, near: float
    ) -> np.ndarray:
        """The step to the top of a subsample's log density, after a linear term is added to give it
        the whole table's gradient `here`."""
        value, gradient = self.posterior.evaluate(here.theta, rows)
        tilt = here.gradient - gradient

        def evaluate(thetas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, gradients = self.posterior.evaluate(thetas, rows)
            return values + (thetas - here.theta) @ tilt, gradients + tilt

        start = here._replace(value=value)
        (top,) = run_searches(evaluate, self._lbfgs(start, basis, near))
        return basis @ self._slope(here, basis) if top is start else top.theta - here.theta

    def _lbfgs(self, start: Point, basis: MetricFactor, near: float) -> Search[Point]:
        is_costly = self.posterior.dimension > COSTLY_PARAMETERS
        steps = COSTLY_QUASI_NEWTON_STEPS if is_costly else QUASI_NEWTON_STEPS
        return lbfgs(start, basis, self.held, steps, near)

    def _whitening(self, mode: Mode, rows: Subset | None) -> tuple[MetricFactor, np.ndarray | None]:
        return whitening(self.posterior, mode.theta, mode.basis, self.held, rows)

    def _slope(self, point: Point, basis: MetricFactor) -> np.ndarray:
        return np.where(self.held, 0, point.gradient @ basis)

    def _rescored(self, mode: Mode) -> Mode:
        offsets = self.posterior.probes(mode.basis, self.rng) * ~self.held
        return mode._replace(scores=self.posterior.influence(mode.theta, offsets))

    @staticmethod
    def _ratio(
        one: MetricFactor, other: MetricFactor, among: np.ndarray | slice = slice(None)
    ) -> float:
        """The largest factor by which a parameter's sd differs in the two."""
        return np.exp(abs(np.log(one.row_norms() / other.row_norms()))[among].max())


def find_hyperparameters(
    posterior: Posterior, start: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A mask of the coordinates that the likelihood does not read. All False if it reads none."""
    nearby = start + 1e-3 * rng.normal(size=len(start))
    is_flat = posterior.evaluate(nearby, with_prior=False)[1] == 0
    return is_flat & ~is_flat.all()
