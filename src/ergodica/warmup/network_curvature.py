"""A network's diagonal preconditioner, and the curvature and noise that remain under it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ergodica.posterior.batches import Batches
from ergodica.posterior.networks import LayeredPosterior
from ergodica.target.table import Rows

NOISE_BATCHES, STIFF_BATCHES, POWER_ITERATIONS = 32, 6, 6
HUGE = 2**20  # from this many weights, half as many batches are used: pilots are short there
POOLED = 0.02  # the share of a weight's information that is its layer's mean: an idle unit may wake
WIDEST = 10  # a scale, over the size of its layer's weights
SMALLEST_WEIGHT = 0.01


@dataclass(frozen=True)
class NetworkCurvature:
    """Measurements at the chains' positions, in coordinates that are divided by `scales`.

    Attributes:
        noise: the variance of a batch's gradient, in the coordinates that carry most of it.
        stiffness: the largest curvature that a batch has.
        roughness: how much of a batch's curvature is its own, and missing from the next.
    """

    scales: np.ndarray = field(repr=False)
    noise: float
    stiffness: float
    roughness: float


@dataclass(frozen=True)
class NetworkProbe:
    """Measures by gradients on single batches, pooled over the chains, which are theta's rows."""

    posterior: LayeredPosterior
    batches: Batches
    prior_weight: float
    theta: np.ndarray
    rng: np.random.Generator

    @np.errstate(all="ignore")
    def curvature(self, emphasis: float, is_rough: bool = False) -> NetworkCurvature:
        """Under scales whose precision is the prior's, plus `emphasis` times the information.

        One that `is_rough` comes from a single batch.
        """
        posterior, information = self.posterior, self._information
        pooled = (1 - POOLED) * information
        for own, layer in zip(
            *map(posterior.target._space.split, (pooled, information)), strict=True
        ):
            own += POOLED * layer.mean()
        scales = ((emphasis * pooled + self._prior_precision) ** -0.5).astype(posterior.dtype)
        count = 1 if is_rough else self._count(STIFF_BATCHES)
        points = (self.theta[number % len(self.theta)] for number in range(count))
        found = np.nan_to_num([self._largest_curvatures(point, scales) for point in points])
        stiffness, roughness = np.median(found, axis=0).tolist()
        variances = (posterior.table.size / self.batches.size - 1) * information * scales**2
        noise = float(np.nan_to_num(np.sum(variances**2) / np.sum(variances)))
        # Where all rows bend alike, as in a regression, their mean is the steadier measure.
        typical = 4 * float(np.sum(variances)) / posterior.table.size
        return NetworkCurvature(scales, noise, max(stiffness, 1.0), max(roughness, typical, 1.0))

    @cached_property
    def _information(self) -> np.ndarray:
        """The diagonal of the empirical Fisher information.

        With random signs, the square of a sum over rows estimates the sum of their squares.
        """
        total, count = np.zeros(self.theta.shape[1]), self._count(NOISE_BATCHES)
        for number in range(count):
            index, weights = self.batches.one(self.rng)
            signed = self.rng.choice([-1, 1], len(index)) * np.sqrt(weights / count)
            rows = self.posterior.table.take(index, signed)
            total += self._slope(self.theta[number % len(self.theta)], rows, 0) ** 2
        return np.nan_to_num(total, posinf=0)

    @cached_property
    def _prior_precision(self) -> np.ndarray:
        """Its curvature by differences, as each layer's mean or each weight's own if that is more.

        A flat prior counts as one that is `WIDEST` times as wide as its layer's weights.
        """
        theta, space = self.theta[0], self.posterior.target._space
        layers = space.split(theta)
        spreads = [np.sqrt(np.mean(x**2)) if x.size > 1 else 1 for x in layers]
        sizes = np.repeat(np.maximum(spreads, SMALLEST_WEIGHT), [x.size for x in layers])
        nudge, rows = 0.1 * sizes * self.rng.choice([-1, 1], len(theta)), self._batch(0)
        change = self._slope(theta - nudge, rows) - self._slope(theta + nudge, rows)
        bend = np.nan_to_num(abs(change / (2 * nudge)), posinf=0)
        for layer in space.split(bend):
            np.maximum(layer, layer.mean(), out=layer)
        return bend + (WIDEST * sizes) ** -2

    def _largest_curvatures(self, theta: np.ndarray, scales: np.ndarray) -> tuple[float, float]:
        """A batch's largest curvature by power iteration, and its excess over another's there."""

        def response(direction: np.ndarray, rows: Rows) -> np.ndarray:
            nudge = scales * direction
            change = self._slope(theta - nudge, rows) - self._slope(theta + nudge, rows)
            return scales * change / 2

        rows, image = self._batch(), self.rng.standard_normal(len(theta), np.float32)
        for _ in range(POWER_ITERATIONS):
            image = response(image / np.linalg.norm(image), rows)
        own = float(np.linalg.norm(image))
        return own, own - float(image @ response(image / own, self._batch())) / own

    def _count(self, batches: int) -> int:
        return batches if self.posterior.dimension < HUGE else batches // 2

    def _batch(self, weight: float = 1) -> Rows:
        index, weights = self.batches.one(self.rng)
        return self.posterior.table.take(index, weight * weights)

    def _slope(self, theta: np.ndarray, rows: Rows, prior_share: float = 1) -> np.ndarray:
        self.posterior.passes += self.batches.size / self.posterior.table.size
        return self.posterior.batch_gradient(theta, rows, prior_share * self.prior_weight)
