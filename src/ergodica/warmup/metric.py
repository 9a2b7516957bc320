"""Improving the whitening from a pilot run's draws and their gradients."""

from collections.abc import Callable

import numpy as np

from ergodica.gradients.frame import Frame

PRIOR_DRAWS = 5  # how many draws the present frame counts as
NOTABLE = 1.5  # an axis that is no parameter's own is rescaled only past this ratio of sds


def refit(frame: Frame, thetas: np.ndarray, gradients: np.ndarray) -> Frame:
    """The frame in which draws and gradients have the same covariance, centred on the draws.

    That minimises the Fisher divergence from a standard normal, as nutpie's adaptation does. On a
    Gaussian it is exact for any draws, however badly they mixed. The axes are (chain, draw,
    coordinate), and spread is taken within chains, in case they are at different modes.
    """
    z, slopes = frame.whiten(thetas), gradients @ frame.factor
    z, slopes = (np.concatenate(x - x.mean(1, keepdims=True)) for x in (z, slopes))
    scales = ((z.var(0) + 1e-12) / (slopes.var(0) + 1e-12)) ** 0.25
    z, slopes = z / scales, slopes * scales
    spread, steepness = (x.T @ x + PRIOR_DRAWS * np.eye(len(scales)) for x in (z, slopes))
    root, inverse_root = _functions(steepness, np.sqrt, lambda x: x**-0.5)
    (middle,) = _functions(root @ spread @ root, np.sqrt)
    (stretch,) = _functions(inverse_root @ middle @ inverse_root, _notable_root)
    return Frame.aligned(thetas.mean((0, 1)), frame.factor * scales @ stretch)


def mismatch(old: Frame, new: Frame) -> float:
    """The largest factor by which two frames differ along any direction."""
    ratios = np.linalg.svd(old.inverse @ new.factor, compute_uv=False)
    return max(ratios.max(), 1 / ratios.min())


def _notable_root(variances: np.ndarray) -> np.ndarray:
    return np.where(abs(np.log(variances)) > 2 * np.log(NOTABLE), np.sqrt(variances), 1)


def _functions(matrix: np.ndarray, *functions: Callable) -> list[np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, 1e-14 * values.max())
    return [vectors * function(values) @ vectors.T for function in functions]
