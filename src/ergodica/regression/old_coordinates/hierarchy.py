"""The coordinates in which one group term's effects are sampled.

The effects of level j are u = L w, where L Lᵀ is their covariance and w is standard normal under
the prior. With I the data's information on that level, w has posterior precision
P = 1 + Lᵀ I L = R Rᵀ, and what is sampled is z = Rᵀ w. So z has about unit variance whatever L is:
it is the centred form where the data are strong, and the non-centred form where they are weak. On
centred columns L and R⁻ᵀ are both lower triangular, so for strong data their product is constant.

With few levels, the data know only the sum of an effect's mean and its fixed counterpart. So the
likelihood sees the effects less their mean, weighted by P so that weak levels do not blur strong
ones. That frees one direction of z for each effect. It holds the plain mean of w, which is taken
back out of the fixed coefficient.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.regression.structure.covariance import correlation_root


class Effects(NamedTuple):
    """One group term at one point. Effects are along the first axis, and levels along the last."""

    deviations: Array
    """What the likelihood sees, on the centred columns."""
    shift: Array
    """What the sampled fixed coefficients hold of the effects' means."""
    values: Array
    log_sd: Array
    log_density: Array
    """Of the values given L, with the Jacobian from z, up to a constant."""


def effects(
    z: Array,
    scales: Array,
    angles: Array,
    information: Array,
    centring: np.ndarray,
    shifted: np.ndarray,
) -> Effects:
    """The effects at z.

    Args:
        scales: see `log_sds`.
        angles: see `correlation_root`.
        information: on the centred columns, with axes (effect, effect, level).
        centring: the matrix from effects to those on the centred columns.
        shifted: which effects have a fixed counterpart. They must be the last.
    """
    count = len(z)
    correlation = correlation_root(angles[:, None], count)[..., 0]
    to_centred = jnp.asarray(centring, z.dtype)
    log_sd = log_sds(scales, correlation, information, to_centred)
    root = jnp.exp(log_sd)[:, None] * correlation
    if np.triu(centring, 1).any():
        root = _times(root, _rotation(centring, log_sd, correlation).T)
    centred_root = _times(to_centred, root)
    with_mean = jnp.concatenate([information, information.mean(-1, keepdims=True)], axis=-1)
    precision_root, mean_root = jnp.split(
        _precision_root(centred_root, with_mean), [z.shape[1]], -1
    )
    white = _solve_transposed(precision_root, z)
    seen, log_density = white, -_log_diagonal(precision_root).sum()
    moved = jnp.zeros((count, 1), z.dtype)
    if shifted.any():
        mask = shifted.astype(z.dtype)[:, None]
        freed = mask * _solve(mean_root, (precision_root * z[None]).sum(1).mean(1, keepdims=True))
        seen = white - _solve_transposed(mean_root, freed)
        moved = freed - mask * seen.mean(1, keepdims=True)
        log_density += (mask * _log_diagonal(mean_root)).sum()
    return Effects(
        deviations=_times(centred_root, seen),
        shift=_times(root, moved)[:, 0],
        values=_times(root, seen + moved),
        log_sd=log_sd,
        log_density=log_density - 0.5 * jnp.sum((seen + moved) ** 2),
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


def _times(matrix: Array, other: Array) -> Array:
    """A product over the first axis of `other`."""
    return jnp.tensordot(matrix, other, 1)


def _rotation(centring: np.ndarray, log_sd: Array, correlation: Array) -> Array:
    """The orthogonal Q for which `centring` L Qᵀ is lower triangular, by Gram-Schmidt.

    Otherwise the well-known effect at the columns' means would turn in z as the sds change.
    """
    logs = jnp.where(centring != 0, log_sd[None], -jnp.inf)
    rows = _times(
        jnp.exp(logs - logs.max(1, keepdims=True)) * centring.astype(logs.dtype), correlation
    )
    basis = rows[:0]
    for row in rows:
        for _ in range(2 if len(basis) else 0):  # twice, for a row nearly in the others' span
            row -= _times(basis.T, _times(basis, row))
        basis = jnp.concatenate([basis, row[None] / jnp.sqrt(jnp.sum(row**2) + 1e-30)])
    return basis


def _precision_root(root: Array, information: Array) -> Array:
    """The upper triangular R for all levels at once, which lie along the last axis."""
    count, columns = len(root), list[Array]()
    rest = _times(root.T, _times(root.T, information).swapaxes(0, 1))
    for i in reversed(range(count)):
        pivot = jnp.sqrt(1 + jnp.maximum(rest[i, i], 0))[None]  # only rounding is below 0
        above = rest[:i, i] / pivot
        rest = rest[:i, :i] - above[:, None] * above[None]
        columns.insert(0, jnp.pad(jnp.concatenate([above, pivot]), [(0, count - 1 - i), (0, 0)]))
    return jnp.stack(columns, axis=1)


def _log_diagonal(upper: Array) -> Array:
    return jnp.log(jnp.stack([upper[i, i] for i in range(len(upper))]))


def _solve_transposed(upper: Array, right: Array) -> Array:
    solved = right[:1] / upper[:1, 0]
    for i in range(1, len(right)):
        entry = (right[i] - (upper[:i, i] * solved).sum(0)) / upper[i, i]
        solved = jnp.concatenate([solved, entry[None]])
    return solved


def _solve(upper: Array, right: Array) -> Array:
    return _solve_transposed(upper[::-1, ::-1].swapaxes(0, 1), right[::-1])[::-1]
