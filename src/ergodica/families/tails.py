"""The logarithms of the incomplete gamma and beta functions, in NumPy and float64.

SciPy's functions underflow near 10⁻³⁰⁸. So far out, a few terms of their continued fractions are
exact (DLMF 8.9.1, 8.9.2 and 8.17.22).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from ergodica.families.special import LOG_ROOT_TWO_PI, stirling_remainder

LEAST = 1e-200  # the smallest probability that is taken from SciPy
TERMS = 12  # pairs of them, in a continued fraction


class Tails(NamedTuple):
    """The log probabilities of being at most some value, and of being above it."""

    lower: np.ndarray
    upper: np.ndarray

    @property
    def swapped(self) -> "Tails":
        return Tails(self.upper, self.lower)


def logistic_tails(x: np.ndarray) -> Tails:
    return Tails(special.log_expit(x), special.log_expit(-x))


@np.errstate(all="ignore")
def gamma_tails(a: np.ndarray, log_x: np.ndarray) -> Tails:
    """Of Gamma(a, 1) at x. At a = 0 all its mass is at 0."""
    x = np.exp(log_x)
    lower = _log(np.where(a > 0, special.gammainc(a, x), 1), _far_below_gamma, a, log_x)
    upper = _log(np.where(a > 0, special.gammaincc(a, x), 0), _far_above_gamma, a, log_x)
    return _from_the_smaller(lower, upper)


@np.errstate(all="ignore")
def beta_tails(a: np.ndarray | float, b: np.ndarray | float, log_odds: np.ndarray) -> Tails:
    """Of Beta(a, b) at the x with these log odds. At a = 0 all its mass is at 0, at b = 0 at 1."""
    is_high, nearer = log_odds > 0, special.expit(-abs(log_odds))  # 1 − x would lose its digits
    shapes = np.where(is_high, b, a), np.where(is_high, a, b)
    near, far = special.betainc(*shapes, nearer), special.betaincc(*shapes, nearer)
    ends = [np.equal(a, 0), np.equal(b, 0), is_high]
    lower = _log(np.select(ends, [1, 0, far], near), _far_below_beta, a, b, log_odds)
    upper = _log(np.select(ends, [0, 1, near], far), _far_below_beta, b, a, -log_odds)
    return _from_the_smaller(lower, upper)


def _log(
    chance: np.ndarray, when_far: Callable[..., np.ndarray], *arguments: np.ndarray | float
) -> np.ndarray:
    logs, is_far = np.asarray(np.log(chance)), chance < LEAST
    logs[is_far] = when_far(*(np.broadcast_to(x, logs.shape)[is_far] for x in arguments))
    return logs


def _from_the_smaller(lower: np.ndarray, upper: np.ndarray) -> Tails:
    """A probability near 1 has lost the digits that its complement keeps."""
    rest = np.log1p(-np.exp(np.minimum(lower, upper)))
    return Tails(np.where(lower > upper, rest, lower), np.where(lower > upper, upper, rest))


def _far_below_gamma(a: np.ndarray, log_x: np.ndarray) -> np.ndarray:
    x, rest = np.exp(log_x), 0 * a
    for m in reversed(range(TERMS)):
        rest = -(a + m) * x / (a + 2 * m + 1 + (m + 1) * x / (a + 2 * m + 2 + rest))
    return a * log_x - x - special.gammaln(a) - np.log(a + rest)


def _far_above_gamma(a: np.ndarray, log_x: np.ndarray) -> np.ndarray:
    x, rest = np.exp(log_x), 0 * a
    for m in reversed(range(1, TERMS + 1)):
        rest = (m - a) / (1 + m / (x + rest))
    logs = a * log_x - x - special.gammaln(a) - np.log(x + rest)
    return np.where((a > 0) & (x < np.inf), logs, -np.inf)


def _far_below_beta(a: np.ndarray, b: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    x, rest, logs = special.expit(log_odds), 0 * a, logistic_tails(log_odds)
    for m in reversed(range(TERMS)):
        even = (m + 1) * (b - m - 1) * x / (a + 2 * m + 2 + rest)
        rest = -(a + m) * (a + b + m) * x / (a + 2 * m + 1 + even)
    found = a * logs.lower + b * logs.upper - _log_beta(a, b) - np.log(a + rest)
    return np.where(b > 0, found, -np.inf)


def _log_beta(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """SciPy's `betaln` subtracts terms of size a log a."""
    powers = (a - 0.5) * np.log1p(b / a) + (b - 0.5) * np.log1p(a / b) + 0.5 * np.log(a + b)
    remainders = stirling_remainder(a) + stirling_remainder(b) - stirling_remainder(a + b)
    return LOG_ROOT_TWO_PI - powers + remainders
