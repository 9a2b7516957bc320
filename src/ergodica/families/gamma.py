"""y ~ Gamma, with mean exp(η) and variance mean² / shape."""

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace
from ergodica.families.family import OF_POSITIVE_MEANS, Aux, Score, gathered
from ergodica.families.gamma_noise import gamma_noise
from ergodica.families.known import Known
from ergodica.families.numeric import NumericFamily
from ergodica.families.scales import ObservedResponse, Scale, of_amounts
from ergodica.families.special import digamma_less_log, expm1, log_gamma_density, sigmoid
from ergodica.families.tails import gamma_log_odds
from ergodica.families.zeros import Hurdle


class Gamma(NumericFamily):
    name, response, links = "gamma", "positive", OF_POSITIVE_MEANS
    dispersion, information_power = "shape", 1

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        log_y = namespace(eta).log(y)
        return log_gamma_density(aux[0], log_y - eta[0]) - log_y

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        excess, shape = np.log(y) - eta[0], aux[0]
        growth = expm1(excess)
        by_shape = gathered(excess - growth, weights, shape, -digamma_less_log(shape))
        return Score((shape * growth)[None], [shape * by_shape])

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        return aux[0]

    def scale(self, observed: ObservedResponse) -> Scale:
        return of_amounts(observed)

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return np.exp(eta[0])

    def inner_log_odds(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        return gamma_log_odds(aux[0], namespace(eta).log(aux[0] * y) - eta[0])

    def size_biased(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return self.log_odds(y, known, eta + np.log1p(1 / aux[0]), [aux[0] + 1])

    def quantile(self, log_odds: np.ndarray, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        shape, log_odds = np.broadcast_arrays(aux[0], log_odds)
        found, tail, is_low = np.empty(shape.shape), sigmoid(-abs(log_odds)), log_odds < 0
        for cells, inverse in [(is_low, special.gammaincinv), (~is_low, special.gammainccinv)]:
            found[cells] = inverse(shape[cells], tail[cells])
        return np.exp(eta[0]) * found / shape

    def noise(self, uniforms: np.ndarray, aux: Aux) -> np.ndarray:
        return gamma_noise(uniforms[1], aux[0])

    def respond(self, noise: np.ndarray, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return np.exp(eta[0]) * noise


OFFERED = [Gamma(), Hurdle(Gamma())]
