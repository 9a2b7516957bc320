"""y ~ NegativeBinomial, with mean exp(η) and variance mean + mean² / phi."""

from types import MappingProxyType

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.families.counts import CountNoise, PoissonMixture
from ergodica.families.distributions import Prior
from ergodica.families.family import Aux, Score, gathered
from ergodica.families.gamma_noise import gamma_noise
from ergodica.families.known import Known
from ergodica.families.positive_counts import PositiveCounts
from ergodica.families.scales import ObservedResponse
from ergodica.families.special import digamma_less_log, log1p, log_ratio, stirling_remainder
from ergodica.families.tails import beta_log_odds
from ergodica.families.zeros import Hurdle, ZeroInflated
from ergodica.files.blocks import summed


class NegativeBinomial(PoissonMixture):
    name, dispersion = "negbinomial", "phi"
    first_priors = MappingProxyType({"phi": "Exponential(mean 10)"})

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        xp, phi = namespace(eta), aux[0]
        mean, count = xp.exp(eta[0]), xp.maximum(y, 1)
        ratio = (phi + y) / (phi + mean)
        shortfall = (mean - y) * (phi / (phi + mean))
        failures = phi * log_ratio(phi + y, phi + mean, y - mean)
        successes = y * log_ratio(xp.where(y > 0, mean * ratio, 1), count, shortfall * (y > 0))
        spread = stirling_remainder(phi + y) - stirling_remainder(phi) - 0.5 * log1p(y / phi)
        return failures + successes + spread

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        phi, mean = aux[0], np.exp(eta[0])
        total, residual = phi + mean, y - mean
        share = residual / total
        by_row = log_ratio(phi + y, total, residual) - share
        by_phi = gathered(by_row, weights, phi) + _digamma_gain(y, phi, weights)
        return Score((phi * share)[None], [phi * by_phi])

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        return 1 / (np.exp(-eta) + 1 / aux[0])

    def dispersion_prior(self, observed: ObservedResponse, unit: float) -> Prior:
        """Nearly flat in log phi, until well past where these counts would look like Poisson's.

        The information on 1/phi at 0 is half the sum of the squared means. A heavier tail would
        change no other parameter, and be slow to sample.
        """
        squares = summed(lambda y, weights: y**2 @ weights, observed.y, observed.weights)
        return Prior.parse(f"Gamma(0.2, {0.1 / np.sqrt(100 + squares):.2g})")

    def inner_log_odds(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        return beta_log_odds(aux[0], y + 1, namespace(eta).log(aux[0]) - eta[0])

    def size_biased(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return self.log_odds(y - 1, known, eta + np.log1p(1 / aux[0]), [aux[0] + 1])

    def log_zero(self, eta: Array, aux: Aux) -> Array:
        return -aux[0] * log1p(namespace(eta).exp(eta[0]) / aux[0])

    def linearised_zero(self, eta: np.ndarray, aux: Aux) -> list[np.ndarray]:
        ratio = np.exp(eta[0]) / aux[0]
        log_zero, slope = -aux[0] * log1p(ratio), -aux[0] * ratio / (1 + ratio)
        return [log_zero, slope, log_zero - slope]

    def mean_after_first(self, log_none: np.ndarray, eta: np.ndarray, aux: Aux) -> np.ndarray:
        waited = aux[0] * np.expm1(-log_none / aux[0])
        return (np.exp(eta[0]) - waited) / (1 + waited / aux[0])

    def noise(self, uniforms: np.ndarray, aux: Aux, seen: int = 0) -> CountNoise:
        shape = aux[0] + seen
        return CountNoise.of(uniforms[0], gamma_noise(uniforms[1], shape) * (shape / aux[0]))


def _digamma_gain(y: np.ndarray, phi: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`digamma_less_log` at phi + y less that at phi, in the form of an entry of `Score.log_aux`.

    It is dear, so for a phi that the rows share it is taken once for each distinct count.
    """
    if len(np.atleast_2d(phi)) != 1:
        return digamma_less_log(y + phi) - digamma_less_log(phi)
    (counts, positions), phi = np.unique(y[:, 0], return_inverse=True), phi.astype(float)
    values = digamma_less_log(np.insert(counts, 0, 0)[:, None] + phi)
    by_count = values[1:] - values[0]
    if phi.ndim > 1:
        return by_count.astype(y.dtype)[positions]
    return np.bincount(positions, weights) @ by_count


OFFERED = [(_PLAIN := NegativeBinomial()), ZeroInflated(_PLAIN), Hurdle(PositiveCounts(_PLAIN))]
