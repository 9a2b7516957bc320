"""The quantiles of a gamma distribution with a mean of 1, for simulations."""

from functools import cache

import numpy as np
from scipy import ndimage, special

SPACING = 1 / 16
LOG_SHAPES, NORMALS = np.arange(-8, 12, SPACING), np.arange(-7.5, 7.5, SPACING)


def gamma_noise(uniform: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """The quantiles at `uniform`, which are exact if the rows share their shape.

    SciPy takes microseconds for each quantile, so if every row has its own shape they are read
    from a table. For shapes from 0.05 to 100,000, the probability below one is then right to
    0.001, and five sd out in either tail to 2% of itself.
    """
    if shape.ndim < 2:
        return special.gammaincinv(shape, uniform) / shape
    places = np.log(shape) - LOG_SHAPES[0], special.ndtri(uniform) - NORMALS[0]
    at = np.array(np.broadcast_arrays(*places)) / SPACING
    return np.exp(ndimage.map_coordinates(_table(), at, order=1, mode="nearest") * _spread(shape))


def _spread(shape: np.ndarray) -> np.ndarray:
    """About the sd of the noise's logarithm."""
    return np.sqrt(1 + shape) / shape


@cache
def _table() -> np.ndarray:
    """The log quantiles over `_spread`, by log shape and normal quantile."""
    shape, below = np.exp(LOG_SHAPES)[:, None], special.ndtr(NORMALS)
    tiny = (np.log(below) + special.gammaln(1 + shape)) / shape  # where the quantile may underflow
    logs = np.where(tiny < -30, tiny, np.log(special.gammaincinv(shape, below).clip(1e-300)))
    return (logs - np.log(shape)) / _spread(shape)
