"""A network's diagonal preconditioner, and the curvature and noise that remain under it."""

from dataclasses import dataclass, field

import numpy as np

from ergodica.posterior.batches import Batches
from ergodica.posterior.networks import LayeredPosterior
from ergodica.target.table import Rows

NOISE_BATCHES, STIFF_BATCHES, POWER_ITERATIONS = 32, 6, 6
HUGE = 2**20  # from this many weights, half as many batches are used: pilots are short there
WIDEST = 10  # a scale, over the size of its layer's weights
SMALLEST_WEIGHT = 0.01


@dataclass(frozen=True)
class NetworkCurvature:
    """Measurements at the chains' positions, in coordinates that are divided by `scales`.

    Attributes:
        scales: from the diagonal of the Fisher information, and the prior's curvature.
        noise: the variance of a batch's gradient, on average over coordinates.
        stiffness: the largest curvature that a batch has.
        roughness: how much of a batch's curvature is its own, and missing from the next.
    """

    scales: np.ndarray = field(repr=False)
    noise: float
    stiffness: float
    roughness: float

    @classmethod
    def at(
        cls,
        posterior: LayeredPosterior,
        theta: np.ndarray,
        batches: Batches,
        rng: np.random.Generator,
    ) -> "NetworkCurvature":
        """Pooled over the chains' positions, which are the rows of theta."""
        probe, rows = _Probe(posterior, batches, rng), posterior.table.size
        with np.errstate(all="ignore"):
            fisher = probe.fisher(theta)
            scales = probe.scales(theta[0], fisher)
            points = (theta[number % len(theta)] for number in range(probe.count(STIFF_BATCHES)))
            found = np.nan_to_num([probe.curvatures(point, scales) for point in points])
        stiffness, roughness = np.median(found, axis=0).tolist()
        noise = (rows / batches.size - 1) * float(np.mean(fisher * scales**2))
        # Where all rows bend alike, as in a regression, their mean is the steadier measure.
        typical = 4 * noise * posterior.dimension / rows
        return cls(scales, noise, max(stiffness, 1.0), max(roughness, typical, 1.0))


@dataclass(frozen=True)
class _Probe:
    """Measurements from gradients on single batches, so that one small function is compiled."""

    posterior: LayeredPosterior
    batches: Batches
    rng: np.random.Generator

    def count(self, batches: int) -> int:
        return batches if self.posterior.dimension < HUGE else batches // 2

    def fisher(self, theta: np.ndarray) -> np.ndarray:
        """With random signs, the square of a sum over rows estimates the sum of their squares."""
        total, count = np.zeros(theta.shape[1], theta.dtype), self.count(NOISE_BATCHES)
        for number in range(count):
            index, weights = self.batches.one(self.rng)
            signed = self.rng.choice([-1, 1], len(index)) * np.sqrt(weights / count)
            rows = self.posterior.table.take(index, signed)
            total += self._slope(theta[number % len(theta)], rows, 0) ** 2
        return np.nan_to_num(total, posinf=0)

    def scales(self, theta: np.ndarray, fisher: np.ndarray) -> np.ndarray:
        """Each weight's precision is averaged with its layer's, since an idle unit may wake."""
        space = self.posterior.target._space
        layers = space.split(theta)
        spreads = [np.sqrt(np.mean(x**2)) if x.size > 1 else 1 for x in layers]
        sizes = np.repeat(np.maximum(spreads, SMALLEST_WEIGHT), [x.size for x in layers])
        nudge, rows = 0.1 * sizes * self.rng.choice([-1, 1], len(theta)), self._batch(0)
        bend = (self._slope(theta - nudge, rows) - self._slope(theta + nudge, rows)) / (2 * nudge)
        precision = fisher + np.nan_to_num(abs(bend), posinf=0)
        for layer in space.split(precision):
            layer += layer.mean()
        return ((precision / 2 + (WIDEST * sizes) ** -2) ** -0.5).astype(self.posterior.dtype)

    def curvatures(self, theta: np.ndarray, scales: np.ndarray) -> tuple[float, float]:
        """A batch's largest curvature by power iteration, and its excess over another's there."""

        def response(direction: np.ndarray, rows: Rows) -> np.ndarray:
            nudge = scales * direction
            return (
                scales * (self._slope(theta - nudge, rows) - self._slope(theta + nudge, rows)) / 2
            )

        rows, image = self._batch(), self.rng.standard_normal(len(theta), np.float32)
        for _ in range(POWER_ITERATIONS):
            image = response(image / np.linalg.norm(image), rows)
        own = float(np.linalg.norm(image))
        return own, own - float(image @ response(image / own, self._batch())) / own

    def _batch(self, weight: float = 1) -> Rows:
        index, weights = self.batches.one(self.rng)
        return self.posterior.table.take(index, weight * weights)

    def _slope(self, theta: np.ndarray, rows: Rows, prior_weight: float = 1) -> np.ndarray:
        posterior = self.posterior
        posterior.passes += self.batches.size / posterior.table.size
        return posterior.batch_gradient(theta, rows, prior_weight)
