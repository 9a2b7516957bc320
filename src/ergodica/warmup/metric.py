"""Improving the whitening from a pilot run's draws and their gradients."""

from collections.abc import Callable

import numpy as np

from ergodica.geometry.metrics import Dense, LowRank, orthonormal
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.protocol import Posterior, Subset
from ergodica.warmup.curvature import whitening

PRIOR_DRAWS = 5  # how many draws the present metric counts as
NOTABLE = 1.5  # an axis that is no parameter's own is rescaled only past this ratio of sds
REFITTED_RANK = 32  # the most directions that a refit adds to a low-rank metric


def refit(present: Preconditioner, thetas: np.ndarray, gradients: np.ndarray) -> Preconditioner:
    """The preconditioner, centred on the draws, under which they and their gradients vary alike.

    That minimises the Fisher divergence from a standard normal, as nutpie's adaptation does. On a
    Gaussian it is exact for any draws, however badly they mixed. The axes are (walker, draw,
    coordinate), and spread is taken within walkers, in case they are at different modes.
    """
    z, slopes = present.position(thetas), gradients @ present.factor
    z, slopes = (np.concatenate(x - x.mean(1, keepdims=True)) for x in (z, slopes))
    scales = ((z.var(0) + 1e-12) / (slopes.var(0) + 1e-12)) ** 0.25
    z, slopes = z / scales, slopes * scales
    is_dense = isinstance(present.factor, Dense)
    stretch = Dense(_stretch(z, slopes)) if is_dense else _low_rank_stretch(z, slopes)
    factor = present.factor @ present.factor.of_diagonal(scales) @ stretch
    return Preconditioner(thetas.mean((0, 1)), factor.aligned())


def remeasured(
    posterior: Posterior,
    present: Preconditioner,
    thetas: np.ndarray,
    gradients: np.ndarray,
    rows: Subset | None,
) -> Preconditioner:
    """A preconditioner from the Hessian at the draws' mean, or else `present`. It replaces only a
    low-rank metric whose centre the draws have left, and only if it fits them better.

    With many local parameters the mode is far from typical: in item response, it shrinks every
    ability and inflates every slope. Refits would need many pilots to find the wide directions.
    """
    centre = thetas.mean((0, 1), float)
    if isinstance(present.factor, Dense) or not np.mean(present.position(centre) ** 2) > 1:
        return present
    basis, escape = whitening(posterior, centre, present.factor, np.zeros(len(centre), bool), rows)

    def divergence(fitted: Preconditioner) -> float:
        return (fitted.position(thetas) + gradients @ fitted.factor).var(1).mean()

    fresh = Preconditioner(centre, basis.aligned())
    return fresh if escape is None and divergence(fresh) < divergence(present) else present


def mismatch(old: Preconditioner, new: Preconditioner) -> float:
    """The largest factor by which two metrics differ in sd along any direction."""
    ratios = (old.inverse @ new.factor).singular_values()
    return max(ratios.max(), 1 / ratios.min())


def _stretch(z: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """The symmetric factor under which draws z and their gradients have equal covariances."""
    spread, steepness = (x.T @ x + PRIOR_DRAWS * np.eye(z.shape[1]) for x in (z, slopes))
    root, inverse_root = _functions(steepness, np.sqrt, lambda x: x**-0.5)
    (middle,) = _functions(root @ spread @ root, np.sqrt)
    return _functions(inverse_root @ middle @ inverse_root, _notable_root)[0]


def _low_rank_stretch(z: np.ndarray, slopes: np.ndarray) -> LowRank:
    """`_stretch` along the few directions in which gradients differ most from a standard normal's.

    Half of the draws choose the directions, and the rest measure them. With fewer draws than
    parameters, the same draws would find some that are wide by chance.
    """
    half = len(z) // 2
    misfits = z[:half] + slopes[:half]
    leading = np.linalg.eigh(misfits @ misfits.T)[1][:, -REFITTED_RANK:]
    span = orthonormal(misfits.T @ leading)
    factors, axes = np.linalg.eigh(_stretch(z[half:] @ span, slopes[half:] @ span))
    notable = ~np.isclose(factors, 1)
    return LowRank.stretching(span @ axes[:, notable], factors[notable])


def _notable_root(variances: np.ndarray) -> np.ndarray:
    return np.where(abs(np.log(variances)) > 2 * np.log(NOTABLE), np.sqrt(variances), 1)


def _functions(matrix: np.ndarray, *functions: Callable) -> list[np.ndarray]:
    """Each function of a symmetric positive definite matrix, by its eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, 1e-14 * values.max(initial=0))
    return [vectors * function(values) @ vectors.T for function in functions]
