"""The kernel Stein discrepancy: how far draws are from a target, by its gradients alone."""

import math
from itertools import combinations_with_replacement
from typing import Any

import jax
import numpy as np

from ergodica.backend.resources import available_backend
from ergodica.backend.trees import PyTree
from ergodica.errors import DataError, ModelError
from ergodica.posterior.autodiff import posterior_of
from ergodica.posterior.checks import check_indices
from ergodica.posterior.protocol import Posterior
from ergodica.target.model import Target

BLOCK = 192  # draws a side, so that a block of pairs stays in cache


def stein_discrepancy(draws: PyTree, model: Target, data: Any = None) -> float:
    """The kernel Stein discrepancy of Gorham and Mackey (2017), in unconstrained coordinates.

    With s the gradient of the log density, u = x − y and q = 1 + |u|², its square is the mean over
    all pairs of draws of

        s(x)·s(y) q^(−1/2) + ((s(x) − s(y))·u + d) q^(−3/2) − 3|u|² q^(−5/2)

    It falls as 1/√n for n exact draws, and levels off for biased ones. It has no natural scale, so
    compare runs of one length on one model. It cannot see a missed mode. Each draw costs one
    gradient on all rows, and time grows as n².

    Args:
        draws: constrained values laid out as `fit.draws`, with leading axes (chain, draw).
        model: an `eg.Model` or an `eg.Density`.
        data: the model's rows.

    Examples:
        >>> import numpy as np
        >>> import ergodica as eg
        >>> normal = eg.Density(lambda x: -0.5 * x**2, eg.real())
        >>> draws = np.random.default_rng(0).normal(size=(4, 500))
        >>> eg.stein_discrepancy(draws, normal) < eg.stein_discrepancy(1.5 * draws, normal)
        True
    """
    with available_backend() as backend:
        return _discrepancy(draws, posterior_of(model, data, backend))


def _discrepancy(draws: PyTree, posterior: Posterior) -> float:
    model = posterior.target
    if any(np.size(leaf) == 0 for leaf in jax.tree.leaves(draws)):
        raise DataError("There are no draws to score.")
    thetas = model._space.unconstrain(draws, leading=2)
    if place := _first_not_finite(thetas, model):
        raise DataError(f"The draws of {place} are not finite, or lie outside the support.")
    flat = thetas.reshape(-1, thetas.shape[-1])
    check_indices(posterior, flat[0])
    scores = posterior.gradients(flat)
    if place := _first_not_finite(scores.reshape(thetas.shape), model):
        raise ModelError(f"The log density's gradient is not finite for {place}.")
    return kernel_discrepancy(flat, scores)


def kernel_discrepancy(points: np.ndarray, scores: np.ndarray) -> float:
    """The discrepancy of `points` (n, d), given the log density's gradient at each.

    Distances come from matrix products, which cancel. So the points are centred, and the sums are
    in float64 whatever the model's precision.
    """
    points, scores = np.asarray(points, np.float64), np.asarray(scores, np.float64)
    points = points - points.mean(0)
    blocks = [slice(start, start + BLOCK) for start in range(0, len(points), BLOCK)]
    total = math.fsum(
        (1 if a == b else 2) * _kernel_sum(points[a], scores[a], points[b], scores[b])
        for a, b in combinations_with_replacement(blocks, 2)
    )
    return math.sqrt(max(total, 0)) / len(points)


def _kernel_sum(x: np.ndarray, x_scores: np.ndarray, y: np.ndarray, y_scores: np.ndarray) -> float:
    inverse = 1 / (1 + abs(_products_of_differences(x, x, y, y)))
    slopes = _products_of_differences(x, x_scores, y, y_scores) + (x.shape[1] - 3)
    return float(
        np.vdot(np.sqrt(inverse), x_scores @ y_scores.T + inverse * (slopes + 3 * inverse))
    )


def _products_of_differences(
    x: np.ndarray, at_x: np.ndarray, y: np.ndarray, at_y: np.ndarray
) -> np.ndarray:
    """(xᵢ − yⱼ)·(at_xᵢ − at_yⱼ) for every i and j, as one matrix product."""
    left = np.column_stack([x, at_x, np.vecdot(x, at_x), np.ones(len(x))])
    right = np.column_stack([-at_y, -y, np.ones(len(y)), np.vecdot(y, at_y)])
    return left @ right.T


def _first_not_finite(values: np.ndarray, model: Target) -> str | None:
    if np.isfinite(values).all():
        return None
    chain, draw, coordinate = np.argwhere(~np.isfinite(values))[0]
    return f"`{model._coordinate_names()[coordinate]}` (first at chain {chain}, draw {draw})"
