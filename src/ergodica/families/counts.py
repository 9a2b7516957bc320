"""The quantiles of binomial and Poisson counts, for many at once."""

import numpy as np

SUMMED_BELOW = 8.0  # the variance up to which a count's quantile is found by adding probabilities


def count_quantile(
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
