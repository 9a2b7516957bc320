"""Which parameters set the scale of which others, found by probing gradients.

For a `Density`, the whole density counts as the prior.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ergodica.geometry.metrics import MetricFactor
from ergodica.posterior.checks import wave
from ergodica.posterior.protocol import Posterior
from ergodica.warmup.ascent import Point, lbfgs, run_searches
from ergodica.warmup.newton import Mode

MOST_CANDIDATES = 2048
NUDGE, MOVE = 1e-3, 2.5
GROWTH = 9  # from one MOVE to two: more than a cubic's 8, and less than an exponential's 13
WEAK_PRIOR = 0.25  # its precision ÷ the rows': children then spread twice as far as their errors
SWAMPING = 0.8  # the prior's share of the precision, past which a mode is in the neck
SCALE_STEPS = 30  # of L-BFGS
REACH, DEEP = 4, 3  # a funnel is deep if so many sd of its scale multiply a precision by so much
SOME_ROWS = 256  # on which the likelihood is probed
CHUNK = 64  # coordinates that are probed at a time


class Hierarchy(NamedTuple):
    """Scales, and their children: coordinates whose prior precision is exponential in a scale.

    Attributes:
        narrowing: for a scale, ±1: the direction that narrows its children's prior. Elsewhere 0.
        children: for each scale in turn, whether each coordinate is its child.
    """

    narrowing: np.ndarray
    children: np.ndarray


def find_hierarchy(posterior: Posterior, theta: np.ndarray, candidates: np.ndarray) -> Hierarchy:
    """The scales among the `candidates` and their children, found by moving each from `theta`.

    Two coordinates that steepen each other, as under a Poisson likelihood, are neither's scale.
    """
    size, places = len(theta), np.flatnonzero(candidates)
    if not 0 < len(places) <= MOST_CANDIDATES:
        return Hierarchy(np.zeros(size), np.zeros((0, size), bool))
    nudge = NUDGE * (1 + wave(size) / 2)
    at_rest = _curvature_times(posterior, theta, nudge)
    steepens = np.zeros((2, len(places), size), bool)
    for first, units in _units(places, size):
        moves = MOVE * np.array([[-1, 1], [-2, 2]])[..., None, None] * units
        near, far = abs(_curvature_times(posterior, theta + moves, nudge) - at_rest)
        near = near.max(0)  # over both signs, since on one side a polynomial's terms may cancel
        grows = ~np.isfinite(far) & (near > GROWTH * abs(at_rest))
        grows |= np.isfinite(far) & (far > GROWTH * np.maximum(near, abs(at_rest)))
        steepens[:, first : first + CHUNK] = grows & (units == 0)
    children = steepens[0] | steepens[1]
    children[:, places] &= ~children[:, places].T
    is_scale = children.any(1)
    children[:, places[is_scale]] = False
    narrowing = np.zeros(size)
    narrowing[places] = is_scale * np.where(steepens[0].sum(1) < steepens[1].sum(1), 1, -1)
    return Hierarchy(narrowing, children[is_scale])


@np.errstate(all="ignore")
def has_deep_funnel(
    posterior: Posterior, hierarchy: Hierarchy, mode: np.ndarray, basis: MetricFactor
) -> bool:
    """Whether a plausible scale narrows most of its children much, or the mode is in a neck.

    Under a gamma prior on a precision, say, the neck ends in a mode at which Laplace's
    approximation is narrow, and which holds next to no mass. Integrating out the children would
    move the scale by half the slope of their log precisions, so the reach grows by that.
    """
    narrowed = mode + REACH * basis.row_norms() * hierarchy.narrowing
    before, after = _prior_shares(posterior, hierarchy, np.stack([mode, narrowed]), basis)
    growths = np.log1p(abs(after - before))

    def is_funnel(own: np.ndarray) -> bool:
        shift = growths[own].sum() / (2 * REACH)  # in the scale's sd
        is_swamped = posterior.target.log_likelihood and np.median(abs(before[own])) > SWAMPING
        return bool(is_swamped) or not np.median(growths[own]) * (1 + shift / REACH) < np.log(DEEP)

    return any(is_funnel(own) for own in hierarchy.children if own.any())


@np.errstate(all="ignore")
def data_dominate_prior(posterior: Posterior, hierarchy: Hierarchy, fit: Mode) -> bool:
    """Whether the prior adds little to the precision of every scale's children.

    `fit` is a mode with the scales held, and they are first fitted to its children. Where this
    holds, as in item response, the search failed because the mode is not typical, and not because
    of a funnel.
    """
    start = Point(fit.theta, *posterior.evaluate(fit.theta))
    scaling = fit.basis.of_diagonal(np.minimum(_conditional_sds(fit.basis), 1))
    (top,) = run_searches(posterior.evaluate, lbfgs(start, scaling, ~fit.held, SCALE_STEPS, 0.3))
    (shares,) = abs(_prior_shares(posterior, hierarchy, top.theta[None], fit.basis))
    return all(np.median(shares[own]) < WEAK_PRIOR for own in hierarchy.children if own.any())


def _prior_shares(
    posterior: Posterior, hierarchy: Hierarchy, thetas: np.ndarray, basis: MetricFactor
) -> np.ndarray:
    """At each theta, the prior's curvature in each child over its whole precision under `basis`."""
    sds = _conditional_sds(basis)
    nudge = hierarchy.children.any(0) * sds * (-1) ** np.arange(len(sds))
    return _curvature_times(posterior, thetas, nudge) * nudge / 2


def _conditional_sds(basis: MetricFactor) -> np.ndarray:
    return 1 / basis.inverse().T.row_norms()


@np.errstate(all="ignore")
def noise_powers(
    posterior: Posterior, theta: np.ndarray, latent: np.ndarray, candidates: np.ndarray
) -> np.ndarray:
    """The powers a for which the likelihood's gradient in the `latent` coordinates is exp(a·θ)
    times a function of the other coordinates. It is −2 for the log sd of normal noise, and mostly
    0."""
    powers, places = np.zeros(len(theta)), np.flatnonzero(candidates)[:MOST_CANDIDATES]
    index = np.linspace(0, posterior.table.size - 1, SOME_ROWS).astype(int)
    rows = posterior.table.take(index, np.ones(SOME_ROWS))
    subset = posterior.subset(rows, SOME_ROWS / posterior.table.size, is_replicated=True)
    at_rest = posterior.evaluate(theta, subset, False)[1][latent]
    for first, units in _units(places, len(theta)):
        moved = posterior.evaluate(theta + np.stack([units, -units]), subset, False)[1][..., latent]
        power = np.log(moved[0] @ at_rest / (at_rest @ at_rest))
        errors = moved / np.exp([power, -power])[..., None] - at_rest
        holds = np.linalg.norm(errors, axis=-1).max(0) < 1e-3 * np.linalg.norm(at_rest)
        powers[places[first : first + CHUNK]] = np.where(holds & (abs(power) > 0.5), power, 0)
    return powers


def prior_edges(posterior: Posterior, theta: np.ndarray, latent: np.ndarray) -> np.ndarray | None:
    """The pairs of `latent` coordinates that the prior couples, as indices into that array.

    None if they are too many to be worth listing.
    """
    at_rest, edges = prior_gradients(posterior, theta), list[np.ndarray]()
    for first, units in _units(latent, len(theta)):
        changes = (prior_gradients(posterior, theta + units) - at_rest)[:, latent]
        edges.append(np.add(np.argwhere(abs(changes) > 1e-5 * abs(at_rest[latent])), [first, 0]))
        if sum(map(len, edges)) > CHUNK * len(latent):
            return None
    pairs = np.unique(np.sort(np.concatenate(edges)), axis=0)
    return pairs[pairs[:, 0] != pairs[:, 1]]


@np.errstate(all="ignore")
def prior_gradients(posterior: Posterior, thetas: np.ndarray) -> np.ndarray:
    """The log prior's gradients, evaluated on rows of weight 0 so that nothing more is compiled."""
    return posterior.gradients(thetas, posterior.no_rows())


@np.errstate(all="ignore")
def _curvature_times(posterior: Posterior, thetas: np.ndarray, nudge: np.ndarray) -> np.ndarray:
    """Twice the prior's curvature times `nudge`."""
    return np.subtract(*prior_gradients(posterior, np.stack([thetas - nudge, thetas + nudge])))


def _units(places: np.ndarray, size: int) -> Iterator[tuple[int, np.ndarray]]:
    """Unit vectors along these coordinates, a chunk at a time, and where each chunk begins."""
    for first in range(0, len(places), CHUNK):
        yield first, 1.0 * (places[first : first + CHUNK, None] == np.arange(size))
