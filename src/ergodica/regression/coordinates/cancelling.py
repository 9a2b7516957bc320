"""Coordinates for a group term whose slopes are on columns far from 0, such as calendar years.

At the columns' means, a level's height is its intercept u plus t, the slopes' contribution. Where
slopes vary, u and t all but cancel: their correlation r is near −1, and δ = log(sd(t)/sd(u)) is
confined to a width of about w = √((1 + r)/2). That is a funnel. What is sampled in place of δ is
the x of sinh δ = w sinh x, which there is the Fisher transform of the height's correlation with t.

`hyper` holds the `scales` and `angles` of `covariance`, with points along its last axis. `levers`
are the columns' means in sds, for the effects after the intercept.
"""

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.regression.structure.covariance import correlation_root

FAR = 3.0  # sds from 0, short of which little can cancel


def narrowed(hyper: Array, levers: np.ndarray) -> tuple[Array, Array]:
    """`hyper` with δ in place of x, and the log Jacobian."""
    xp, (x, width) = namespace(hyper), _ratio_and_width(hyper, levers)
    ratio = xp.arcsinh(width * xp.sinh(x))
    return _shifted(hyper, levers, ratio - x), xp.log(width * xp.cosh(x) / xp.cosh(ratio))


def widened(hyper: np.ndarray, levers: np.ndarray) -> np.ndarray:
    """The inverse of `narrowed`."""
    ratio, width = _ratio_and_width(hyper, levers)
    return _shifted(hyper, levers, np.arcsinh(np.sinh(ratio) / width) - ratio)


def _ratio_and_width(hyper: Array, levers: np.ndarray) -> tuple[Array, Array]:
    """δ, or x if that is what `hyper` holds, and w."""
    xp, count = namespace(hyper), 1 + len(levers)
    root = correlation_root(hyper[count:], count)
    sizes = levers[:, None].astype(hyper.dtype) * xp.exp(hyper[1:count])
    t = (sizes[:, None] * root[1:]).sum(0)
    sd = xp.sqrt((t**2).sum(0))
    return xp.log(sd), xp.sqrt(((root[0] + t / sd) ** 2).sum(0)) / 2


def _shifted(hyper: Array, levers: np.ndarray, shift: Array) -> Array:
    """`hyper` with each slope's log sd raised by `shift` against the intercept's. r stays."""
    count = 1 + len(levers)
    return namespace(hyper).concatenate([hyper[:1], hyper[1:count] + shift, hyper[count:]])
