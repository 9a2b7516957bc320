"""y ~ Binomial(trials, logistic(η)). Without trials, the response has two outcomes."""

from collections.abc import Sequence

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.families.counts import CountFamily, CountNoise
from ergodica.families.family import OF_PROBABILITIES, Aux, Score
from ergodica.families.known import Known
from ergodica.families.numeric import INSIDE
from ergodica.families.scales import ObservedResponse, Scale, of_events
from ergodica.families.special import log_sigmoid, poisson_kernel, poisson_peak, sigmoid
from ergodica.families.tails import beta_log_odds


class Binomial(CountFamily):
    name, response, links, has_trials = "binomial", "binary", OF_PROBABILITIES, True

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        """The kernel of two Poisson counts, the successes and the failures, given their sum."""
        xp, trials = namespace(eta), known.trials
        count = xp.maximum(trials, 1)
        successes = poisson_kernel(y, xp.log(count) + log_sigmoid(eta[0]))
        failures = poisson_kernel(trials - y, xp.log(count) + log_sigmoid(-eta[0]))
        return xp.where(trials > 0, successes + failures, 0)

    def log_constant(self, y: Array, known: Known) -> Array:
        return poisson_peak(y) + poisson_peak(known.trials - y) - poisson_peak(known.trials)

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        """The score, from the rarer outcome, whose expected count float32 can resolve."""
        trials = known.trials
        flipped = 2 * y > trials
        sign, count = 1 - 2 * flipped.astype(y.dtype), y - trials * flipped
        return Score(count - sign * trials / (1 + np.exp(-sign * eta)))

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        return known.trials * sigmoid(eta) * sigmoid(-eta)

    def scale(self, observed: ObservedResponse) -> Scale:
        return of_events(observed)

    def facts(self, response: str, levels: Sequence[str]) -> dict[str, str]:
        return {"event": f"{response} = {levels[1]}"} if levels else {}

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return known.trials * sigmoid(eta[0])

    def inner_log_odds(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        failures = namespace(eta).maximum(known.trials - y, INSIDE)
        return beta_log_odds(failures, y + 1, -eta[0])

    def size_biased(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return self.log_odds(y - 1, Known(known.trials - 1), eta, aux)

    def noise(self, uniforms: np.ndarray, aux: Aux) -> CountNoise:
        return CountNoise.of(uniforms[0])

    def respond(self, noise: CountNoise, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return noise.binomial(known.trials, sigmoid(eta[0]))


OFFERED = [Binomial()]
