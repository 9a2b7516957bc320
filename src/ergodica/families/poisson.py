"""y ~ Poisson(exp(η))."""

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.families.counts import count_quantile
from ergodica.families.family import Score
from ergodica.families.numeric import Noise, NumericFamily
from ergodica.families.scales import Observed, Scale, of_counts
from ergodica.families.special import poisson_kernel, poisson_peak
from ergodica.families.tails import Tails, gamma_tails


class PoissonMixture(NumericFamily):
    """y ~ Poisson(exp(η) × spread), where the spread has a mean of 1."""

    response = "counts"

    def log_constant(self, y: Array, trials: Array) -> Array:
        return poisson_peak(y)

    def scale(self, observed: Observed) -> Scale:
        return of_counts(observed)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta[0])

    def respond(self, mean: np.ndarray, trials: np.ndarray, noise: Noise) -> np.ndarray:
        rate = mean * noise.spread
        return count_quantile(noise.uniform, noise.normal, rate, 0.0, -rate)


class Poisson(PoissonMixture):
    name = "poisson"

    def log_kernel(self, y: Array, trials: Array, eta: Array, aux: Array) -> Array:
        return poisson_kernel(y, eta[0])

    def score(
        self, y: Array, trials: Array, eta: np.ndarray, aux: np.ndarray, weights: np.ndarray
    ) -> Score:
        return Score(y - np.exp(eta))

    def tails(self, y: np.ndarray, trials: Array, eta: np.ndarray, aux: np.ndarray) -> Tails:
        return gamma_tails(np.maximum(y + 1, 0), eta[0]).swapped

    def information(self, trials: Array, eta: np.ndarray, aux: np.ndarray) -> Array:
        return np.exp(eta)
