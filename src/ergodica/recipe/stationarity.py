"""Whether a diffusion leaves a density unchanged, by the Fokker-Planck equation."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ergodica.errors import SettingError
from ergodica.recipe.blocks import Block
from ergodica.recipe.flat import FlatDynamics


def check_stationary(
    log_density: Callable[[Array], ArrayLike],
    drift: Callable[[Array], ArrayLike],
    diffusion: Callable[[Array], ArrayLike],
    points: ArrayLike,
) -> np.ndarray:
    """The Fokker-Planck residual of dz = f dt + √(2D) dW, divided by p, at each row of `points`.

        R = (−Σᵢ ∂ᵢ(fᵢ p) + Σᵢⱼ ∂ᵢ∂ⱼ(Dᵢⱼ p)) / p

    It is the rate at which log p would start to change, so p is stationary where R is zero
    everywhere. Derivatives are exact, and taken in float64.

    Args:
        log_density: log p, up to a constant. All three functions take one flat vector.
        drift: f.
        diffusion: the matrix D. A scalar or a diagonal also does.
        points: an array of shape (P, d).

    Examples:
        >>> import jax.numpy as jnp
        >>> import ergodica as eg
        >>> normal, unit = lambda z: -0.5 * z @ z, lambda z: jnp.eye(1)
        >>> eg.check_stationary(normal, lambda z: -2 * z, unit, [[0.0], [2.0]]).tolist()
        [1.0, -3.0]
    """
    dynamics = checked_dynamics(log_density, drift, diffusion)
    return at_each(partial(residual, dynamics), checked_points(points))[0]


def current(dynamics: FlatDynamics, point: Array) -> Array:
    """Three rows that add up to the probability current ÷ p: f, −D∇log p and −div D."""

    def diffusion(x: Array) -> Array:
        return Block.between(x, x, dynamics.diffusion(x), "diffusion(z)").matrix(x.size)

    drift = _shaped(dynamics.drift(point), point.shape, "drift")
    spread = Block(diffusion(point)) @ score(dynamics, point)
    divergence = jnp.trace(jax.jacfwd(diffusion)(point), axis1=1, axis2=2)
    return jnp.stack([drift, -spread, -divergence])


def residual(dynamics: FlatDynamics, point: Array) -> tuple[Array, Array]:
    """The residual, and the size of the terms that should cancel in it."""
    slopes, terms = jax.jacfwd(lambda x: (current(dynamics, x),) * 2, has_aux=True)(point)
    transport = terms * score(dynamics, point)[None]
    size = jnp.sqrt(abs(slopes * slopes.mT)).sum() + abs(transport).sum()  # free of z's units
    return -jnp.trace(slopes.sum(0)) - transport.sum(), size


def score(dynamics: FlatDynamics, point: Array) -> Array:
    return jax.grad(partial(log_density_at, dynamics))(point)


def log_density_at(dynamics: FlatDynamics, point: Array) -> Array:
    return _shaped(dynamics.log_density(point), (), "log_density")


def at_each(function: Callable[[Array], Any], points: np.ndarray) -> Any:
    """`function` of each row in turn, in float64, as NumPy arrays."""
    with jax.enable_x64(), jax.numpy_dtype_promotion("standard"):
        return jax.device_get(jax.lax.map(function, jnp.asarray(points, float)))


def checked_dynamics(*functions: Callable[[Array], ArrayLike]) -> FlatDynamics:
    for name, function in zip(FlatDynamics._fields, functions, strict=True):
        if not callable(function):
            raise SettingError(f"{name} must be a function of one flat vector: `lambda z: ...`.")
    return FlatDynamics(*functions)


def checked_points(points: ArrayLike) -> np.ndarray:
    array = np.asarray(points)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "iuf":
        raise SettingError(
            f"points must be numbers of shape (P, d), one point a row, but has shape {array.shape}."
        )
    if not np.isfinite(array).all():
        raise SettingError(f"points[{np.argwhere(~np.isfinite(array))[0, 0]}] is not finite.")
    return array.astype(np.float64)


def _shaped(value: ArrayLike, shape: tuple[int, ...], name: str) -> Array:
    array = jnp.asarray(value, float)
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        raise SettingError(f"{name}(z) must have shape {shape}, but has shape {array.shape}.")
    return array.reshape(shape)
