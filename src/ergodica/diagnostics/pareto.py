"""Pareto smoothing of importance weights (Vehtari et al., 2024), for many rows at once.

ArviZ does the same one row at a time, which is too slow for a tall table.
"""

import math

import numpy as np

FLAT_TAIL = 1e-3  # a tail whose log weights span less than this cannot sway an average
PRIOR_SHAPE, PRIOR_DRAWS = 0.5, 10
SHORTEST_TAIL = 5
FACTORS = 4  # multiplied before a logarithm is taken; more would cancel too many digits


def tail_length(draws: int, efficiency: float = 1.0) -> int:
    """How many weights are smoothed. Draws of low `efficiency` (ESS ÷ draws) need more."""
    return max(math.ceil(min(draws / 5, 3 * math.sqrt(draws / efficiency))), SHORTEST_TAIL)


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
    shapes = _sums_of_logs(rates * excess[:, -1:], excess / excess[:, -1:]) / count
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(1, keepdims=True))
    rate = np.average(rates, 1, weights, keepdims=True)
    shape = np.log1p(-rate * excess).mean(1, keepdims=True)
    return (count * shape + PRIOR_DRAWS * PRIOR_SHAPE) / (count + PRIOR_DRAWS), -shape / rate


def _sums_of_logs(rates: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Σ log(1 − rate · excess) for each of a row's rates, which is most of LOO's work.

    A product of a few factors is a polynomial in the rate. So one product of matrices gives it at
    every rate, and leaves that many times fewer logarithms to take.
    """
    rows, count = excess.shape
    factors = np.pad(excess, [(0, 0), (0, -count % FACTORS)]).reshape(rows, FACTORS, -1)
    coefficients = np.zeros((rows, FACTORS + 1, factors.shape[2]))
    coefficients[:, 0] = 1
    for i in range(FACTORS):
        coefficients[:, 1 : i + 2] -= factors[:, i, None] * coefficients[:, : i + 1]
    powers = np.vander(rates.ravel(), FACTORS + 1, increasing=True).reshape(*rates.shape, -1)
    products = powers @ coefficients
    return np.log(products, out=products).sum(2)
