"""Choosing a regression's coordinates, from a rough fit.

Where the coordinates are right, the mode of the sampled density is near that of the sds' marginal
posterior, as in Laplace's approximation, and no funnel draws it away. So each round makes the
coordinates at the present point, and climbs in them.

A checkpoint holds draws in the coordinates of its run, and finds them again when it is resumed. So
a change to this search is a new edition, and the earlier ones stay:

1. The search as described.
2. After each round, an sd that has fallen far below what the data can resolve is put back.
3. At the end, a Newton step settles the effects of which the data say little.
"""

import logging
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ergodica.backend.threads import single_threaded_blas
from ergodica.geometry.metrics import LowRank
from ergodica.posterior.protocol import Subset
from ergodica.regression.coordinates.elimination import BlockPrior, eliminate
from ergodica.regression.coordinates.gains import Gain, gains_of
from ergodica.regression.coordinates.substitution import CoefficientBlock, Coordinates
from ergodica.regression.likelihood.closed_form import Likelihood
from ergodica.regression.model import RegressionModel
from ergodica.regression.posterior import RegressionPosterior
from ergodica.regression.structure.glm import Parameters, Regression
from ergodica.regression.structure.linear import LinearPredictor
from ergodica.warmup.ascent import Point, lbfgs, run_searches

logger = logging.getLogger("ergodica")

PRESENT_EDITION = 3
FEW_LEVELS = 300  # with more, a term's sd is well known, and the metric can take its mean
ROUGH_ROUNDS, FINE_ROUNDS, STEPS = 12, 5, 30
ROUGH_ROWS, ROUGH_ROWS_A_COEFFICIENT = 2**16, 32
COARSEST = 0.01  # the rounding of the coefficients that will do, in conditional sd


class Anchored(NamedTuple):
    """The model, the passes over the rows spent on it, and whether float32 is too coarse."""

    model: RegressionModel
    passes: float = 0.0
    needs_float64: bool = False


def anchored(
    regression: Regression,
    data: dict[str, Any],
    start: Parameters | None = None,
    edition: int = PRESENT_EDITION,
) -> Anchored:
    """The model in coordinates that suit the data.

    They hardly depend on the machine, since the search is in float64 and takes no random numbers.
    """
    anchor = start or regression.start
    if not regression.blocks:
        plain = [list(map(_plain, own)) for own in regression.split(anchor.coefficients)]
        return Anchored(RegressionModel(regression, anchor, plain, [[]] * len(plain)))
    likelihood, passes = Likelihood.in_float64(regression, data), 0.0
    size = anchor.coefficients.size
    # With a row for each level, a term competes with the dispersion, which it must then follow.
    few = min(FEW_LEVELS, len(data["y"]) - 1) if regression.family.information_power else FEW_LEVELS
    rough = _some_rows(likelihood), None, ROUGH_ROUNDS, 5 + size / 10
    fine = None, few, FINE_ROUNDS, 1 + size / 1000
    with single_threaded_blas(), np.errstate(all="ignore"):
        for rows, few_levels, rounds, settled in (rough, fine):
            for _ in range(rounds):
                model, diagonals = _around(anchor, likelihood, rows, few_levels)
                posterior = RegressionPosterior(model, likelihood)
                foot, top = _climb(posterior, rows, _rough_sds(posterior, diagonals), settled)
                anchor, rise = model.parameters(top.theta), float(top.value - foot.value)
                anchor = _lifted(anchor, model) if edition > 1 else anchor
                passes += 1 + posterior.passes
                logger.debug("A round of the rough fit rose by %.3g.", rise)
                if not rise > settled:
                    break
        model = _stationary(model, foot) if edition > 2 and foot.is_finite else model
    largest = abs(anchor.coefficients).max() + model._hidden_offset
    rounding = np.finfo(np.float32).eps * largest * diagonals.max() ** 0.5
    return Anchored(model, passes, not rounding <= COARSEST)


def _plain(anchor: np.ndarray) -> Coordinates:
    """The coordinates of a predictor with no learnt sds: its coefficients less the anchor's."""
    return Coordinates(anchor, [CoefficientBlock(slice(0, len(anchor)), None)], [0])


def _some_rows(likelihood: Likelihood) -> Subset | None:
    """A stratified sample of the rows, or None if the table is short enough to use whole."""
    total = likelihood.table.size
    count = max(ROUGH_ROWS, ROUGH_ROWS_A_COEFFICIENT * likelihood.regression.size)
    if total < 2 * count:
        return None
    places = (np.arange(count) + np.random.default_rng(0).random(count)) * total / count
    rows = likelihood.table.take(places.astype(int).clip(max=total - 1), np.ones(count))
    return Subset(likelihood.blocks(rows), count / total)


def _around(
    anchor: Parameters, likelihood: Likelihood, rows: Subset | None, few_levels: int | None
) -> tuple[RegressionModel, np.ndarray]:
    """The model with this anchor, and for each output the diagonal of the rows' information."""
    regression = likelihood.regression
    blocks, again = (rows.blocks if rows else likelihood.blocks_in_turn() for _ in range(2))
    informations = likelihood.information(blocks, anchor.coefficients, np.exp(anchor.log_aux))
    gains = gains_of(likelihood, again, anchor)
    centres, hyper = regression.split(anchor.coefficients), regression.by_predictor(anchor.hyper)
    eliminated = partial(_eliminated, few_levels=few_levels)
    coordinates = list(map(eliminated, regression.predictors, informations, centres, hyper, gains))
    diagonals = np.hstack([[one.diagonal() for one in own] for own in informations])
    return RegressionModel(regression, anchor, coordinates, gains), diagonals


def _eliminated(
    predictor: LinearPredictor,
    informations: list[sparse.csr_array],
    centres: np.ndarray,
    hyper: list[np.ndarray],
    gains: list[Gain | None],
    few_levels: int | None,
) -> list[Coordinates]:
    """One predictor's coordinates, for each output."""
    if not predictor.blocks:
        return list(map(_plain, centres))
    coordinates, by_level = [], [gain is not None and gain.by_level is not None for gain in gains]
    for output, (information, centre) in enumerate(zip(informations, centres, strict=True)):
        terms = zip(predictor.blocks, predictor.spans[1:], hyper, strict=True)
        groups = [BlockPrior(span, term.precision(own[output])) for term, span, own in terms]
        groups = [own._replace(keeps_levels=k) for own, k in zip(groups, by_level, strict=True)]
        fixed = predictor.fixed.precisions[output]
        coordinates.append(eliminate(information, fixed, groups, centre, few_levels))
    return coordinates


def _lifted(point: Parameters, model: RegressionModel) -> Parameters:
    """The point, with no group sd far below the least that the data can tell from zero.

    While sigma falls a long way, a search can drag an sd far past it, and the way back is slow.
    """
    hyper = [
        np.array([one.lifted(by_output[one.output]) for one in own])
        for own, by_output in zip(model.populations, point.hyper, strict=True)
    ]
    return point._replace(hyper=hyper)


def _stationary(model: RegressionModel, at_anchor: Point) -> RegressionModel:
    """The model, with its anchor moved to the mode in the directions where the data say little.

    The coordinates take the anchor for a mode, and so credit any error in it to the data. Where
    the data say nothing, as of a term's mean beside an intercept, an error of ε sd then shifts z
    by ε times the ratio of the term's sd to the anchor's: a funnel in the sd's long right tail.
    The Hessian in z is −I there, so the Newton step is the gradient.
    """
    regression, step = model.regression, model.weak_part(at_anchor.gradient)
    if not step.any():
        return model
    coefficients = model.parameters(at_anchor.theta + step).coefficients
    coordinates = [
        [one.moved_to(centre) for one, centre in zip(own, centres, strict=True)]
        for own, centres in zip(model.coordinates, regression.split(coefficients), strict=True)
    ]
    anchor = model.anchor._replace(coefficients=coefficients)
    return RegressionModel(regression, anchor, coordinates, model.gains)


def _rough_sds(posterior: RegressionPosterior, diagonals: np.ndarray) -> np.ndarray:
    """A guess at each coordinate's posterior sd given the others, to precondition the search."""
    model, regression = posterior.target, posterior.target.regression
    leaves = regression.split_aux(np.full(len(model.anchor.log_aux), posterior.table.size))
    for predictor, own in zip(regression.predictors, regression.split(diagonals), strict=True):
        precisions = own[:, predictor.spans[0]] + predictor.fixed.precisions
        if predictor.horseshoe:
            precisions[:, predictor.horseshoe.positions] = 1
        found = predictor.fixed.leaves(precisions)
        for term in predictor.blocks:
            by_level = np.full((*term.start.shape, 1), term.governed)
            found |= term.leaves(by_level, np.ones((len(own), term.size, 1)))
        leaves |= predictor.marked(found)
    return np.concatenate([leaves[name].ravel() for name in model._space.names]) ** -0.5


def _climb(
    posterior: RegressionPosterior, rows: Subset | None, sds: np.ndarray, settled: float
) -> tuple[Point, Point]:
    """The anchor, and where L-BFGS gets to from it: the top, to well within `settled` nats."""
    model, evaluate = posterior.target, partial(posterior.evaluate, rows=rows)
    theta = model._space.start(model.params)
    start, free = Point(theta, *evaluate(theta)), np.zeros(len(theta), bool)
    search = lbfgs(start, LowRank.of_diagonal(sds), free, STEPS, near=settled**0.5 / 8)
    (top,) = run_searches(evaluate, search)
    return start, top
