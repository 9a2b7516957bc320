"""y ~ StudentT(df, η, sigma)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace
from ergodica.families.family import Aux, Score, gathered
from ergodica.families.gaussian import LocationScale
from ergodica.families.special import log1p
from ergodica.families.tails import Tails, beta_tails


@dataclass(frozen=True)
class Student(LocationScale):
    name = "student"

    df: float = 4.0

    def log_kernel(self, y: Array, trials: Array, eta: Array, aux: Aux) -> Array:
        xp, df, sigma = namespace(eta), self.df, aux[0]
        peak = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - 0.5 * math.log(df * math.pi)
        return -(df + 1) / 2 * log1p(((y - eta[0]) / sigma) ** 2 / df) + (peak - xp.log(sigma))

    def score(
        self, y: Array, trials: Array, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        residual = y - eta
        pull = (self.df + 1) * residual / (self.df * aux[0] ** 2 + residual**2)
        return Score(pull, [gathered((pull * residual)[0], weights, aux[0], -1)])

    def tails(self, y: np.ndarray, trials: Array, eta: np.ndarray, aux: Aux) -> Tails:
        """df / (df + t²) has a beta distribution."""
        t = (y - eta[0]) / aux[0]
        with np.errstate(divide="ignore"):
            log_odds = math.log(self.df) - 2 * np.log(abs(t))
        outer = beta_tails(self.df / 2, 0.5, log_odds).lower - math.log(2)
        inner = np.log1p(-np.exp(outer))
        return Tails(np.where(t < 0, outer, inner), np.where(t < 0, inner, outer))

    def information(self, trials: Array, eta: np.ndarray, aux: Aux) -> Array:
        return (self.df + 1) / (self.df + 3) / aux[0] ** 2

    def spread(self, uniform: np.ndarray, aux: Aux) -> np.ndarray:
        return aux[0] * special.stdtrit(self.df, uniform)
