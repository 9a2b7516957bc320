"""Zero-truncated counts, which a hurdle family has above its hurdle."""

from dataclasses import replace
from typing import Any

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.families.counts import PoissonMixture
from ergodica.families.family import Aux, DerivedFamily, Score
from ergodica.families.known import Known
from ergodica.families.numeric import NumericFamily
from ergodica.families.special import expm1, log1mexp

LOWEST = -30.0  # below this eta, P(y) is proportional to meanʸ⁻¹, and the mean may underflow


class PositiveCounts(DerivedFamily, NumericFamily):
    base: PoissonMixture

    def __init__(self, base: PoissonMixture) -> None:
        super().__init__(base)
        self.uniforms = base.uniforms + 1

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        raised = namespace(eta).maximum(eta, LOWEST)
        kernel = self.base.log_kernel(y, known, raised, aux) + (y - 1) * (eta - raised)[0]
        return kernel - self._log_positive(raised, aux)

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        raised = np.maximum(eta, LOWEST)
        slopes = self._given_positive(self.base.slopes(y, known, raised, aux), raised, aux)
        return Score.of(slopes, weights, aux)

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        raised = np.maximum(eta, LOWEST)
        log_zero, slope, *_ = self.base.linearised_zero(raised, aux)
        positive, whole = -np.expm1(log_zero), self.base.information(known, raised, aux)
        return np.maximum(whole / positive - np.exp(log_zero) * (slope / positive) ** 2, 0)

    def log_mass(self, low: Array, high: Array, known: Known, eta: Array, aux: Aux) -> Array:
        own = self.base.log_mass(namespace(eta).maximum(low, 0), high, known, eta, aux)
        return own - self._log_positive(eta, aux)

    def mass_slopes(
        self, low: Array, high: Array, known: Known, eta: np.ndarray, aux: Aux
    ) -> list[np.ndarray]:
        own = self.base.mass_slopes(np.maximum(low, 0), high, known, eta, aux)
        return self._given_positive(own, eta, aux)

    def truncated_quantile(
        self, share: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
    ) -> np.ndarray:
        return self.base.truncated_quantile(
            share, replace(known, lb=np.maximum(known.lb, 0)), eta, aux
        )

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        raised = np.maximum(eta, LOWEST)
        return np.exp(raised[0] - self._log_positive(raised, aux))

    def truncated_mean(
        self, log_mass: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
    ) -> np.ndarray:
        return self.base.truncated_mean(log_mass + self._log_positive(eta, aux), known, eta, aux)

    def noise(self, uniforms: np.ndarray, aux: Aux) -> Any:
        return self.base.noise(uniforms[:-1], aux, seen=1), uniforms[-1]

    def respond(self, noise: Any, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        """One event, at a time drawn given that there is one, and those that follow it."""
        rest, first = noise
        log_none = np.log1p(first * np.expm1(self.base.log_zero(eta, aux)))
        mean = self.base.mean_after_first(log_none, eta, aux).clip(0)
        return 1 + rest.poisson(mean * rest.spread)

    def _log_positive(self, eta: Array, aux: Aux) -> Array:
        return log1mexp(self.base.log_zero(eta, aux))

    def _given_positive(self, slopes: list[Array], eta: np.ndarray, aux: Aux) -> list[np.ndarray]:
        """These derivatives, less those of log P(Y > 0)."""
        log_zero, *of_zero = self.base.linearised_zero(eta, aux)
        odds = np.exp(log_zero) / -expm1(log_zero)
        return [own + odds * lost for own, lost in zip(slopes, of_zero, strict=True)]
