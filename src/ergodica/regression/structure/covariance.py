"""The covariance of one level's effects, from unconstrained `scales` and `angles`.

Points are along the last axis, in NumPy or JAX. Sds and correlations are those of the effects on
the columns as written, and `centring` takes such effects to those on centred columns.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace, stop_gradient
from ergodica.regression.structure.stacks import times


class Covariance(NamedTuple):
    log_sds: Array
    correlation_root: Array
    root: Array
    """The lower Cholesky factor of the covariance on the centred columns."""


def covariance(scales: Array, angles: Array, centring: np.ndarray) -> Covariance:
    """The covariance at each point.

    `scales` holds the log sd of the term's whole contribution, then the log ratios of its sds.

    On an uncentred column, the data fix that contribution far better than any one sd. The map to
    the log sds is a shear, so its Jacobian is 1.
    """
    xp, count = namespace(scales), len(scales)
    if count == 1:
        return Covariance(scales, xp.ones_like(scales)[None], xp.exp(scales)[None])
    correlation = correlation_root(angles, count)
    ratios = xp.concatenate([0 * scales[:1], scales[1:]])
    ratios = ratios - stop_gradient(ratios.max(0))
    root = times(centring[..., None].astype(scales.dtype), xp.exp(ratios)[:, None] * correlation)
    log_size = scales[0] - 0.5 * xp.log((root**2).sum((0, 1)) / count)
    return Covariance(log_size + ratios, correlation, xp.exp(log_size) * _triangular(root))


def correlation_root(angles: Array, count: int) -> Array:
    """The Cholesky factor of correlations whose canonical partial ones are tanh(angles).

    With no angles, it is the identity.
    """
    xp, positions = namespace(angles), np.zeros((count, count), int)
    if len(angles):
        positions[np.tri(count, k=-1, dtype=bool)] = 1 + np.arange(len(angles))
    square = xp.concatenate([xp.zeros((1, angles.shape[-1]), angles.dtype), angles])[positions]
    logs, unit = _log_sech(square), np.eye(count, dtype=angles.dtype)[..., None]
    return (xp.tanh(square) + unit) * xp.exp(logs.cumsum(1) - logs)


def angles_of(correlation: np.ndarray) -> np.ndarray:
    """The angles that give this correlation matrix: the inverse of `correlation_root`."""
    root = np.linalg.cholesky(correlation + 1e-12 * np.eye(len(correlation)))
    left = np.sqrt(np.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1])
    below = np.tril_indices(len(root), -1)
    return np.arctanh(root[below] / left[below])


def lkj(angles: Array, count: int, concentration: float) -> Array:
    """The LKJ log density of the angles. Their partial correlations are independent betas."""
    return _lkj_powers(count, concentration).astype(angles.dtype) @ _log_sech(angles)


def lkj_log_integral(count: int, concentration: float) -> float:
    """The log of the integral of exp(`lkj`). That of sech to the power p is B(p/2, 1/2)."""
    return float(special.betaln(_lkj_powers(count, concentration) / 2, 0.5).sum())


def _lkj_powers(count: int, concentration: float) -> np.ndarray:
    _, columns = np.nonzero(np.tri(count, k=-1))
    return 2 * concentration + count - 2 - columns


def _log_sech(x: Array) -> Array:
    return math.log(2) - namespace(x).logaddexp(x, -x)


def _triangular(root: Array) -> Array:
    """The lower triangular L with L Lᵀ = root rootᵀ, by Gram-Schmidt, which squares nothing."""
    xp, basis = namespace(root), list[Array]()
    for row in root:
        for earlier in 2 * basis:  # twice, for a row nearly in the others' span
            row = row - earlier * (earlier * row).sum(0)
        basis.append(row / xp.sqrt((row**2).sum(0) + 1e-30))
    return times(root, xp.stack(basis, axis=1))
