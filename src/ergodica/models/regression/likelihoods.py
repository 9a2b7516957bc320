"""Log likelihoods of one response, given its linear predictor.

The textbook forms for counts subtract terms of size y log y, which leaves nothing in float32.
Here Stirling's formula cancels those terms on paper, and only its remainder is computed.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def gaussian(y: Array, mean: Array, sigma: Array) -> Array:
    return -0.5 * ((y - mean) / sigma) ** 2 - jnp.log(sigma) - _LOG_ROOT_TWO_PI


def student(y: Array, location: Array, sigma: Array, df: float = 4) -> Array:
    peak = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - 0.5 * math.log(df * math.pi)
    return -(df + 1) / 2 * jnp.log1p(((y - location) / sigma) ** 2 / df) - jnp.log(sigma) + peak


def gamma(y: Array, log_mean: Array, shape: Array) -> Array:
    excess = jnp.log(y) - log_mean
    peak = 0.5 * jnp.log(shape) - _LOG_ROOT_TWO_PI - _stirling_remainder(shape)
    return shape * (excess - jnp.expm1(excess)) + peak - jnp.log(y)


def bernoulli(y: Array, logit: Array) -> Array:
    return _log_sigmoid((2 * y - 1) * logit)


def binomial(y: Array, logit: Array, trials: Array) -> Array:
    """Successes and failures are two Poisson counts, given their sum."""
    count = jnp.maximum(trials, 1)
    successes = poisson(y, jnp.log(count) + jax.nn.log_sigmoid(logit))
    failures = poisson(trials - y, jnp.log(count) + jax.nn.log_sigmoid(-logit))
    return jnp.where(trials > 0, successes + failures - _peak(count), 0)


def categorical(y: Array, logits: Array) -> Array:
    """Level 0 is the reference, and `logits` are the others' log odds against it."""
    every = jnp.pad(logits, (1, 0))
    return jnp.where(jnp.arange(len(every)) == y, jax.nn.log_softmax(every), 0).sum()


def ordinal(y: Array, latent: Array, gaps: Array) -> Array:
    """Cumulative logit, with the first cutpoint at 0 and `gaps` from each to the next.

    σ(a) − σ(b) = σ(a) σ(−b) (1 − exp(b − a)), in which nothing cancels.
    """
    cutpoints = jnp.pad(jnp.cumsum(gaps), (1, 0))
    level, last = y.astype(int), len(cutpoints)
    below = _log_sigmoid(jnp.pad(cutpoints, (0, 1))[level] - latent)
    above = _log_sigmoid(latent - jnp.pad(cutpoints, (1, 0))[level])
    width = jnp.pad(jnp.log(-jnp.expm1(-gaps)), 1)[level]
    return jnp.where(level < last, below, 0) + jnp.where(level > 0, above, 0) + width


def poisson(y: Array, log_mean: Array) -> Array:
    count = jnp.maximum(y, 1)
    excess = log_mean - jnp.log(count)
    growth = jnp.expm1(excess)
    return jnp.where(y > 0, y * (excess - growth) + _peak(count), -jnp.exp(log_mean))


def negbinomial(y: Array, log_mean: Array, phi: Array) -> Array:
    """With variance mean + mean² / phi."""
    mean, count = jnp.exp(log_mean), jnp.maximum(y, 1)
    ratio = (phi + y) / (phi + mean)
    shortfall = (mean - y) * (phi / (phi + mean))
    failures = phi * _log_ratio(phi + y, phi + mean, y - mean)
    successes = y * _log_ratio(jnp.where(y > 0, mean * ratio, 1), count, shortfall * (y > 0))
    spread = _stirling_remainder(phi + y) - _stirling_remainder(phi) - 0.5 * jnp.log1p(y / phi)
    return failures + successes + spread + jnp.where(y > 0, _peak(count), 0)


@jax.custom_jvp
def _log_sigmoid(x: Array) -> Array:
    """JAX's own derivative goes through the value, whose logarithm a gradient has no need of."""
    return jax.nn.log_sigmoid(x)


_log_sigmoid.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(-x))


def _peak(count: Array) -> Array:
    """The Poisson log probability of a positive count, at a mean equal to it."""
    return -_LOG_ROOT_TWO_PI - 0.5 * jnp.log(count) - _stirling_remainder(count)


def _log_ratio(top: Array, bottom: Array, difference: Array) -> Array:
    """log(top / bottom), accurate near 1 and far from it, given an accurate top − bottom."""
    rising = difference >= 0
    size = jnp.log1p(jnp.where(rising, difference, -difference) / jnp.where(rising, bottom, top))
    return jnp.where(rising, size, -size)


def _stirling_remainder(z: Array) -> Array:
    """log Γ(z) − (z − ½) log z + z − ½ log 2π. Below 4, Γ's recurrence moves z up by 4 first."""
    small = z < 4
    low = jnp.where(small, z, 1)
    steps = (low + 1) * (low + 2) * (low + 3) / (low + 4) ** 3
    moved = (low + 0.5) * jnp.log1p(4 / low) - jnp.log(steps) - 4
    inverse = 1 / jnp.where(small, z + 4, z)
    series = inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))
    return series + jnp.where(small, moved, 0)
