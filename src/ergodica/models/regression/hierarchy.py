"""The coordinates in which one group term's effects are sampled.

The effects of level j are u = L w, where L Lᵀ is their covariance and w is standard normal under
the prior. With I the data's information on that level, w has posterior precision
P = 1 + Lᵀ I L = R Rᵀ, and what is sampled is z = Rᵀ w. So z has about unit variance whatever L is:
it is the centred form where the data are strong, and the non-centred form where they are weak. L
and R⁻ᵀ are both lower triangular, which makes their product tend to a constant for strong data.

With few levels, the data know only the sum of an effect's mean and its fixed counterpart. So the
likelihood sees the effects less their mean, which is given a coordinate of its own, the mean of
z, and is taken back out of the fixed coefficient.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array


class Effects(NamedTuple):
    """One group term at one point. Effects are along the first axis, and levels along the last."""

    deviations: Array
    """What the likelihood sees, on the centred columns."""
    shift: Array
    """What the sampled fixed coefficients hold of the effects' means."""
    values: Array
    log_sd: Array
    correlation_root: Array
    log_density: Array
    """Of the values given L, with the Jacobian from z, up to a constant."""


def effects(
    z: Array,
    scales: Array,
    angles: Array | None,
    information: Array,
    centring: np.ndarray,
    shifted: np.ndarray,
) -> Effects:
    """The effects at z.

    Args:
        scales: see `log_sds`.
        angles: see `correlation_root`. None for independent effects.
        information: on the centred columns, with axes (effect, effect, level).
        centring: the matrix from effects to those on the centred columns.
        shifted: which effects have a fixed counterpart. They must be the last.
    """
    count = len(z)
    correlation = (
        jnp.eye(count, dtype=z.dtype) if angles is None else correlation_root(angles, count)
    )
    to_centred = jnp.asarray(centring, z.dtype)
    log_sd = log_sds(scales, correlation, information, to_centred)
    root = jnp.exp(log_sd)[:, None] * correlation
    centred_root = _times(to_centred, root)
    white, diagonal = _whiten(z, centred_root, information)
    log_density, mean = -jnp.log(diagonal).sum(), jnp.zeros((count, 1), z.dtype)
    if shifted.any():
        mask = shifted.astype(z.dtype)[:, None]
        white -= mask * white.mean(1, keepdims=True)
        mean = mask * z.mean(1, keepdims=True)
        log_density += (mask * jnp.log(diagonal.mean(1, keepdims=True))).sum()
    return Effects(
        deviations=_times(centred_root, white),
        shift=_times(root, mean)[:, 0],
        values=_times(root, white + mean),
        log_sd=log_sd,
        correlation_root=correlation,
        log_density=log_density - 0.5 * jnp.sum((white + mean) ** 2),
    )


def log_sds(scales: Array, correlation: Array, information: Array, centring: Array) -> Array:
    """`scales` holds the log sd of the term's whole contribution, then the log ratios of its sds.

    On an uncentred column, the data fix that contribution far better than any one sd. The map is
    a shear, so its Jacobian is 1.
    """
    if len(scales) == 1:
        return scales
    ratios = jnp.pad(scales[1:], (1, 0))
    ratios -= ratios.max()
    root = _times(centring, jnp.exp(ratios)[:, None] * correlation)
    typical = information.mean(-1)
    variance = jnp.sum(root * _times(typical, root)) / jnp.trace(typical)
    return scales[0] + ratios - 0.5 * jnp.log(variance)


def correlation_root(angles: Array, count: int) -> Array:
    """The Cholesky factor of correlations whose canonical partial ones are tanh(angles)."""
    rows, columns = np.tril_indices(count, -1)
    positions = np.zeros((count, count), int)
    positions[rows, columns] = 1 + np.arange(len(rows))
    square = jnp.pad(angles, (1, 0))[positions]
    logs = _log_sech(square)
    return (jnp.tanh(square) + jnp.eye(count, dtype=angles.dtype)) * jnp.exp(logs.cumsum(1) - logs)


def angles_of(correlation: np.ndarray) -> np.ndarray:
    root = np.linalg.cholesky(correlation + 1e-12 * np.eye(len(correlation)))
    left = np.sqrt(np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1])
    below = np.tril_indices(len(root), -1)
    return np.arctanh(root[below] / left[below])


def lkj(angles: Array, count: int, concentration: float) -> Array:
    """The LKJ log density of the angles. Their partial correlations are independent betas."""
    _, columns = np.tril_indices(count, -1)
    return _log_sech(angles) @ (2 * concentration + count - 2 - columns).astype(angles.dtype)


def _log_sech(x: Array) -> Array:
    return math.log(2) - jnp.logaddexp(x, -x)


def _times(matrix: Array, other: Array) -> Array:
    """A product over the first axis of `other`, too short for a matrix routine to pay."""
    return (matrix.reshape(*matrix.shape, *[1] * (other.ndim - 1)) * other[None]).sum(1)


def _whiten(z: Array, root: Array, information: Array) -> tuple[Array, Array]:
    """R⁻ᵀ z and the diagonal of R, for all levels at once. R is upper triangular."""
    count = len(z)
    rest = _times(root.T, _times(root.T, information).swapaxes(0, 1))
    columns, diagonal = list[Array](), list[Array]()
    for i in reversed(range(count)):
        pivot = jnp.sqrt(1 + jnp.maximum(rest[i, i], 0))  # which only rounding makes negative
        column = rest[:i, i] / pivot[None]
        rest = rest[:i, :i] - column[:, None] * column[None]
        columns.insert(0, column)
        diagonal.insert(0, pivot)
    solved = z[:1] / diagonal[0][None]
    for i in range(1, count):
        entry = (z[i] - (columns[i] * solved).sum(0)) / diagonal[i]
        solved = jnp.concatenate([solved, entry[None]])
    return solved, jnp.stack(diagonal)
