"""What each family expects and simulates, in NumPy, for linear predictors with axes (row, draw).

A simulation is a function of two uniform numbers, so that stratified ones can stand in for random
ones. `extra` is the family's further parameter, with draws along its last axis.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

SUMMED_BELOW = 8.0  # the variance up to which a count's quantile is found by adding probabilities


class Noise(NamedTuple):
    """What a simulation needs beside the expected response."""

    uniform: np.ndarray
    normal: np.ndarray
    spread: np.ndarray
    """Added to or multiplied with the expected response."""


def identity(predictor: np.ndarray) -> np.ndarray:
    return predictor


def logistic(predictor: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-predictor))


def softmax(predictors: np.ndarray, extra: np.ndarray) -> np.ndarray:
    """The probabilities of the levels, along the first axis."""
    return special.softmax(np.pad(predictors, [(1, 0), (0, 0), (0, 0)]), axis=0)


def cumulative(latent: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    cutpoints = np.pad(np.cumsum(gaps, axis=0), [(1, 0), (0, 0)])
    return np.diff(logistic(cutpoints[:, None] - latent), axis=0, prepend=0, append=1)


def no_spread(uniform: np.ndarray, extra: np.ndarray) -> np.ndarray:
    return np.ones(())


def normal_spread(uniform: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    return sigma * special.ndtri(uniform)


def student_spread(uniform: np.ndarray, sigma: np.ndarray, df: float = 4) -> np.ndarray:
    return sigma * special.stdtrit(df, uniform)


def gamma_spread(uniform: np.ndarray, shape: np.ndarray) -> np.ndarray:
    return special.gammaincinv(shape, uniform) / shape


def shifted(mean: np.ndarray, trials: np.ndarray, noise: Noise) -> np.ndarray:
    return mean + noise.spread


def stretched(mean: np.ndarray, trials: np.ndarray, noise: Noise) -> np.ndarray:
    return mean * noise.spread


def poisson(mean: np.ndarray, trials: np.ndarray, noise: Noise) -> np.ndarray:
    """With a gamma spread, it is negative binomial."""
    rate = mean * noise.spread
    return _count(noise.uniform, noise.normal, rate, 0.0, -rate)


def binomial(chance: np.ndarray, trials: np.ndarray, noise: Noise) -> np.ndarray:
    """The rarer outcome is the one counted."""
    flipped, share = chance > 0.5, np.minimum(chance, 1 - chance)
    uniform = np.where(flipped, 1 - noise.uniform, noise.uniform)
    normal = np.where(flipped, -noise.normal, noise.normal)
    count = _count(uniform, normal, trials * share, share, trials * np.log1p(-share))
    return abs(trials * flipped - np.minimum(count, trials))


def _count(
    uniform: np.ndarray,
    normal: np.ndarray,
    mean: np.ndarray,
    share: np.ndarray | float,
    log_none: np.ndarray,
) -> np.ndarray:
    """The binomial quantile for trials that succeed with chance `share`. At 0 it is Poisson's.

    Wide distributions take the Cornish-Fisher expansion, whose error is a few hundredths of a
    count before rounding.
    """
    rest = 1 - share
    sd = np.sqrt(np.maximum(mean * rest, SUMMED_BELOW))
    skew = (2 + 2 * share + (rest - share) * normal**2) / 6
    tails = normal * (14 * share * rest - 2 - (1 + 2 * share * rest) * normal**2) / 72
    counts = np.maximum(np.floor(mean + sd * normal + skew + tails / sd), 0)
    if (narrow := mean * rest < SUMMED_BELOW).any():
        arrays = (uniform, mean / rest, share / rest, log_none)
        counts[narrow] = _summed(*(np.broadcast_to(a, mean.shape)[narrow] for a in arrays))
    return counts


def _summed(
    uniform: np.ndarray, growth: np.ndarray, odds: np.ndarray, log_none: np.ndarray
) -> np.ndarray:
    """P(k + 1) = P(k) (growth − k odds) / (k + 1)."""
    growth, odds, term = growth.astype("f4"), odds.astype("f4"), np.exp(log_none.astype("f4"))
    left, counts = uniform.astype("f4") * np.float32(1 - 1e-5), np.zeros(len(term), np.uint8)
    for k in range(100):
        left -= term
        if not (more := left > 0).any():
            break
        counts += more
        term *= np.maximum(growth - k * odds, 0) / (k + 1)
    return counts
