"""The cumulative logit: P(y ≤ k) = logistic(cₖ − η), with c₀ = 0 and `aux` the gaps to the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logit

from ergodica.backend.arrays import Array, namespace
from ergodica.families.family import Aux, Score, Summary
from ergodica.families.leveled import LeveledFamily, by_level, interval
from ergodica.families.numeric import moments
from ergodica.families.scales import Observed, Scale
from ergodica.families.special import log_sigmoid, sigmoid
from ergodica.families.tails import Tails, logistic_tails
from ergodica.files.notation import numbers_of


@dataclass(frozen=True)
class Ordinal(LeveledFamily):
    """`lowest_rank` is above 1 if the scale starts with levels that the model leaves out."""

    name, response, has_cutpoints = "ordinal", "ordered", True

    lowest_rank: int = 1

    def log_kernel(self, y: Array, trials: Array, eta: Array, aux: Aux) -> Array:
        """σ(a) − σ(b) = σ(a) σ(−b) (1 − exp(b − a)), in which nothing cancels."""
        xp, level = namespace(eta), y[..., 0].astype(int)
        gaps = xp.asarray(aux, eta.dtype).reshape(len(aux), eta.shape[-1])
        edges, widths = _edges(gaps), xp.pad(xp.log(-xp.expm1(-gaps)), [(1, 1), (0, 0)])
        below, above = log_sigmoid(edges[level + 1] - eta[0]), log_sigmoid(eta[0] - edges[level])
        return below + above + widths[level]

    def score(
        self, y: Array, trials: Array, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        level, edges = y[:, 0].astype(int), _edges(aux)
        by_upper, by_lower = sigmoid(eta - edges[level + 1]), sigmoid(edges[level] - eta)
        members = (level == np.arange(len(aux) + 2)[:, None]) * weights
        by_cutpoint = members[1:-1] @ by_upper[0] - members[2:] @ by_lower[0]  # but the first
        by_width = members[1:-1].sum(1, keepdims=True) / np.expm1(aux)
        return Score(by_lower - by_upper, aux * (by_cutpoint[::-1].cumsum(0)[::-1] + by_width))

    def tails(self, y: np.ndarray, trials: Array, eta: np.ndarray, aux: Aux) -> Tails:
        above = (y[..., 0] + 1).clip(0, len(aux) + 2).astype(int)
        return logistic_tails(_edges(aux)[above] - eta[0])

    def information(self, trials: Array, eta: np.ndarray, aux: Aux) -> Array:
        return (1 - np.sum(self.probabilities(eta, aux) ** 3, axis=0)) / 3

    def scale(self, observed: Observed) -> Scale:
        """The log odds of lying above each cutpoint."""
        return Scale(-logit(np.cumsum(observed.level_shares)[:-1]) - observed.mean_offset)

    def above(self, levels: Sequence[str]) -> Self:
        return replace(self, lowest_rank=1 + len(levels))

    def facts(self, response: str, levels: Sequence[str]) -> dict[str, str]:
        return {"order": " < ".join(levels)}

    def probabilities(self, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return np.diff(sigmoid(_edges(aux)[1:-1, None] - eta), axis=0, prepend=0, append=1)

    def summary(
        self, levels: list[str], draws: int, tail: float, rng: np.random.Generator
    ) -> Summary:
        """Levels count as their numbers, or else as their ranks from 1."""
        numbers, scores = numbers_of(levels), self.lowest_rank + np.arange(float(len(levels)))
        if numbers is not None and (np.diff(numbers) > 0).all():
            scores = numbers

        def summary(eta: np.ndarray, trials: np.ndarray, aux: Aux) -> dict[str, np.ndarray]:
            probabilities = self.probabilities(eta, aux)
            shares, (mean, sd) = (
                probabilities.mean(-1),
                moments(np.tensordot(scores, probabilities, 1)),
            )
            ends = interval(shares, scores, tail)
            return {"mean": mean, "sd": sd} | ends | by_level(shares, levels)

        return summary


def _edges(gaps: Array) -> Array:
    """The cutpoints between −∞ and ∞, so that level k lies between edges k and k + 1."""
    xp = namespace(gaps)
    zero = xp.zeros((1, gaps.shape[-1]), gaps.dtype)
    return xp.concatenate([zero - np.inf, zero, gaps.cumsum(0), zero + np.inf])
