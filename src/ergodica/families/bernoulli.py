"""y ~ Bernoulli(logistic(η)), where the event is the second of two levels."""

from collections.abc import Sequence

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.families.family import Aux, Score, Summary
from ergodica.families.leveled import LeveledFamily, interval
from ergodica.families.numeric import moments
from ergodica.families.scales import Observed, Scale, of_events
from ergodica.families.special import log_sigmoid, sigmoid
from ergodica.families.tails import Tails, logistic_tails


class Bernoulli(LeveledFamily):
    name, response = "bernoulli", "binary"

    def log_kernel(self, y: Array, trials: Array, eta: Array, aux: Aux) -> Array:
        return log_sigmoid((2 * y - 1) * eta[0])

    def score(
        self, y: Array, trials: Array, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        sign = 2 * y - 1
        return Score(sign / (1 + np.exp(sign * eta)))

    def tails(self, y: np.ndarray, trials: Array, eta: np.ndarray, aux: Aux) -> Tails:
        return logistic_tails(np.select([y < 0, y < 1], [-np.inf, -eta[0]], np.inf))

    def information(self, trials: Array, eta: np.ndarray, aux: Aux) -> Array:
        return sigmoid(eta) * sigmoid(-eta)

    def scale(self, observed: Observed) -> Scale:
        return of_events(observed)

    def facts(self, response: str, levels: Sequence[str]) -> dict[str, str]:
        return {"event": f"{response} = {levels[1]}"}

    def probabilities(self, eta: np.ndarray, aux: Aux) -> np.ndarray:
        chance = sigmoid(eta[0])
        return np.array([1 - chance, chance])

    def summary(
        self, levels: list[str], draws: int, tail: float, rng: np.random.Generator
    ) -> Summary:
        """The event counts as 1."""

        def summary(eta: np.ndarray, trials: np.ndarray, aux: Aux) -> dict[str, np.ndarray]:
            mean, sd = moments(sigmoid(eta[0]))
            ends = interval(np.array([1 - mean, mean]), np.arange(2.0), tail)
            return {"mean": mean, "sd": sd} | ends

        return summary
