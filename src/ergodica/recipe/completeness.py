"""The recipe's converse: every stationary drift comes from some curl Q.

Stationarity says that the probability current F has no divergence. Q must solve div(Qp) = F.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ergodica.errors import SettingError
from ergodica.recipe.flat import FlatDynamics
from ergodica.recipe.stationarity import (
    at_each,
    checked_dynamics,
    checked_points,
    current,
    log_density_at,
    residual,
    score,
)

ROUNDING = 1e-7  # the user's functions may hold float32 constants
TOLERANCE = 1e-4
LOG_SPACING = 1 / 64
DISTANCES = np.exp(np.arange(-28, 20, LOG_SPACING))  # the trapezoid rule in log s suits any scale
ANGLES = np.pi / 4 * np.arange(8)


def recover_curl(
    log_density: Callable[[Array], ArrayLike],
    drift: Callable[[Array], ArrayLike],
    diffusion: Callable[[Array], ArrayLike],
    points: ArrayLike,
) -> np.ndarray:
    """A skew Q for which drift = (D + Q)∇log p + div(D + Q), at each point: shape (P, d, d).

    Where a constant Q will do, as for a linear drift on a normal or SGHMC on anything, that is the
    answer. Otherwise the current F = fp − div(Dp) is integrated along a ray, in direction e:

        Q(z) p(z) = ∫₀^∞ (1 + s/|z|)^(d − 2) (eFᵀ − Feᵀ)(z + se) ds

    In two dimensions every ray gives the same Q, the only one for which Qp vanishes at infinity.
    In more, Q is not unique. This one has e = z/|z|, and is unbounded near the origin.

    The arguments are those of `eg.check_stationary`. Dynamics that are not stationary are refused,
    and so is an integral that cannot be found to four digits.

    Examples:
        >>> import jax.numpy as jnp
        >>> import ergodica as eg
        >>> dynamics = eg.flat_dynamics(eg.sghmc(), lambda theta: -jnp.sum(theta**4))
        >>> eg.recover_curl(*dynamics, [[0.5, 1.0]]).round(6).tolist()
        [[[0.0, -1.0], [1.0, 0.0]]]
    """
    dynamics, points = checked_dynamics(log_density, drift, diffusion), checked_points(points)
    probes = _stationary_probes(dynamics, points)
    if (constant := _constant_curl(dynamics, probes)) is not None:
        return np.tile(constant, (len(points), 1, 1))
    if points.shape[1] == 1:
        raise SettingError("In one dimension Q is zero, but this drift carries a current.")
    flows, directions, accurate = at_each(partial(_best_ray, dynamics), points)
    if not accurate.all():
        raise SettingError(
            f"Q cannot be found accurately at {points[accurate.argmin()]}. The current must be "
            "smooth and vanish at infinity. Above two dimensions, the density must also fall away "
            "from the origin, which cannot be one of the points."
        )
    half = directions[:, :, None] * flows[:, None, :]
    return half - half.mT


def _stationary_probes(dynamics: FlatDynamics, points: np.ndarray) -> np.ndarray:
    """The points, and enough others around them to pin Q down, all checked for stationarity."""
    rng = np.random.default_rng(0)
    around = rng.choice(points, 4 * points.shape[1] + 32)
    probes = np.concatenate([points, rng.normal(around, 1 + abs(around))])
    residuals, sizes = at_each(partial(residual, dynamics), probes)
    finite = np.isfinite(residuals)
    if not finite[: len(points)].all():
        raise SettingError(f"The dynamics are not finite at {points[finite.argmin()]}.")
    if (wrong := abs(residuals) > TOLERANCE * sizes).any():
        raise SettingError(
            "The dynamics do not leave this density stationary, so no Q exists: the Fokker-Planck "
            f"residual is {residuals[wrong.argmax()]:.3g} at {probes[wrong.argmax()]}."
        )
    return probes[finite]


def _constant_curl(dynamics: FlatDynamics, probes: np.ndarray) -> np.ndarray | None:
    """The skew Q for which F = Q∇p at every probe, if there is one."""
    terms, scores = at_each(lambda z: (current(dynamics, z), score(dynamics, z)), probes)
    units = _or_one(np.median(abs(scores), axis=0))
    lengths = _or_one(np.linalg.norm(scores / units, axis=1, keepdims=True))
    fitted = np.linalg.lstsq(scores / units / lengths, terms.sum(1) / lengths)[0].T / units
    curl = (fitted - fitted.T) / 2
    sizes = abs(terms).sum(1) / lengths + abs(curl) @ units
    errors = abs(terms.sum(1) - scores @ curl.T) / lengths
    return curl if (errors <= TOLERANCE * sizes + 1e-12 * sizes.max()).all() else None


def _or_one(scales: np.ndarray) -> np.ndarray:
    return np.where(scales > 0, scales, 1)


def _best_ray(dynamics: FlatDynamics, point: Array) -> tuple[Array, Array, Array]:
    """The integral of F ÷ p along a ray, the ray's direction, and whether that is accurate.

    A ray that climbs to higher density adds up large terms that cancel, so in two dimensions,
    where there is a choice, several are tried.
    """
    compass = jnp.stack([jnp.cos(ANGLES), jnp.sin(ANGLES)], axis=1)
    directions = compass if point.size == 2 else point[None] / jnp.linalg.norm(point)
    flows, errors, sizes = jax.vmap(partial(_along_ray, dynamics, point))(directions)
    best = jnp.where(jnp.isnan(errors), jnp.inf, errors).argmin()
    accurate = jnp.isfinite(errors[best]) & (errors[best] <= TOLERANCE * sizes[best])
    return flows[best], directions[best], accurate


def _along_ray(dynamics: FlatDynamics, point: Array, direction: Array) -> tuple[Array, ...]:
    """The integral, an estimate of its error, and the size that the error is judged against."""

    def integrand(distance: Array) -> tuple[Array, Array, Array]:
        there = point + distance * direction
        ratio = jnp.exp(log_density_at(dynamics, there) - log_density_at(dynamics, point))
        widening = (1 + distance / jnp.linalg.norm(point)) ** (point.size - 2)
        terms = LOG_SPACING * distance * widening * current(dynamics, there)
        size = abs(terms).sum()
        parts = (ratio * terms.sum(0), ratio * size, jnp.minimum(ratio, 1) * size)
        return jax.tree.map(lambda part: jnp.where(ratio > 0, part, 0), parts)

    flows, magnitudes, sizes = jax.vmap(integrand)(jnp.asarray(DISTANCES))
    halving, cut_off = abs(flows[::2].sum(0) - flows[1::2].sum(0)), abs(flows[-1]) / LOG_SPACING
    error = halving.sum() + cut_off.sum() + ROUNDING * magnitudes.sum()
    return flows.sum(0), jnp.where(jnp.isfinite(direction).all(), error, jnp.inf), sizes.sum()
