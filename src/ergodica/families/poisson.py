"""y ~ Poisson(exp(η))."""

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.families.counts import PoissonMixture
from ergodica.families.family import Aux, Score
from ergodica.families.known import Known
from ergodica.families.positive_counts import PositiveCounts
from ergodica.families.special import poisson_kernel
from ergodica.families.tails import gamma_log_odds
from ergodica.families.zeros import Hurdle, ZeroInflated


class Poisson(PoissonMixture):
    name = "poisson"

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        return poisson_kernel(y, eta[0])

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        return Score(y - np.exp(eta))

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        return np.exp(eta)

    def inner_log_odds(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        return -gamma_log_odds(y + 1, eta[0])

    def size_biased(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return self.log_odds(y - 1, known, eta, aux)

    def log_zero(self, eta: Array, aux: Aux) -> Array:
        return -namespace(eta).exp(eta[0])

    def linearised_zero(self, eta: np.ndarray, aux: Aux) -> list[np.ndarray]:
        return [self.log_zero(eta, aux)] * 2

    def mean_after_first(self, log_none: np.ndarray, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return np.exp(eta[0]) + log_none


OFFERED = [Poisson(), ZeroInflated(Poisson()), Hurdle(PositiveCounts(Poisson()))]
