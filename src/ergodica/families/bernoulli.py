"""y ~ Bernoulli(logistic(η)), where the event is the second of two levels."""

from collections.abc import Sequence

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.families.family import OF_PROBABILITIES, Aux, Score, Summary
from ergodica.families.known import Known
from ergodica.families.leveled import LeveledFamily, interval
from ergodica.families.numeric import moments
from ergodica.families.scales import ObservedResponse, Scale, of_events
from ergodica.families.special import log_sigmoid, sigmoid


class Bernoulli(LeveledFamily):
    name, response, links = "bernoulli", "binary", OF_PROBABILITIES

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        return log_sigmoid((2 * y - 1) * eta[0])

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        sign = 2 * y - 1
        return Score(sign / (1 + np.exp(sign * eta)))

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        return sigmoid(eta) * sigmoid(-eta)

    def scale(self, observed: ObservedResponse) -> Scale:
        return of_events(observed)

    def facts(self, response: str, levels: Sequence[str]) -> dict[str, str]:
        return {"event": f"{response} = {levels[1]}"}

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return sigmoid(eta[0])

    def probabilities(self, eta: np.ndarray, aux: Aux) -> np.ndarray:
        chance = sigmoid(eta[0])
        return np.array([1 - chance, chance])

    def summary(
        self, levels: list[str], draws: int, tail: float, rng: np.random.Generator
    ) -> Summary:
        """The summary of a response that is 1 for the event, and otherwise 0."""

        def summary(eta: np.ndarray, known: Known, aux: Aux) -> dict[str, np.ndarray]:
            mean, sd = moments(sigmoid(eta[0]))
            ends = interval(np.array([1 - mean, mean]), np.arange(2.0), tail)
            return {"mean": mean, "sd": sd} | ends

        return summary


OFFERED = [Bernoulli()]
