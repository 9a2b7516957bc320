"""A mode and the curvature there, by damped Newton steps on influence-weighted Hessians."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cholesky, solve_triangular
from scipy.optimize import minimize

from ergodica.gradients.batches import Weighted
from ergodica.gradients.frame import Frame
from ergodica.gradients.lowrank import LowRank, Matrix, row_lengths
from ergodica.gradients.passes import Subset
from ergodica.gradients.posterior import PROBES, Posterior
from ergodica.warmup import krylov

MOST_DENSE = 1000  # parameters; past that, the metric is a diagonal plus low rank
ITERATIONS, RELEASED_ITERATIONS = 100, 25
LOW_RANK_ITERATIONS = 25, 5  # each of which goes on by quasi-Newton steps
QUASI_NEWTON_STEPS = 20
TOLERANCE = 0.2  # the distance left to the mode, in posterior sd
DAMPING = 1e-5


class Mode(NamedTuple):
    """Where Newton's method got to. `basis` whitens the Hessian, and `scores` rank the rows."""

    theta: np.ndarray
    basis: Matrix
    scores: np.ndarray
    held: np.ndarray
    """The coordinates that the likelihood does not touch."""
    converged: bool = False

    @property
    def frame(self) -> Frame:
        return Frame.aligned(self.theta, self.basis)


def find_mode(posterior: Posterior, start: np.ndarray, rng: np.random.Generator) -> Mode:
    """The local mode that is useful as an anchor, or the best point short of one.

    A centred hierarchy's density is unbounded as a group scale shrinks. So the parameters that the
    likelihood does not touch are held while the rest are fitted, and then released. If they fall
    into the funnel even so, the held fit stands, and pilot runs take it from there.
    """
    held, nothing = _untouched(posterior, start, rng), np.zeros(len(start), bool)
    dense = len(start) <= MOST_DENSE
    basis = np.eye(len(start)) if dense else LowRank.of_diagonal(np.ones(len(start)))
    origin = Mode(start, basis, np.broadcast_to(np.float32(1), posterior.table.size), held)
    first, second = (ITERATIONS, RELEASED_ITERATIONS) if dense else LOW_RANK_ITERATIONS
    fitted = climb(posterior, origin, held, first, rng)
    if fitted.converged and not held.any():
        return fitted
    released = climb(posterior, fitted, nothing, second, rng) if held.any() else fitted
    if released.converged:
        return released
    fallback = fitted if fitted.converged or posterior.target.log_likelihood else origin
    basis, _ = _whitened(posterior, fallback, nothing, rng)
    return fallback._replace(basis=basis, converged=False)


def subsample(posterior: Posterior, scores: np.ndarray, rng: np.random.Generator) -> Subset | None:
    """Enough rows to measure curvature to a few percent, or None for all of them."""
    size = max(4096, 32 * posterior.dimension)
    return (
        posterior.select(*Weighted(scores, size).one(rng))
        if 2 * size < posterior.table.size
        else None
    )


def _untouched(posterior: Posterior, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    nearby = start + 1e-3 * rng.normal(size=len(start))
    untouched = posterior.evaluate(nearby, with_prior=False)[1] == 0
    return untouched & ~untouched.all()


def climb(
    posterior: Posterior, mode: Mode, held: np.ndarray, iterations: int, rng: np.random.Generator
) -> Mode:
    """Newton's method from `mode`, with the `held` coordinates fixed."""
    mode = mode._replace(converged=False)
    value, gradient = posterior.evaluate(mode.theta)
    for _ in range(iterations):
        if mode.scores.min() == mode.scores.max() and subsample(posterior, mode.scores, rng):
            # Rare rows are missing from a uniform sample. That leaves their directions wide, so
            # probes find them.
            mode = _rescored(posterior, mode, _whitened(posterior, mode, held, rng)[0], held, rng)
        basis, escape = _whitened(posterior, mode, held, rng)
        stretch = row_lengths(basis) / row_lengths(mode.basis)
        settled = abs(np.log(stretch)).max() < 0.5
        mode = (
            mode._replace(basis=basis) if settled else _rescored(posterior, mode, basis, held, rng)
        )
        slope = np.where(held, 0, basis.T @ gradient)
        distance = np.linalg.norm(slope)
        if distance < TOLERANCE * max(1, len(slope) / MOST_DENSE) and escape is None:
            if settled:
                return mode._replace(converged=True)
            continue
        direction = basis @ slope
        if distance < 1 and escape is not None:  # a saddle, such as a mixture's symmetric start
            direction += escape * np.copysign(1, escape @ gradient)
        found = _line_search(posterior, mode.theta, value, gradient, direction)
        if found is None:  # rounding, or a kink, hides what is left
            return mode._replace(converged=bool(distance**2 < len(slope)))
        theta, value, gradient = found
        if isinstance(basis, LowRank):  # whose whitening is costly, and leaves Newton's step rough
            theta = uphill(posterior.evaluate, Frame(theta, basis), held, QUASI_NEWTON_STEPS)
            value, gradient = posterior.evaluate(theta)
        mode = mode._replace(theta=theta)
    return mode


def uphill(
    evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]],
    frame: Frame,
    held: np.ndarray,
    evaluations: int,
    flat: float = 0.01,
) -> np.ndarray:
    """Where L-BFGS gets to from the frame's origin, with the `held` coordinates fixed.

    It stops once no slope in the frame's coordinates is steeper than `flat`.
    """

    def theta(z: np.ndarray) -> np.ndarray:
        return np.where(held, frame.origin, frame.theta(z))

    def loss(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = evaluate(theta(z))
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return np.inf, np.zeros_like(z)
        return -value, np.where(held, 0, -gradient) @ frame.factor

    options = {"maxfun": evaluations, "gtol": flat}
    with np.errstate(all="ignore"):
        found = minimize(loss, np.zeros(len(held)), jac=True, method="L-BFGS-B", options=options)
    return theta(found.x)


def _rescored(
    posterior: Posterior, mode: Mode, basis: Matrix, held: np.ndarray, rng: np.random.Generator
) -> Mode:
    offsets = (rng.normal(size=(PROBES, len(held))) * ~held) @ basis.T
    return mode._replace(basis=basis, scores=posterior.influence(mode.theta, offsets))


def _whitened(
    posterior: Posterior, mode: Mode, held: np.ndarray, rng: np.random.Generator
) -> tuple[Matrix, np.ndarray | None]:
    """A basis that whitens the Hessian's absolute value, and its most negative direction if any."""
    rows = subsample(posterior, mode.scores, rng)
    if isinstance(mode.basis, LowRank):
        product = partial(posterior.hessian_times, mode.theta, rows=rows, size=krylov.ROUND)
        return krylov.whiten(product, posterior.target._space, mode.basis.diagonal, held, DAMPING)
    curvature = posterior.curvature(mode.theta, mode.basis, rows)
    unit = np.eye(len(held))
    # A direction with no measurable curvature keeps its scale.
    kept = held | ~np.isfinite(curvature).all(0) | (curvature == 0).all(0)
    curvature = np.where(kept[:, None] | kept, unit, curvature)
    scales = np.maximum(abs(curvature.diagonal()), DAMPING) ** -0.5
    curvature, basis = scales * curvature * scales[:, None], mode.basis * scales
    try:
        upper, escape = cholesky(curvature + DAMPING * unit), None
    except LinAlgError:
        values, vectors = np.linalg.eigh(curvature)
        absolute = vectors * np.maximum(abs(values), DAMPING) @ vectors.T
        upper = cholesky(np.where(kept[:, None] | kept, unit, absolute))
        escape = basis @ vectors[:, 0] / np.sqrt(max(-values[0], DAMPING))
    return solve_triangular(upper, basis.T, trans="T").T, escape


def _line_search(
    posterior: Posterior,
    theta: np.ndarray,
    value: float,
    gradient: np.ndarray,
    direction: np.ndarray,
) -> tuple[np.ndarray, float, np.ndarray] | None:
    """A higher point along `direction`, its value and its gradient: Newton's step, resized."""
    slope, length = gradient @ direction, 1.0
    for _ in range(30):
        height, ahead = posterior.evaluate(theta + length * direction)
        if np.isfinite(height) and np.isfinite(ahead).all():
            # Near the mode a float32 rise is mostly rounding, and the slope is the better guide.
            flatter = abs(ahead @ direction) < 0.5 * slope and height > value - 1
            if flatter or height > value + 1e-2 * length * slope:
                break
        length /= 4
    else:
        return None
    while 1 <= length < 64 and ahead @ direction > 0.3 * slope:
        higher, further = posterior.evaluate(theta + 2 * length * direction)
        if not (np.inf > higher > height and np.isfinite(further).all()):
            break
        length, height, ahead = 2 * length, higher, further
    return theta + length * direction, height, ahead
