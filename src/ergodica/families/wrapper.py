"""The base of numeric families that change one thing about another."""

from typing import Any

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.families.family import Aux, DerivedFamily, Score
from ergodica.families.known import Known
from ergodica.families.numeric import NumericFamily


class WrappedFamily(DerivedFamily, NumericFamily):
    """Each method calls that of the `base`, with the parameters that `inner` gives."""

    base: NumericFamily

    def inner(self, known: Known, aux: Aux) -> Aux:
        """The base's `aux`."""
        return aux

    def outer(self, slopes: list[np.ndarray], known: Known, aux: Aux) -> list[np.ndarray]:
        """Derivatives in `eta` and log `aux`, from those in `eta` and the base's log `aux`."""
        return slopes

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        return self.base.log_kernel(y, known, eta, self.inner(known, aux))

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        return Score.of(self.slopes(y, known, eta, aux), weights, aux)

    def slopes(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> list[np.ndarray]:
        return self.outer(self.base.slopes(y, known, eta, self.inner(known, aux)), known, aux)

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        return self.base.information(known, eta, self.inner(known, aux))

    def log_mass(self, low: Array, high: Array, known: Known, eta: Array, aux: Aux) -> Array:
        return self.base.log_mass(low, high, known, eta, self.inner(known, aux))

    def mass_slopes(
        self, low: Array, high: Array, known: Known, eta: np.ndarray, aux: Aux
    ) -> list[np.ndarray]:
        slopes = self.base.mass_slopes(low, high, known, eta, self.inner(known, aux))
        return self.outer(slopes, known, aux)

    def truncated_quantile(
        self, share: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
    ) -> np.ndarray:
        return self.base.truncated_quantile(share, known, eta, self.inner(known, aux))

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return self.base.mean(known, eta, self.inner(known, aux))

    def truncated_mean(
        self, log_mass: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
    ) -> np.ndarray:
        return self.base.truncated_mean(log_mass, known, eta, self.inner(known, aux))

    def noise(self, uniforms: np.ndarray, aux: Aux) -> Any:
        return self.base.noise(uniforms, aux)

    def respond(self, noise: Any, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return self.base.respond(noise, known, eta, self.inner(known, aux))
