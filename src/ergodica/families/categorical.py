"""y ~ Categorical(softmax(0, η)): each level but the first has log odds against the first."""

from collections.abc import Sequence

import numpy as np

from ergodica.backend.arrays import Array, namespace, stop_gradient
from ergodica.families.family import Aux, Score, Summary
from ergodica.families.known import Known
from ergodica.families.leveled import LeveledFamily, by_level
from ergodica.families.numeric import moments
from ergodica.families.scales import ObservedResponse, Scale


class Categorical(LeveledFamily):
    name, response, links, takes_offset = "categorical", "unordered", ("logit",), False

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        xp, logits = namespace(eta), _logits(eta)
        chosen = xp.where(_indicators(y, len(logits)), logits, 0).sum(0)
        return chosen - xp.log(xp.exp(logits).sum(0))

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        return Score((_indicators(y, 1 + len(eta)) - self.probabilities(eta, aux))[1:])

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        chances = self.probabilities(eta, aux)[1:]
        return chances * (1 - chances)

    def scale(self, observed: ObservedResponse) -> Scale:
        logs = np.log(observed.level_shares)
        return Scale(logs[1:] - logs[0])

    def suffixes(self, levels: Sequence[str]) -> list[str]:
        return [f"[{level}]" for level in levels[1:]]

    def facts(self, response: str, levels: Sequence[str]) -> dict[str, str]:
        return {"reference": levels[0]}

    def probabilities(self, eta: np.ndarray, aux: Aux) -> np.ndarray:
        odds = np.exp(_logits(eta))
        return odds / odds.sum(0)

    def summary(
        self, levels: list[str], draws: int, tail: float, rng: np.random.Generator
    ) -> Summary:
        """The summary of each level's probability. The mean and interval are the likeliest's."""
        ranks = np.round(np.array([tail, 1 - tail]) * (draws - 1)).astype(int)

        def summary(eta: np.ndarray, known: Known, aux: Aux) -> dict[str, np.ndarray]:
            probabilities = self.probabilities(eta, aux)
            shares = probabilities.mean(-1)
            likeliest = probabilities[shares.argmax(0), np.arange(shares.shape[1])]
            (mean, sd), (lower, upper) = moments(likeliest), np.sort(likeliest)[:, ranks].T
            columns = {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
            return columns | by_level(shares, levels)

        return summary


def _logits(eta: Array) -> Array:
    """Every level's logit, less the largest."""
    xp = namespace(eta)
    logits = xp.concatenate([xp.zeros_like(eta[:1]), eta])
    return logits - stop_gradient(logits.max(0))


def _indicators(y: Array, levels: int) -> Array:
    return y[None] == np.arange(levels).reshape(-1, *(1,) * y.ndim)


OFFERED = [Categorical()]
