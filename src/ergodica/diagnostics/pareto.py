"""Pareto smoothing of importance weights (Vehtari et al., 2024), for many rows at once.

ArviZ does the same one row at a time, which is too slow for a tall table.
"""

import math

import numpy as np

FLAT_TAIL = 1e-3  # a tail whose log weights span less than this cannot sway an average
PRIOR_SHAPE, PRIOR_DRAWS = 0.5, 10


def tail_length(draws: int) -> int:
    return math.ceil(min(draws / 5, 3 * math.sqrt(draws)))


def smooth_tails(tails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's smoothed log weights and Pareto shape k.

    A row of `tails` is the cutoff and then the log weights above it, rising to 0. Where ties or
    underflow leave nothing to fit, the weights stay as they are, and k is infinite: negative if
    they are all alike, and otherwise positive.
    """
    raw, cutoff = tails[:, 1:], np.exp(tails[:, :1])
    levels = (np.arange(raw.shape[1])[None] + 0.5) / raw.shape[1]
    with np.errstate(all="ignore"):
        shape, scale = _fit_pareto(-np.exp(raw) * np.expm1(tails[:, :1] - raw))
        smoothed = np.log(cutoff + scale * np.expm1(-shape * np.log1p(-levels)) / shape)
    fitted = np.isfinite(smoothed).all(1)
    unfitted = np.where(tails[:, 0] > -FLAT_TAIL, -np.inf, np.inf)
    smoothed = np.where(fitted[:, None], np.minimum(smoothed, 0), raw)
    return smoothed, np.where(fitted, shape[:, 0], unfitted)


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape and scale, as columns, of each sorted row: Zhang and Stephens's (2009) estimate."""
    count = excess.shape[1]
    points = 30 + math.isqrt(count)
    grid = 1 - np.sqrt(points / (np.arange(points)[None] + 0.5))
    rates = 1 / excess[:, -1:] + grid / (3 * excess[:, [int(count / 4 + 0.5) - 1]])
    shapes = np.stack([np.log1p(-rate[:, None] * excess).mean(1) for rate in rates.T], axis=1)
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(1, keepdims=True))
    rate = np.average(rates, 1, weights, keepdims=True)
    shape = np.log1p(-rate * excess).mean(1, keepdims=True)
    return (count * shape + PRIOR_DRAWS * PRIOR_SHAPE) / (count + PRIOR_DRAWS), -shape / rate
