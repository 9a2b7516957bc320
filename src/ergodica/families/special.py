"""Special functions that are accurate in float32, in NumPy or JAX.

The textbook densities of counts subtract terms of size y log y, which leaves nothing in float32.
Stirling's formula cancels those terms on paper, and only its remainder is computed.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.backend.lazy import jax

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@np.errstate(over="ignore")
def sigmoid(x: np.ndarray) -> np.ndarray:
    """1 / (1 + exp(−x)).

    It is several times as fast as SciPy's `expit`, which is not vectorised.
    """
    return 1 / (1 + np.exp(-x))


def log1p(x: Array) -> Array:
    """log(1 + x).

    NumPy's own is not vectorised on most processors, so this corrects a plain log.
    """
    if (xp := namespace(x)) is not np:
        return xp.log1p(x)
    rounded = 1 + x
    return np.log(rounded) + (x - (rounded - 1)) / rounded


def expm1(x: Array) -> Array:
    """exp(x) − 1. NumPy's own is not vectorised on most processors, and is three times as slow."""
    if (xp := namespace(x)) is not np:
        return xp.expm1(x)
    return np.tanh(x / 2) * (np.exp(x) + 1)


def log_sigmoid(x: Array) -> Array:
    if namespace(x) is np:
        return np.minimum(x, 0) - log1p(np.exp(-abs(x)))
    return _traced_log_sigmoid()(x)


@cache
def _traced_log_sigmoid() -> Callable[[Array], Array]:
    """JAX's log sigmoid, with a derivative that takes no logarithm, unlike JAX's own."""
    function = jax.custom_jvp(jax.nn.log_sigmoid)
    function.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(-x))
    return function


def poisson_kernel(y: Array, log_mean: Array) -> Array:
    """The Poisson log probability, less `poisson_peak`."""
    xp = namespace(log_mean)
    excess = log_mean - xp.log(xp.maximum(y, 1))
    return xp.where(y > 0, y * (excess - expm1(excess)), -xp.exp(log_mean))


def poisson_peak(y: Array) -> Array:
    """The Poisson log probability of a count, at a mean equal to it."""
    xp = namespace(y)
    count = xp.maximum(y, 1)
    return xp.where(y > 0, -LOG_ROOT_TWO_PI - 0.5 * xp.log(count) - stirling_remainder(count), 0)


def log_ratio(top: Array, bottom: Array, difference: Array) -> Array:
    """log(top / bottom), accurate near 1 and far from it, given an accurate top − bottom."""
    xp, rising = namespace(difference), difference >= 0
    size = log1p(xp.where(rising, difference, -difference) / xp.where(rising, bottom, top))
    return xp.where(rising, size, -size)


def log1mexp(x: Array) -> Array:
    """log(1 − eˣ)."""
    return namespace(x).log(-expm1(x))


def log_gamma(z: Array) -> Array:
    return (z - 0.5) * namespace(z).log(z) - z + LOG_ROOT_TWO_PI + stirling_remainder(z)


def log_gamma_density(shape: Array, excess: Array) -> Array:
    """The log density of log X, for a gamma variable X, at `excess` above the log of its mean."""
    peak = 0.5 * namespace(excess).log(shape) - LOG_ROOT_TWO_PI - stirling_remainder(shape)
    return shape * (excess - expm1(excess)) + peak


def log_beta_density(a: Array, b: Array, log_x: Array, log_rest: Array) -> Array:
    """The log density of logit x, for a beta variable x, given log x and log(1 − x).

    Two gamma variables have the shares x and 1 − x of their sum.
    """
    first, second = log_x + log1p(b / a), log_rest + log1p(a / b)
    return (
        log_gamma_density(a, first) + log_gamma_density(b, second) - log_gamma_density(a + b, 0 * a)
    )


def digamma_less_log(z: np.ndarray) -> np.ndarray:
    """ψ(z) − log z, in NumPy. For a large z the two would cancel, and SciPy's ψ is not vectorised.

    ψ's recurrence moves z up by 4, where its asymptotic series has 8 digits.
    """
    inverse = 1 / (z + 4)
    square = inverse**2
    series = square * (1 / 12 - square * (1 / 120 - square * (1 / 252 - square / 240)))
    steps = 1 / z + 1 / (z + 1) + 1 / (z + 2) + 1 / (z + 3)
    return log1p(4 / z) - steps - inverse / 2 - series


def stirling_remainder(z: Array) -> Array:
    """log Γ(z) − (z − ½) log z + z − ½ log 2π. Below 4, Γ's recurrence moves z up by 4 first."""
    xp, small = namespace(z), z < 4
    low = xp.where(small, z, 1)
    top = low + 4
    steps = (low + 1) * (low + 2) * (low + 3) / (top * top * top)
    moved = (low + 0.5) * log1p(4 / low) - xp.log(steps) - 4
    inverse = 1 / xp.where(small, z + 4, z)
    square = inverse**2
    series = inverse * (1 / 12 - square * (1 / 360 - square * (1 / 1260 - square / 1680)))
    return series + xp.where(small, moved, 0)
