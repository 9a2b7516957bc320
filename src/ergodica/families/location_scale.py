"""Families in which the response, or its logarithm, is a location plus a scale times some noise."""

from abc import abstractmethod
from math import inf

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace
from ergodica.families.distributions import Prior
from ergodica.families.family import OF_NUMBERS, OF_POSITIVE_MEANS, Aux, Score, gathered
from ergodica.families.known import Known
from ergodica.families.numeric import NumericFamily
from ergodica.families.scales import ObservedResponse, Scale, of_amounts, of_numbers
from ergodica.families.standard import StandardDistribution


class TransformationFamily(NumericFamily):
    """z = (t(y) − η + shift) / scale has the distribution `standard`, where t is increasing."""

    standard: StandardDistribution

    @abstractmethod
    def standardised(self, y: Array, eta: Array, aux: Aux) -> Array:
        """z, the response on the scale of `standard`."""

    def width(self, aux: Aux) -> Array:
        """The scale. It is the dispersion to the power −`information_power` / 2."""
        return aux[0]

    def z_slopes(self, z: np.ndarray, aux: Aux) -> list[np.ndarray]:
        """The derivatives of z in each of log `aux`."""
        return [-z]

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        log_width = namespace(eta).log(self.width(aux)) if len(aux) else 0.0
        return self.standard.log_density(self.standardised(y, eta, aux)) - log_width

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        z = self.standardised(y, eta, aux)
        slope, gain = self.standard.slope(z), self.information_power / 2
        pairs = zip(self.z_slopes(z, aux), aux, strict=True)
        by_aux = [gathered(slope * moved, weights, own, gain) for moved, own in pairs]
        return Score((slope * (-1 / self.width(aux)))[None], by_aux)

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        return 1 / self.width(aux) ** 2

    def inner_log_odds(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        return self.standard.log_odds(self.standardised(y, eta, aux))

    def inner_linearised(
        self, y: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
    ) -> list[np.ndarray]:
        z = self.standardised(y, eta, aux)
        log_odds, slope = self.standard.linearised(z)
        return [log_odds, *(slope * x for x in (-1 / self.width(aux), *self.z_slopes(z, aux)))]

    def noise(self, uniforms: np.ndarray, aux: Aux) -> np.ndarray:
        """z, drawn from `standard`."""
        return self.standard.quantile(special.logit(uniforms[1]))

    def quantile(self, log_odds: np.ndarray, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return self.respond(self.standard.quantile(log_odds), known, eta, aux)


class LocationScale(TransformationFamily):
    """y = η + sigma z."""

    response, links = "numbers", OF_NUMBERS
    dispersion, information_power, is_location_scale = "sigma", -2, True

    def standardised(self, y: Array, eta: Array, aux: Aux) -> Array:
        return (y - eta[0]) / aux[0]

    def dispersion_prior(self, observed: ObservedResponse, unit: float) -> Prior:
        return Prior.half_normal(unit)

    def scale(self, observed: ObservedResponse) -> Scale:
        return of_numbers(observed)

    def support(self, known: Known) -> tuple[Array, Array]:
        return -inf, inf

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return eta[0]

    def truncated_mean(
        self, log_mass: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
    ) -> np.ndarray:
        ends = (self.standardised(y, eta, aux) for y in (known.lb, known.ub))
        whole, beyond = (self.standard.mean_above(z, log_mass) for z in ends)
        return eta[0] + aux[0] * (whole - beyond)

    def respond(self, noise: np.ndarray, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return eta[0] + aux[0] * noise


class LogLocationScale(TransformationFamily):
    """log y = η − shift + scale × z. For times, these are models of accelerated failure."""

    response = "positive"
    links: tuple[str, ...] = OF_POSITIVE_MEANS

    def shift(self, aux: Aux) -> Array:
        return 0.0

    def standardised(self, y: Array, eta: Array, aux: Aux) -> Array:
        return (namespace(eta).log(y) - eta[0] + self.shift(aux)) / self.width(aux)

    def log_constant(self, y: Array, known: Known) -> Array:
        xp = namespace(y)
        return -xp.log(xp.where(y > 0, y, 1))

    def scale(self, observed: ObservedResponse) -> Scale:
        return of_amounts(observed)

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return np.exp(eta[0])

    def respond(self, noise: np.ndarray, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return np.exp(eta[0] + (self.width(aux) * noise - self.shift(aux)))
