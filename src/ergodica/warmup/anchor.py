"""A mode and the curvature there, by damped Newton steps on influence-weighted Hessians."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ergodica.geometry.metrics import Dense, Factor, LowRank
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.batches import Weighted
from ergodica.posterior.protocol import Posterior, Subset
from ergodica.warmup import krylov
from ergodica.warmup.ascent import Point, lbfgs, line_search, run_searches

MOST_DENSE = 1000  # parameters; past that, the metric is a diagonal plus low rank
ITERATIONS, RELEASED_ITERATIONS = 100, 25
LOW_RANK_ITERATIONS = 25, 5  # each of which goes on by quasi-Newton steps
QUASI_NEWTON_STEPS = 20
COSTLY_PARAMETERS, COSTLY_PASSES = 200, 12  # a Hessian past both is worth that many of those steps
TOLERANCE = 0.2  # the distance left to the mode, in posterior sd
DAMPING = 1e-5
COARSEST = 0.03  # the rounding of theta, in posterior sd, that central differences can bear


class NeedsFloat64(Exception):
    """Float32 is too coarse for the posterior, or underflows in it. `theta` is a good start."""

    def __init__(self, theta: np.ndarray) -> None:
        self.theta = theta


class Mode(NamedTuple):
    """Where Newton's method got to. `basis` whitens the Hessian, and `scores` rank the rows."""

    theta: np.ndarray
    basis: Factor
    scores: np.ndarray
    held: np.ndarray
    """The coordinates that the likelihood does not touch."""
    converged: bool = False

    @property
    def preconditioner(self) -> Preconditioner:
        return Preconditioner(self.theta, self.basis.aligned())


def find_mode(posterior: Posterior, start: np.ndarray, rng: np.random.Generator) -> Mode:
    """The local mode that is useful as an anchor, or the best point short of one.

    A centred hierarchy's density is unbounded as a group scale shrinks. So the parameters that the
    likelihood does not touch are held while the rest are fitted, and then released. If they fall
    into the funnel even so, the held fit stands, and pilot runs take it from there.
    """
    held, nothing = _untouched(posterior, start, rng), np.zeros(len(start), bool)
    dense = len(start) <= MOST_DENSE
    basis = (Dense if dense else LowRank).of_diagonal(np.ones(len(start)))
    origin = Mode(start, basis, np.broadcast_to(np.float32(1), len(posterior.table.own)), held)
    first, second = (ITERATIONS, RELEASED_ITERATIONS) if dense else LOW_RANK_ITERATIONS
    fitted = newton(posterior, origin, held, first, rng)
    if fitted.converged and not held.any():
        return fitted
    if is_too_coarse(posterior, Preconditioner(fitted.theta, fitted.basis)):
        return fitted
    released = newton(posterior, fitted, nothing, second, rng) if held.any() else fitted
    if released.converged:
        return released
    fallback = fitted if fitted.converged or posterior.target.log_likelihood else origin
    basis, _ = _whitened(posterior, fallback, nothing, rng)
    return fallback._replace(basis=basis, converged=False)


def newton(
    posterior: Posterior, mode: Mode, held: np.ndarray, iterations: int, rng: np.random.Generator
) -> Mode:
    """Newton's method from `mode`, with the `held` coordinates fixed."""
    mode = mode._replace(converged=False)
    here = Point(mode.theta, *posterior.evaluate(mode.theta))
    for _ in range(iterations):
        even = posterior.table.processes.gathered("even", mode.scores.min() == mode.scores.max())
        if all(even) and _subsample_size(posterior):
            # Rare rows are missing from a uniform sample. That leaves their directions wide, so
            # probes find them.
            mode = _rescored(posterior, mode, _whitened(posterior, mode, held, rng)[0], held, rng)
        basis, escape = _whitened(posterior, mode, held, rng)
        settled = abs(np.log(basis.row_norms() / mode.basis.row_norms())).max() < 0.5
        if not settled and _subsample_size(posterior):
            mode = _rescored(posterior, mode, basis, held, rng)
        mode = mode._replace(basis=basis)
        if is_too_coarse(posterior, Preconditioner(mode.theta, basis)):
            return mode
        slope = np.where(held, 0, basis.T @ here.gradient)
        distance = np.linalg.norm(slope)
        if distance < TOLERANCE * max(1, len(slope) / MOST_DENSE) and escape is None:
            if settled:
                return mode._replace(converged=True)
            continue
        direction = basis @ slope
        if distance < 1 and escape is not None:  # a saddle, such as a mixture's symmetric start
            direction += escape * np.copysign(1, escape @ here.gradient)
        (found,) = run_searches(posterior.evaluate, line_search(here, direction))
        if found is None:  # rounding, or a kink, hides what is left
            return mode._replace(converged=bool(distance**2 < len(slope)))
        steps = QUASI_NEWTON_STEPS * _whitening_is_costly(posterior)
        (here,) = run_searches(posterior.evaluate, lbfgs(found, basis, held, steps, TOLERANCE))
        mode = mode._replace(theta=here.theta)
    return mode


def is_too_coarse(posterior: Posterior, preconditioner: Preconditioner) -> bool:
    return (
        posterior.dtype == np.float32 and not preconditioner.resolution(posterior.dtype) < COARSEST
    )


def subsample(posterior: Posterior, scores: np.ndarray, rng: np.random.Generator) -> Subset | None:
    """Enough rows to measure curvature to a few percent, or None for all of them."""
    if not (size := _subsample_size(posterior)):
        return None
    return posterior.select(*Weighted(scores, size, posterior.table.processes).one(rng))


def _subsample_size(posterior: Posterior) -> int | None:
    block = min(posterior.table.block_size, 2048)
    size = block * -(-max(2048, 32 * posterior.dimension) // block)
    return size if 2 * size < posterior.table.size else None


def _whitening_is_costly(posterior: Posterior) -> bool:
    if posterior.dimension > MOST_DENSE:
        return True
    rows = posterior.table.size
    passes = posterior.dimension * (_subsample_size(posterior) or rows) / rows
    return posterior.dimension > COSTLY_PARAMETERS and passes > COSTLY_PASSES


def _untouched(posterior: Posterior, start: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    nearby = start + 1e-3 * rng.normal(size=len(start))
    untouched = posterior.evaluate(nearby, with_prior=False)[1] == 0
    return untouched & ~untouched.all()


def _rescored(
    posterior: Posterior, mode: Mode, basis: Factor, held: np.ndarray, rng: np.random.Generator
) -> Mode:
    offsets = (rng.normal(size=(posterior.probes, len(held))) * ~held) @ basis.T
    return mode._replace(basis=basis, scores=posterior.influence(mode.theta, offsets))


def _whitened(
    posterior: Posterior, mode: Mode, held: np.ndarray, rng: np.random.Generator
) -> tuple[Factor, np.ndarray | None]:
    """A basis that whitens the Hessian's absolute value, and its most negative direction if any."""
    product = partial(
        posterior.hessian_times, mode.theta, rows=subsample(posterior, mode.scores, rng)
    )
    if isinstance(mode.basis, LowRank):
        return krylov.whiten(product, posterior.target._space, mode.basis.diagonal, held, DAMPING)
    unit = np.eye(len(held))
    basis = mode.basis @ unit
    with np.errstate(all="ignore"):
        curvature = product(basis * ~held).T @ basis
    kept = held | ~np.isfinite(curvature).all(
        1
    )  # a direction that cannot be measured keeps its scale
    curvature = np.where(kept[:, None] | kept, unit, (curvature + curvature.T) / 2)
    scales = np.maximum(abs(curvature.diagonal()), DAMPING) ** -0.5
    curvature, basis = scales * curvature * scales[:, None], basis * scales
    try:
        lower, escape = np.linalg.cholesky(curvature + DAMPING * unit), None
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(curvature)
        absolute = vectors * np.maximum(abs(values), DAMPING) @ vectors.T
        lower = np.linalg.cholesky(np.where(kept[:, None] | kept, unit, absolute))
        escape = basis @ vectors[:, 0] / np.sqrt(max(-values[0], DAMPING))
    return Dense(basis @ np.linalg.inv(lower.T)), escape
