"""Distributions with no location or scale: some families' noise, and the inverses of links."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace
from ergodica.backend.lazy import jax
from ergodica.families.special import LOG_ROOT_TWO_PI, expm1, log1p, log_sigmoid, sigmoid
from ergodica.families.tails import beta_log_odds, log_odds_of


class StandardDistribution(ABC):
    """`log_density` and `log_odds` take NumPy or JAX, and the other methods NumPy."""

    @abstractmethod
    def log_density(self, z: Array) -> Array: ...

    @abstractmethod
    def slope(self, z: np.ndarray) -> np.ndarray:
        """The derivative of `log_density`."""

    @abstractmethod
    def log_odds(self, z: Array) -> Array:
        """The log odds of P(Z ≤ z), for a finite z."""

    @abstractmethod
    def linearised(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`log_odds` and its derivative."""

    @abstractmethod
    def quantile(self, log_odds: np.ndarray) -> np.ndarray:
        """The inverse of `log_odds`."""

    def mean_above(self, z: np.ndarray, log_mass: np.ndarray) -> np.ndarray:
        """The integral of t × density from z up, divided by exp(`log_mass`)."""
        raise NotImplementedError


class Logistic(StandardDistribution):
    def log_density(self, z: Array) -> Array:
        return log_sigmoid(z) + log_sigmoid(-z)

    def slope(self, z: np.ndarray) -> np.ndarray:
        return -np.tanh(z / 2)

    def log_odds(self, z: Array) -> Array:
        return z

    def linearised(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return z, np.ones_like(z)

    def quantile(self, log_odds: np.ndarray) -> np.ndarray:
        return log_odds


class Normal(StandardDistribution):
    def log_density(self, z: Array) -> Array:
        return -0.5 * z**2 - LOG_ROOT_TWO_PI

    def slope(self, z: np.ndarray) -> np.ndarray:
        return -z

    def log_odds(self, z: Array) -> Array:
        if namespace(z) is np:
            return self.linearised(z)[0]
        return jax.scipy.special.log_ndtr(z) - jax.scipy.special.log_ndtr(-z)

    def linearised(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`log_odds` and its derivative. The smaller tail is `scaled` × exp(−z²/2)."""
        scaled, exponent = special.erfcx(abs(z) * 0.5**0.5) / 2, 0.5 * z**2
        larger = 1 - scaled * np.exp(-exponent)
        log_odds = np.copysign(np.log(larger / scaled) + exponent, z)
        return log_odds, math.exp(-LOG_ROOT_TWO_PI) / (scaled * larger)

    def quantile(self, log_odds: np.ndarray) -> np.ndarray:
        return np.copysign(special.ndtri_exp(log_sigmoid(-abs(log_odds))), log_odds)

    def mean_above(self, z: np.ndarray, log_mass: np.ndarray) -> np.ndarray:
        return np.exp(self.log_density(z) - log_mass)


class ExtremeValue(StandardDistribution):
    """The log of an exponential variable, or Gumbel's distribution of minima: F = 1 − exp(−eᶻ)."""

    LOWEST, HIGHEST = -40.0, 70.0  # below, the log odds are z; above, they would soon overflow

    def log_density(self, z: Array) -> Array:
        return z - namespace(z).exp(z)

    def slope(self, z: np.ndarray) -> np.ndarray:
        return 1 - np.exp(z)

    def log_odds(self, z: Array) -> Array:
        return self.linearised(z)[0]

    def linearised(self, z: Array) -> tuple[Array, Array]:
        xp = namespace(z)
        hazard = xp.exp(z.clip(self.LOWEST, self.HIGHEST))
        chance = -expm1(-hazard)
        return hazard + xp.log(chance) + xp.minimum(z - self.LOWEST, 0), hazard / chance

    def quantile(self, log_odds: np.ndarray) -> np.ndarray:
        below = np.minimum(log_odds - self.LOWEST, 0)
        return np.log(-log_sigmoid(-np.maximum(log_odds, self.LOWEST))) + below


@dataclass(frozen=True)
class StudentT(StandardDistribution):
    df: float

    def log_density(self, z: Array) -> Array:
        df = self.df
        peak = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - 0.5 * math.log(df * math.pi)
        return peak - (df + 1) / 2 * log1p(z**2 / df)

    def slope(self, z: np.ndarray) -> np.ndarray:
        return -(self.df + 1) * z / (self.df + z**2)

    def log_odds(self, z: Array) -> Array:
        """The log odds of P(Z ≤ z), from the beta distribution of df / (df + Z²)."""
        xp = namespace(z)
        z = xp.where(z == 0, z + 1e-15, z)
        outside = beta_log_odds(self.df / 2, 0.5, math.log(self.df) - 2 * xp.log(abs(z)))
        return (-xp.sign(z) * log_odds_of(log_sigmoid(outside) - math.log(2))).astype(z.dtype)

    def linearised(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_odds = self.log_odds(z)
        return log_odds, np.exp(self.log_density(z) - Logistic().log_density(log_odds))

    def quantile(self, log_odds: np.ndarray) -> np.ndarray:
        return np.copysign(special.stdtrit(self.df, sigmoid(-abs(log_odds))), log_odds)

    def mean_above(self, z: np.ndarray, log_mass: np.ndarray) -> np.ndarray:
        """With df ≤ 1 the integral is infinite, and only differences of this mean anything."""
        near = StudentT(self.df if self.df != 1 else 1 + 1e-7)
        z = np.clip(z, -1e150, 1e150)
        return np.exp(near.log_density(z) + np.log(near.df + z**2) - log_mass) / (near.df - 1)
