"""y ~ Gamma, with mean exp(η) and variance mean² / shape."""

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace
from ergodica.families.distributions import Prior
from ergodica.families.family import Aux, Score, gathered
from ergodica.families.numeric import Noise, NumericFamily
from ergodica.families.scales import Observed, Scale
from ergodica.families.special import LOG_ROOT_TWO_PI, digamma_less_log, expm1, stirling_remainder
from ergodica.families.tails import Tails, gamma_tails


class Gamma(NumericFamily):
    name, response, dispersion, information_power = "gamma", "positive", "shape", 1

    def log_kernel(self, y: Array, trials: Array, eta: Array, aux: Aux) -> Array:
        xp, shape = namespace(eta), aux[0]
        excess = xp.log(y) - eta[0]
        peak = 0.5 * xp.log(shape) - LOG_ROOT_TWO_PI - stirling_remainder(shape)
        return shape * (excess - expm1(excess)) + peak - xp.log(y)

    def score(
        self, y: Array, trials: Array, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        excess, shape = np.log(y) - eta, aux[0].astype(float)
        growth, peak = expm1(excess), -digamma_less_log(shape)
        return Score(
            aux[0] * growth, [aux[0] * gathered((excess - growth)[0], weights, shape, peak)]
        )

    def tails(self, y: np.ndarray, trials: Array, eta: np.ndarray, aux: Aux) -> Tails:
        with np.errstate(divide="ignore"):
            return gamma_tails(aux[0], np.log(aux[0] * y.clip(0)) - eta[0])

    def information(self, trials: Array, eta: np.ndarray, aux: Aux) -> Array:
        return aux[0]

    def dispersion_prior(self, observed: Observed, unit: float) -> Prior:
        return Prior.parse("HalfCauchy(10)")

    def scale(self, observed: Observed) -> Scale:
        total = observed.log_total(lambda y, offset: np.log(y) - offset)
        return Scale(total - np.log(observed.weights.sum()))

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta[0])

    def spread(self, uniform: np.ndarray, aux: Aux) -> np.ndarray:
        return special.gammaincinv(aux[0], uniform) / aux[0]

    def respond(self, mean: np.ndarray, trials: np.ndarray, noise: Noise) -> np.ndarray:
        return mean * noise.spread
