"""A basis that whitens the Hessian, measured on rows that are drawn by their influence."""

from functools import partial

import numpy as np

from ergodica.geometry.metrics import Dense, LowRank, MetricFactor
from ergodica.posterior.batches import Scores, Weighted
from ergodica.posterior.protocol import Posterior, Subset
from ergodica.warmup import krylov

FEWEST_ROWS = 2048
FINE, COARSE = 32, 8  # rows a parameter: for curvature to a few percent, and for a rough climb
DAMPING = 1e-5


def subsample_size(posterior: Posterior, each: int = FINE, fewest: int = FEWEST_ROWS) -> int | None:
    """A subsample's rows: `each` for a parameter and at least `fewest`, in whole blocks.

    None if all the rows cost little more.
    """
    block = min(posterior.table.block_size, fewest)
    size = block * -(-max(fewest, each * posterior.dimension) // block)
    return size if 2 * size < posterior.pass_cost else None


def subsample(
    posterior: Posterior,
    scores: Scores,
    rng: np.random.Generator,
    each: int = FINE,
    fewest: int = FEWEST_ROWS,
) -> Subset | None:
    """Weighted rows drawn by their `scores`, or None for all the rows. See `subsample_size`."""
    if not (size := subsample_size(posterior, each, fewest)):
        return None
    return posterior.select(*Weighted(scores, size, posterior.table.processes).one(rng))


def whitening(
    posterior: Posterior,
    theta: np.ndarray,
    guess: MetricFactor,
    held: np.ndarray,
    rows: Subset | None,
) -> tuple[MetricFactor, np.ndarray | None]:
    """A basis that whitens the Hessian's absolute value, and its most negative direction if any.

    Differentiating along a `guess` that nearly whitens it keeps float32 accurate. The `held`
    coordinates keep their scales, and so does a direction that cannot be measured.
    """
    product = partial(posterior.hessian_times, theta, rows=rows)
    if isinstance(guess, LowRank):
        space, most = posterior.target._space, posterior.most_points
        return krylov.whiten(product, space, guess.diagonal, held, DAMPING, most)
    assert isinstance(guess, Dense)
    unit, basis = np.eye(len(held)), guess.factor
    with np.errstate(all="ignore"):
        curvature = product(basis * ~held).T @ basis
    kept = held | ~np.isfinite(curvature).all(1)
    curvature = np.where(kept[:, None] | kept, unit, (curvature + curvature.T) / 2)
    scales = np.maximum(abs(curvature.diagonal()), DAMPING) ** -0.5
    curvature, basis = scales * curvature * scales[:, None], basis * scales
    try:
        lower, escape = np.linalg.cholesky(curvature + DAMPING * unit), None
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(curvature)
        least = max(DAMPING, 1e-13 * abs(values).max())  # or rounding would make some negative
        absolute = vectors * np.maximum(abs(values), least) @ vectors.T
        lower = np.linalg.cholesky(np.where(kept[:, None] | kept, unit, absolute))
        escape = basis @ vectors[:, 0] / np.sqrt(max(-values[0], DAMPING))
    return Dense(basis @ np.linalg.inv(lower.T)), escape
