"""Cumulative probabilities as log odds, log(F / (1 − F)), which keep their digits in both tails.

In NumPy the incomplete gamma and beta functions are SciPy's, in float64, until those underflow.
There, and everywhere in JAX, they come from their continued fractions (DLMF 8.9; DiDonato and
Morris 1992), which can be differentiated in every argument.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace
from ergodica.backend.lazy import jax
from ergodica.families.special import (
    expm1,
    log1mexp,
    log_beta_density,
    log_gamma_density,
    log_sigmoid,
    sigmoid,
)

LEAST = 1e-200  # the smallest probability that is taken from SciPy
FAR_TERMS = 12  # of a continued fraction, which are exact beyond that
TRACED_TERMS = 128  # and which give 6 digits anywhere, for shapes and counts up to 10⁴


def log_between(low: Array, high: Array) -> Array:
    """log(F(b) − F(a)), from the log odds of F(a) and F(b).

    σ(high) − σ(low) = σ(high) σ(−low) (1 − exp(low − high)), in which nothing cancels.
    """
    return log_sigmoid(high) + log_sigmoid(-low) + log1mexp(low - high)


@np.errstate(over="ignore")
def between_slopes(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The derivatives of `log_between` in `low` and in `high`."""
    by_width = 1 / expm1(high - low)
    return -sigmoid(low) - by_width, sigmoid(-high) + by_width


def log_odds_of(log_chance: Array) -> Array:
    return log_chance - log1mexp(log_chance)


@np.errstate(all="ignore")
def gamma_log_odds(a: Array, log_x: Array) -> Array:
    """The log odds of the distribution function of Gamma(a, 1), at x."""
    xp, (a, log_x) = namespace(log_x), _widened(a, log_x)
    x = xp.exp(log_x)
    is_low = x < a + 1
    if xp is np:
        chance = np.empty(x.shape)
        for rows, function in [(is_low, special.gammainc), (~is_low, special.gammaincc)]:
            chance[rows] = function(a[rows], x[rows])
        tail = _log(chance, _log_gamma_tail, a, log_x)
    else:
        tail = _log_gamma_tail(a, log_x)
    return xp.where(is_low, 1, -1) * log_odds_of(tail)


@np.errstate(all="ignore")
def beta_log_odds(a: Array, b: Array, logit: Array) -> Array:
    """The log odds of the distribution function of Beta(a, b), at the x with this logit."""
    xp, (a, b, logit) = namespace(logit), _widened(a, b, logit)
    is_low = logit < xp.log((a + 1) / (b + 1))
    sign = xp.where(is_low, 1, -1)
    a, b, logit = xp.where(is_low, a, b), xp.where(is_low, b, a), sign * logit
    if xp is np:
        chance, is_near = special.betainc(a, b, sigmoid(logit)), logit > 7  # x has lost digits
        chance[is_near] = special.betaincc(b[is_near], a[is_near], sigmoid(-logit[is_near]))
        return sign * log_odds_of(_log(chance, _log_beta_tail, a, b, logit))
    return sign * log_odds_of(_log_beta_tail(a, b, logit))


def _widened(*arrays: Array) -> Any:
    """The arrays broadcast to one shape, and in NumPy converted to float64."""
    if (xp := namespace(arrays[-1])) is np:
        return np.broadcast_arrays(*(np.asarray(x, float) for x in arrays))
    return xp.broadcast_arrays(*(xp.asarray(x, arrays[-1].dtype) for x in arrays))


def _log(chance: np.ndarray, when_far: Callable[..., Array], *arguments: np.ndarray) -> np.ndarray:
    logs = np.log(chance)
    if (is_far := chance < LEAST).any():
        logs[is_far] = when_far(*(x[is_far] for x in arguments))
    return logs


def _log_gamma_tail(a: Array, log_x: Array) -> Array:
    """The log of the lower tail if x is below a + 1, and otherwise of the upper tail."""
    xp = namespace(log_x)
    x = xp.exp(log_x)
    low, high = xp.where(x < a + 1, x, a + 1), xp.where(x < a + 1, a + 1, x)

    def below(m: Array, rest: Array) -> Array:
        return -(a + m - 1) * low / (a + 2 * m - 1 + m * low / (a + 2 * m + rest))

    def above(m: Array, rest: Array) -> Array:
        return m * (a - m) / (high - a + 2 * m + 1 + rest)

    divisor = xp.where(x < a + 1, a + _fraction(below, a), high - a + 1 + _fraction(above, a))
    return log_gamma_density(a, log_x - xp.log(a)) - xp.log(divisor)


def _log_beta_tail(a: Array, b: Array, logit: Array) -> Array:
    """The log of the lower tail, for x below (a + 1) / (a + b + 2)."""
    xp, logs = namespace(logit), (log_sigmoid(logit), log_sigmoid(-logit))
    x, y = map(xp.exp, logs)
    shortfall = a * y - b * x + 1

    def term(m: Array, rest: Array) -> Array:
        ratio = m * (b - m) * x / (a + 2 * m - 1)
        top = (a + m - 1) / (a + 2 * m - 1) * (a + b + m - 1) * x * ratio
        return top / (m + ratio + (a + m) / (a + 2 * m + 1) * (shortfall + m * (1 + y)) + rest)

    return log_beta_density(a, b, *logs) - xp.log(a / (a + 1) * shortfall + _fraction(term, a))


def _fraction(term: Callable[[Array, Array], Array], like: Array) -> Array:
    """term(1, term(2, … term(n, 0)))."""
    rest = 0 * like
    if namespace(like) is not np:
        return jax.lax.fori_loop(0, TRACED_TERMS, lambda i, x: term(TRACED_TERMS - i, x), rest)
    for m in range(FAR_TERMS, 0, -1):
        rest = term(m, rest)
    return rest
