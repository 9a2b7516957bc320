"""Compressing the long tails of scales, such as that of log τ where τ may be 0.

A scale becomes a smooth, increasing function of a standard normal, which passes near the quantiles
of the scale's profile. It compresses tails that are heavier than a normal's, and stretches none.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.geometry.metrics import MetricFactor
from ergodica.posterior.protocol import MOST_AT_ONCE, Posterior, Subset

SPACING, WIDTH = 0.75, 0.3  # of the knots, and of the bend at each
SCORES = SPACING * np.arange(-4, 5)
MOST_SCALES = 256  # past which their profiles would take too long
FARTHEST, DEEPEST = 12, 15  # how far a profile is followed: in the coordinate, and down in nats
HEAVY = 1.5  # the slope in a tail, over that in the middle, from which it is compressed


class TailMap(NamedTuple):
    """At each of some `places` in theta, t = a + bx + Σₖ cₖ·softplus((x − xₖ)/WIDTH).

    Attributes:
        terms: a, b and each cₖ, with axes (place, term). The knots xₖ are the inner `SCORES`.
    """

    places: np.ndarray = np.zeros(0, int)
    terms: np.ndarray = np.zeros((0, len(SCORES)))

    def at(self, x: Array) -> tuple[Array, Array, Array]:
        """t and its first two derivatives, for x with axes (point, place)."""
        xp, a, b, c = namespace(x), self.terms[:, 0], self.terms[:, 1], self.terms[:, 2:]
        past = (x[..., None] - SCORES[1:-1]) / WIDTH
        step = (1 + xp.tanh(past / 2)) / 2
        t = a + b * x + (c * xp.logaddexp(past, 0)).sum(-1)
        return t, b + (c * step).sum(-1) / WIDTH, (c * step * (1 - step)).sum(-1) / WIDTH**2

    def inverse(self, t: np.ndarray) -> np.ndarray:
        """The x that gives t, by bisection. Both have axes (point, place)."""
        x = np.zeros_like(t)
        for step in 2.0 ** np.arange(20, -40, -1):
            x += step * np.sign(t - self.at(x)[0])
        return x


def fit_tails(
    posterior: Posterior,
    mode: np.ndarray,
    basis: MetricFactor,
    scales: np.ndarray,
    rows: Subset | None,
) -> TailMap:
    """The map for those of the `scales` whose profile has a heavy tail.

    A profile is the higher of two lines: the scale's own axis, and the ridge of Laplace's normal.
    """
    places, terms, half = [], [], MOST_AT_ONCE // 2
    for place in scales if len(scales) <= MOST_SCALES else ():
        axis = 1.0 * (np.arange(len(mode)) == place)
        ridge = basis @ (axis @ basis)
        sd = ridge[place] ** 0.5
        reach = np.arcsinh(max(FARTHEST / sd, 6))
        offsets = sd * np.sinh(reach * np.arange(1 - half, half) / (half - 1))
        with np.errstate(all="ignore"):
            lines = mode + offsets[:, None] * np.stack([axis, ridge / sd**2])[:, None]
            heights = np.fmax(*posterior.evaluate(lines, rows)[0])
        quantiles = _quantiles(offsets, heights - heights[half - 1])
        slopes = np.diff(quantiles) / SPACING
        slopes = slopes.clip(middle := slopes[len(slopes) // 2 - 1 : len(slopes) // 2 + 1].min())
        if slopes.max() > HEAVY * middle > 0:
            bends = np.diff(slopes)
            centre = mode[place] + quantiles[len(SCORES) // 2]
            places.append(place)
            terms.append([centre + bends @ SCORES[1:-1].clip(max=0), slopes[0], *WIDTH * bends])
    return TailMap(np.array(places), np.array(terms)) if places else TailMap()


def _quantiles(offsets: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """The quantiles at normal `SCORES` of a log density whose `heights` are 0 in the middle. On
    each side it is cut off where it first falls by `DEEPEST`."""
    middle, is_low = len(heights) // 2, ~(abs(heights) < DEEPEST)
    is_low[middle:] = np.logical_or.accumulate(is_low[middle:])
    is_low[middle::-1] = np.logical_or.accumulate(is_low[middle::-1])
    fine = np.interp(np.linspace(0, len(offsets) - 1, 1000), range(len(offsets)), offsets)
    mass = np.exp(np.interp(fine, offsets, np.where(is_low, -2 * DEEPEST, heights)))
    total = np.cumsum(mass * np.gradient(fine))
    return np.interp([NormalDist().cdf(z) for z in SCORES], total / total[-1], fine)
