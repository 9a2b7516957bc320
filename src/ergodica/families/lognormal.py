"""log y ~ Normal(η, sigma). As in brms, its link is called the identity."""

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.families.distributions import Prior
from ergodica.families.family import Aux
from ergodica.families.known import Known
from ergodica.families.location_scale import LogLocationScale
from ergodica.families.scales import ObservedResponse, Scale, of_logarithms
from ergodica.families.standard import Normal
from ergodica.families.zeros import Hurdle


class LogNormal(LogLocationScale):
    name, links, standard = "lognormal", ("identity",), Normal()
    dispersion, information_power = "sigma", -2

    def dispersion_prior(self, observed: ObservedResponse, unit: float) -> Prior:
        """A wide prior, since censoring may hide most of the spread."""
        return Prior.half_normal(2.5)

    def scale(self, observed: ObservedResponse) -> Scale:
        return of_logarithms(observed)

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return np.exp(eta[0] + aux[0] ** 2 / 2)

    def size_biased(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return self.log_odds(y, known, eta + aux[0] ** 2, aux)


OFFERED = [LogNormal(), Hurdle(LogNormal())]
