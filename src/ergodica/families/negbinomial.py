"""y ~ NegativeBinomial, with mean exp(η) and variance mean + mean² / phi."""

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace
from ergodica.families.distributions import Prior
from ergodica.families.family import Aux, Score, gathered
from ergodica.families.poisson import PoissonMixture
from ergodica.families.scales import Observed
from ergodica.families.special import digamma_less_log, log1p, log_ratio, stirling_remainder
from ergodica.families.tails import Tails, beta_tails
from ergodica.files.blocks import summed


class NegativeBinomial(PoissonMixture):
    name, dispersion = "negbinomial", "phi"

    def log_kernel(self, y: Array, trials: Array, eta: Array, aux: Aux) -> Array:
        xp, phi = namespace(eta), aux[0]
        mean, count = xp.exp(eta[0]), xp.maximum(y, 1)
        ratio = (phi + y) / (phi + mean)
        shortfall = (mean - y) * (phi / (phi + mean))
        failures = phi * log_ratio(phi + y, phi + mean, y - mean)
        successes = y * log_ratio(xp.where(y > 0, mean * ratio, 1), count, shortfall * (y > 0))
        spread = stirling_remainder(phi + y) - stirling_remainder(phi) - 0.5 * log1p(y / phi)
        return failures + successes + spread

    def score(
        self, y: Array, trials: Array, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        phi, mean = aux[0], np.exp(eta[0])
        total, residual = phi + mean, y - mean
        share = residual / total
        by_row = log_ratio(phi + y, total, residual) - share
        by_phi = gathered(by_row, weights, phi) + _digamma_gain(y, phi.astype(float), weights)
        return Score((phi * share)[None], [phi * by_phi])

    def tails(self, y: np.ndarray, trials: Array, eta: np.ndarray, aux: Aux) -> Tails:
        return beta_tails(aux[0], np.maximum(y + 1, 0), np.log(aux[0]) - eta[0])

    def information(self, trials: Array, eta: np.ndarray, aux: Aux) -> Array:
        return 1 / (np.exp(-eta) + 1 / aux[0])

    def dispersion_prior(self, observed: Observed, unit: float) -> Prior:
        """Nearly flat in log phi, until well past where these counts would look like Poisson's.

        The information on 1/phi at 0 is half the sum of the squared means. A heavier tail would
        change no other parameter, and be slow to sample.
        """
        squares = summed(lambda y, weights: y**2 @ weights, observed.y, observed.weights)
        return Prior.parse(f"Gamma(0.2, {0.1 / np.sqrt(100 + squares):.2g})")

    def spread(self, uniform: np.ndarray, aux: Aux) -> np.ndarray:
        return special.gammaincinv(aux[0], uniform) / aux[0]


def _digamma_gain(y: np.ndarray, phi: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What `digamma_less_log` gains from phi to phi + y, gathered as a score in phi is.

    It is dear, so for a phi that the rows share it is taken once for each distinct count.
    """
    if len(np.atleast_2d(phi)) > 1:
        return digamma_less_log(y + phi) - digamma_less_log(phi)
    counts, positions = np.unique(y[:, 0], return_inverse=True)
    by_count = digamma_less_log(counts[:, None] + phi) - digamma_less_log(phi)
    if phi.ndim > 1:
        return by_count.astype(y.dtype)[positions]
    return np.bincount(positions, weights) @ by_count
