"""A search for other modes, which chains that start near the anchor might never see."""

import numpy as np

from ergodica.diagnostics.modes import Modes
from ergodica.posterior.autodiff import Posterior
from ergodica.warmup.anchor import RELEASED_ITERATIONS, Mode, climb, subsample
from ergodica.warmup.ascent import Point, uphill

REACHES = (0.5, 2, 10)  # each gives two opposite starts, at most this far off in every coordinate
ITERATIONS = 25
VALLEY = 0.5  # how far the log density must dip between two modes
NEGLIGIBLE = 0.01  # of the mass


def find_rivals(
    posterior: Posterior, mode: Mode, start: np.ndarray, rng: np.random.Generator
) -> tuple[Mode, Modes]:
    """The mode with the most mass by Laplace's approximation, and all those that matter."""
    found, alone = [mode], Modes(mode.theta[None], np.ones(1))
    if not (mode.converged and mode.frame.is_dense):  # a low-rank metric is too rough to weigh them
        return mode, alone
    search = _Search(posterior, mode, rng)
    for reach in REACHES:
        offset = rng.uniform(-reach, reach, len(start))
        for theta in map(search.uphill_from, (start + offset, start - offset)):
            if search.is_high(theta) and all(search.has_valley(theta, k.theta) for k in found):
                nothing = np.zeros_like(mode.held)
                rival = climb(
                    posterior, mode._replace(theta=theta), nothing, RELEASED_ITERATIONS, rng
                )
                if rival.converged and all(search.has_valley(rival.theta, k.theta) for k in found):
                    found.append(rival)
    if len(found) == 1:
        return mode, alone
    masses = np.array(
        [posterior.evaluate(m.theta)[0] + np.linalg.slogdet(np.asarray(m.basis))[1] for m in found]
    )
    shares = np.exp(masses - np.logaddexp.reduce(masses))
    centres = np.array([mode.theta for mode in found])
    return found[shares.argmax()], Modes(centres[shares > NEGLIGIBLE], shares[shares > NEGLIGIBLE])


class _Search:
    """The log density on a subsample."""

    def __init__(self, posterior: Posterior, mode: Mode, rng: np.random.Generator) -> None:
        self._posterior, self._mode = posterior, mode
        self._rows = subsample(posterior, mode.scores, rng)
        self._top, _ = self._evaluate(mode.theta)
        self._frame = mode.frame

    def uphill_from(self, theta: np.ndarray) -> np.ndarray:
        """Group scales stay where they are, or the search would end in their funnel."""
        held = self._mode.held
        start = Point.at(self._evaluate, np.where(held, self._mode.theta, theta))
        return uphill(self._evaluate, start, self._frame.factor, held, ITERATIONS, near=0.3).theta

    def is_high(self, theta: np.ndarray) -> bool:
        """Whether the mass there could matter, allowing for a wider mode and the subsample."""
        noise = np.sqrt(self._posterior.table.size / self._rows.share) if self._rows else 0
        return self._evaluate(theta)[0] > self._top - 20 - 5 * (len(theta) + noise)

    def has_valley(self, one: np.ndarray, other: np.ndarray) -> bool:
        if np.linalg.norm(self._frame.inverse @ (one - other)) < 1:
            return False
        heights = [self._evaluate(theta)[0] for theta in np.linspace(one, other, 5)]
        return min(heights[1:-1]) < min(heights[0], heights[-1]) - VALLEY

    def _evaluate(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = self._posterior.evaluate(theta, self._rows)
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return -np.inf, np.zeros_like(gradient)
        return value, gradient
