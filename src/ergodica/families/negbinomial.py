"""y ~ NegativeBinomial, with mean exp(η) and variance mean + mean² / phi."""

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace
from ergodica.families.distributions import Prior
from ergodica.families.family import Score
from ergodica.families.poisson import PoissonMixture
from ergodica.families.scales import Observed
from ergodica.families.special import digamma_less_log, log1p, log_ratio, stirling_remainder
from ergodica.families.tails import Tails, beta_tails
from ergodica.files.blocks import summed


class NegativeBinomial(PoissonMixture):
    name, dispersion = "negbinomial", "phi"

    def log_kernel(self, y: Array, trials: Array, eta: Array, aux: Array) -> Array:
        xp, phi = namespace(eta), aux[0]
        mean, count = xp.exp(eta[0]), xp.maximum(y, 1)
        ratio = (phi + y) / (phi + mean)
        shortfall = (mean - y) * (phi / (phi + mean))
        failures = phi * log_ratio(phi + y, phi + mean, y - mean)
        successes = y * log_ratio(xp.where(y > 0, mean * ratio, 1), count, shortfall * (y > 0))
        spread = stirling_remainder(phi + y) - stirling_remainder(phi) - 0.5 * log1p(y / phi)
        return failures + successes + spread

    def score(
        self, y: Array, trials: Array, eta: np.ndarray, aux: np.ndarray, weights: np.ndarray
    ) -> Score:
        """The digamma function is dear, and is taken once for each distinct count."""
        mean, phi = np.exp(eta), aux.astype(float)
        total, residual = aux + mean, y - mean
        share = residual / total
        counts, positions = np.unique(y[:, 0], return_inverse=True)
        by_count = digamma_less_log(counts[:, None] + phi) - digamma_less_log(phi)
        by_row = log_ratio(aux + y, total, residual) - share
        by_phi = np.bincount(positions, weights) @ by_count + weights @ by_row
        return Score(aux * share, phi * by_phi)

    def tails(self, y: np.ndarray, trials: Array, eta: np.ndarray, aux: np.ndarray) -> Tails:
        return beta_tails(aux[0], np.maximum(y + 1, 0), np.log(aux[0]) - eta[0])

    def information(self, trials: Array, eta: np.ndarray, aux: np.ndarray) -> Array:
        return 1 / (np.exp(-eta) + 1 / aux)

    def dispersion_prior(self, observed: Observed, unit: float) -> Prior:
        """Nearly flat in log phi, until well past where these counts would look like Poisson's.

        The information on 1/phi at 0 is half the sum of the squared means. A heavier tail would
        change no other parameter, and be slow to sample.
        """
        squares = summed(lambda y, weights: y**2 @ weights, observed.y, observed.weights)
        return Prior.parse(f"Gamma(0.2, {0.1 / np.sqrt(100 + squares):.2g})")

    def spread(self, uniform: np.ndarray, aux: np.ndarray) -> np.ndarray:
        return special.gammaincinv(aux[0], uniform) / aux[0]
