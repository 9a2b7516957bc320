"""y ~ Normal(η, sigma)."""

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.families.family import Aux, Score, gathered
from ergodica.families.known import Known
from ergodica.families.location_scale import LocationScale
from ergodica.families.standard import Normal


class GaussianFamily(LocationScale):
    name, standard, is_least_squares = "gaussian", Normal(), True

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        """The score, in half the operations of the general form."""
        residual = y - eta
        pull = residual * (1 / aux[0] ** 2)
        return Score(pull, [gathered((pull * residual)[0], weights, aux[0], -1)])


OFFERED = [GaussianFamily()]
