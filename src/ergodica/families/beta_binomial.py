"""y ~ Binomial(trials, p), where p has the family beta's distribution.

Successes and failures are then two negative binomial counts, given their sum. Their shapes are the
beta distribution's, and here their means add up to the trials.
"""

from typing import Any

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.families.beta import Beta, shapes
from ergodica.families.binomial import Binomial
from ergodica.families.counts import CountNoise
from ergodica.families.distributions import Prior
from ergodica.families.family import Aux, Score
from ergodica.families.known import Known
from ergodica.families.negbinomial import NegativeBinomial
from ergodica.families.scales import ObservedResponse
from ergodica.families.special import log_sigmoid, sigmoid

_PART, _MIXING = NegativeBinomial(), Beta()


class BetaBinomial(Binomial):
    name, dispersion, has_cdf, needs_trials = "beta_binomial", "phi", False, True
    uniforms = 1 + _MIXING.uniforms

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        won, lost, both = (_PART.log_kernel(*part) for part in _parts(y, known, eta, aux))
        return namespace(eta).where(known.trials > 0, won + lost - both, 0)

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        won, lost, both = (_PART.slopes(*part) for part in _parts(y, known, eta, aux))
        by_eta = (won[0] + won[1]) * sigmoid(-eta[0]) - (lost[0] + lost[1]) * sigmoid(eta[0])
        slopes = [x * (known.trials > 0) for x in (by_eta, won[1] + lost[1] - both[1])]
        return Score.of(slopes, weights, aux)

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        """The quasi-likelihood's information, which is a little less than Fisher's."""
        return super().information(known, eta, aux) * (1 + aux[0]) / (known.trials + aux[0])

    def dispersion_prior(self, observed: ObservedResponse, unit: float) -> Prior:
        """As for negbinomial: nearly flat in log phi, until these counts would look binomial."""
        return _PART.dispersion_prior(observed._replace(y=observed.known.trials), unit)

    def noise(self, uniforms: np.ndarray, aux: Aux) -> Any:
        return CountNoise.of(uniforms[0], _MIXING.noise(uniforms[1:], aux))

    def respond(self, noise: CountNoise, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return noise.binomial(known.trials, _MIXING.respond(noise.spread, known, eta, aux))


def _parts(y: Array, known: Known, eta: Array, aux: Aux) -> list[tuple[Array, Known, Array, Aux]]:
    """The arguments of the negative binomial, for the successes, the failures and the trials."""
    xp, (a, b), trials = namespace(eta), shapes(eta, aux[0]), known.trials
    log_trials = xp.log(xp.maximum(trials, 1))
    return [
        (y, known, log_trials + log_sigmoid(eta), [a]),
        (xp.maximum(trials - y, 0), known, log_trials + log_sigmoid(-eta), [b]),
        (trials, known, log_trials + 0 * eta, aux),
    ]


OFFERED = [BetaBinomial()]
