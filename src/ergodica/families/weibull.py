"""y ~ Weibull with mean exp(η), so P(Y > y) = exp(−(y Γ(1 + 1/shape) / mean)^shape).

The exponential distribution has a shape of 1.
"""

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array
from ergodica.families.family import Aux
from ergodica.families.known import Known
from ergodica.families.location_scale import LogLocationScale
from ergodica.families.special import log_gamma
from ergodica.families.standard import ExtremeValue
from ergodica.families.tails import gamma_log_odds


class Exponential(LogLocationScale):
    name, standard = "exponential", ExtremeValue()

    def width(self, aux: Aux) -> Array:
        return 1.0

    def z_slopes(self, z: np.ndarray, aux: Aux) -> list[np.ndarray]:
        return []

    @np.errstate(divide="ignore")
    def size_biased(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        z = self.standardised(np.maximum(y, 0), eta, aux)
        inner = np.asarray(gamma_log_odds(1 + self.width(aux), z.clip(max=700)))
        return np.where(np.isinf(z), z, inner)


class Weibull(Exponential):
    name, dispersion, information_power = "weibull", "shape", 2

    def width(self, aux: Aux) -> Array:
        return 1 / aux[0]

    def shift(self, aux: Aux) -> Array:
        return log_gamma(1 + 1 / aux[0])

    def z_slopes(self, z: np.ndarray, aux: Aux) -> list[np.ndarray]:
        return [z - special.digamma(1 + 1 / aux[0])]


OFFERED = [Weibull(), Exponential()]
