"""A search for other modes, which walkers that start near the anchor might never see."""

from functools import partial

import numpy as np

from ergodica.diagnostics.modes import Modes
from ergodica.geometry.metrics import Dense
from ergodica.posterior.protocol import Posterior
from ergodica.warmup.ascent import Point, Search, lbfgs, run_searches
from ergodica.warmup.curvature import COARSE, subsample
from ergodica.warmup.newton import RELEASED_ITERATIONS, Mode, Newton

REACHES = (0.5, 2, 10)  # each gives two opposite starts, at most this far off in every coordinate
ITERATIONS = 25
VALLEY = 0.5  # how far the log density must dip between two modes
NEGLIGIBLE = 0.01  # of the mass


def search_for_modes(
    posterior: Posterior, mode: Mode, start: np.ndarray, rng: np.random.Generator
) -> tuple[Mode, Modes]:
    """The mode with the most mass by Laplace's approximation, and all those that matter."""
    found, alone = [mode], Modes(mode.theta[None], np.ones(1))
    if not (mode.converged and isinstance(mode.basis, Dense)):
        return mode, alone  # low rank is too rough to weigh modes
    rows, whiten = subsample(posterior, mode.scores, rng, COARSE), mode.basis.inverse()
    evaluate = partial(posterior.evaluate, rows=rows)

    def climb(theta: np.ndarray) -> Search[Point]:
        """Group scales stay where they are, or the search would end in their funnel."""
        point = yield np.where(mode.held, mode.theta, theta)
        return (yield from lbfgs(point, mode.basis, mode.held, ITERATIONS, near=0.3))

    def is_apart(theta: np.ndarray, other: Mode) -> bool:
        if np.linalg.norm(whiten @ (theta - other.theta)) < 1:
            return False
        heights = np.nan_to_num(evaluate(np.linspace(theta, other.theta, 5))[0], nan=-np.inf)
        return heights[1:-1].min() < min(heights[0], heights[-1]) - VALLEY

    # The mass below this cannot matter, even allowing for a wider mode and for the subsample.
    noise = np.sqrt(posterior.table.size / rows.share) if rows else 0
    lowest = evaluate(mode.theta)[0] - 20 - 5 * (len(start) + noise)
    offsets = [rng.uniform(-reach, reach, len(start)) for reach in REACHES]
    for top in run_searches(evaluate, *(climb(start + s * x) for x in offsets for s in (1, -1))):
        if top.is_finite and top.value > lowest and all(is_apart(top.theta, m) for m in found):
            newton = Newton(posterior, np.zeros_like(mode.held), rng)
            other = newton.converge(mode._replace(theta=top.theta), RELEASED_ITERATIONS)
            if other.converged and all(is_apart(other.theta, m) for m in found):
                found.append(other)
    if len(found) == 1:
        return mode, alone
    centres = np.array([mode.theta for mode in found])
    masses = posterior.evaluate(centres)[0] + [
        np.log(m.basis.singular_values()).sum() for m in found
    ]
    shares = np.exp(masses - np.logaddexp.reduce(masses))
    return found[shares.argmax()], Modes(centres[shares > NEGLIGIBLE], shares[shares > NEGLIGIBLE])
