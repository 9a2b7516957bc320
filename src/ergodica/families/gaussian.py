"""y ~ Normal(η, sigma)."""

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace
from ergodica.families.distributions import Prior
from ergodica.families.family import Aux, Score, gathered
from ergodica.families.numeric import Noise, NumericFamily
from ergodica.families.scales import Observed, Scale, of_numbers
from ergodica.families.special import LOG_ROOT_TWO_PI
from ergodica.families.tails import Tails


class LocationScale(NumericFamily):
    """y = η + sigma × noise."""

    response, dispersion, information_power, is_location_scale = "numbers", "sigma", -2, True

    def dispersion_prior(self, observed: Observed, unit: float) -> Prior:
        return Prior.half_normal(unit)

    def scale(self, observed: Observed) -> Scale:
        return of_numbers(observed)

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return eta[0]

    def respond(self, mean: np.ndarray, trials: np.ndarray, noise: Noise) -> np.ndarray:
        return mean + noise.spread


class Gaussian(LocationScale):
    name, is_least_squares = "gaussian", True

    def log_kernel(self, y: Array, trials: Array, eta: Array, aux: Aux) -> Array:
        sigma = aux[0]
        return -0.5 * ((y - eta[0]) / sigma) ** 2 - (namespace(eta).log(sigma) + LOG_ROOT_TWO_PI)

    def score(
        self, y: Array, trials: Array, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        residual = y - eta
        pull = residual * aux[0] ** -2
        return Score(pull, [gathered((pull * residual)[0], weights, aux[0], -1)])

    def tails(self, y: np.ndarray, trials: Array, eta: np.ndarray, aux: Aux) -> Tails:
        z = (y - eta[0]) / aux[0]
        return Tails(special.log_ndtr(z), special.log_ndtr(-z))

    def information(self, trials: Array, eta: np.ndarray, aux: Aux) -> Array:
        return aux[0] ** -2

    def spread(self, uniform: np.ndarray, aux: Aux) -> np.ndarray:
        return aux[0] * special.ndtri(uniform)
