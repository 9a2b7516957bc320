"""y ~ Binomial(trials, logistic(η)). Without trials, the response has two outcomes."""

from collections.abc import Sequence

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.families.counts import count_quantile
from ergodica.families.family import Score
from ergodica.families.numeric import Noise, NumericFamily
from ergodica.families.scales import Observed, Scale, of_events
from ergodica.families.special import log_sigmoid, poisson_kernel, poisson_peak, sigmoid
from ergodica.families.tails import Tails, beta_tails


class Binomial(NumericFamily):
    name, response, has_trials = "binomial", "binary", True

    def log_kernel(self, y: Array, trials: Array, eta: Array, aux: Array) -> Array:
        """Successes and failures are two Poisson counts, given their sum."""
        xp = namespace(eta)
        count = xp.maximum(trials, 1)
        successes = poisson_kernel(y, xp.log(count) + log_sigmoid(eta[0]))
        failures = poisson_kernel(trials - y, xp.log(count) + log_sigmoid(-eta[0]))
        return xp.where(trials > 0, successes + failures, 0)

    def log_constant(self, y: Array, trials: Array) -> Array:
        return poisson_peak(y) + poisson_peak(trials - y) - poisson_peak(trials)

    def score(
        self, y: Array, trials: Array, eta: np.ndarray, aux: np.ndarray, weights: np.ndarray
    ) -> Score:
        """Of the rarer outcome, whose expected count float32 can resolve."""
        flipped = 2 * y > trials
        sign, count = 1 - 2 * flipped.astype(y.dtype), y - trials * flipped
        return Score(count - sign * trials / (1 + np.exp(-sign * eta)))

    def tails(self, y: np.ndarray, trials: Array, eta: np.ndarray, aux: np.ndarray) -> Tails:
        counts = np.clip(y + 1, 0, trials + 1)
        return beta_tails(trials + 1 - counts, counts, -eta[0])

    def information(self, trials: Array, eta: np.ndarray, aux: np.ndarray) -> Array:
        return trials * sigmoid(eta) * sigmoid(-eta)

    def scale(self, observed: Observed) -> Scale:
        return of_events(observed)

    def facts(self, response: str, levels: Sequence[str]) -> dict[str, str]:
        return {"event": f"{response} = {levels[1]}"} if levels else {}

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return sigmoid(eta[0])

    def respond(self, mean: np.ndarray, trials: np.ndarray, noise: Noise) -> np.ndarray:
        """The rarer outcome is the one counted."""
        flipped, share = mean > 0.5, np.minimum(mean, 1 - mean)
        uniform = np.where(flipped, 1 - noise.uniform, noise.uniform)
        normal = np.where(flipped, -noise.normal, noise.normal)
        count = count_quantile(uniform, normal, trials * share, share, trials * np.log1p(-share))
        return abs(trials * flipped - np.minimum(count, trials))
