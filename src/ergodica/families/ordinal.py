"""The cumulative model: P(y ≤ k) = F(cₖ − η), with c₀ = 0 and `aux` the gaps to the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logit

from ergodica.backend.arrays import Array, namespace
from ergodica.families.family import Aux, Score, Summary
from ergodica.families.known import Known
from ergodica.families.leveled import LeveledFamily, by_level, interval
from ergodica.families.links import LATENT
from ergodica.families.numeric import moments
from ergodica.families.scales import ObservedResponse, Scale
from ergodica.families.special import log_sigmoid, sigmoid
from ergodica.families.tails import between_slopes, log_between
from ergodica.files.notation import numbers_of

FAR = 1e4  # stands for an infinite edge, where a derivative must be finite


@dataclass(frozen=True)
class Ordinal(LeveledFamily):
    """F is the inverse of the `link`.

    `lowest_rank` is above 1 if the scale starts with levels that the model leaves out.
    """

    name, response, links, has_cutpoints = "ordinal", "ordered", tuple(LATENT), True

    link: str = "logit"
    lowest_rank: int = 1

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        xp, level = namespace(eta), y[..., 0].astype(int)
        edges = _edges(xp.asarray(aux, eta.dtype).reshape(len(aux), eta.shape[-1]), FAR)
        return log_between(*(LATENT[self.link].log_odds(edges[level + i] - eta[0]) for i in (0, 1)))

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        level, edges, latent = y[:, 0].astype(int), _edges(aux, FAR), LATENT[self.link]
        ends, slopes = zip(
            *(latent.linearised(edges[level + i] - eta[0]) for i in (0, 1)), strict=True
        )
        by_lower, by_upper = map(np.multiply, between_slopes(*ends), slopes)
        members = (level == np.arange(len(aux) + 2)[:, None]) * weights
        by_cutpoint = members[1:-1] @ by_upper + members[2:] @ by_lower  # but the first
        return Score(-(by_lower + by_upper)[None], aux * by_cutpoint[::-1].cumsum(0)[::-1])

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        densities = np.exp(LATENT[self.link].log_density(_edges(aux)[1:-1, None] - eta))
        slopes = np.diff(densities, axis=0, prepend=0, append=0)
        return np.sum(slopes**2 / self.probabilities(eta, aux).clip(1e-15), axis=0)

    def scale(self, observed: ObservedResponse) -> Scale:
        """Minus each cutpoint, as the shares of the levels would have it."""
        below = logit(np.cumsum(observed.level_shares)[:-1])
        return Scale(-LATENT[self.link].quantile(below) - observed.mean_offset)

    def written_for(self, link: str) -> "Ordinal":
        return Ordinal(link, self.lowest_rank)

    def above(self, levels: Sequence[str]) -> Self:
        return replace(self, lowest_rank=1 + len(levels))

    def facts(self, response: str, levels: Sequence[str]) -> dict[str, str]:
        return ({"link": self.link} if self.link != "logit" else {}) | {"order": " < ".join(levels)}

    def probabilities(self, eta: np.ndarray, aux: Aux) -> np.ndarray:
        below = sigmoid(LATENT[self.link].log_odds(_edges(aux)[1:-1, None] - eta))
        return np.diff(below, axis=0, prepend=0, append=1)

    def scores(self, levels: list[str]) -> np.ndarray:
        """The levels' own numbers if they are increasing numbers, or else their ranks from 1."""
        if (numbers := numbers_of(levels)) is not None and (np.diff(numbers) > 0).all():
            return numbers
        return self.lowest_rank + np.arange(float(len(levels)))

    def summary(
        self, levels: list[str], draws: int, tail: float, rng: np.random.Generator
    ) -> Summary:
        scores = self.scores(levels)

        def summary(eta: np.ndarray, known: Known, aux: Aux) -> dict[str, np.ndarray]:
            probabilities = self.probabilities(eta, aux)
            shares = probabilities.mean(-1)
            mean, sd = moments(np.tensordot(scores, probabilities, 1))
            ends = interval(shares, scores, tail)
            return {"mean": mean, "sd": sd} | ends | by_level(shares, levels)

        return summary


class LogisticOrdinal(Ordinal):
    """With the logit link a level's width in log odds is its gap, which saves most of the work."""

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        """σ(a) − σ(b) = σ(a) σ(−b) (1 − exp(b − a)), in which nothing cancels."""
        xp, level = namespace(eta), y[..., 0].astype(int)
        gaps = xp.asarray(aux, eta.dtype).reshape(len(aux), eta.shape[-1])
        edges, widths = _edges(gaps), xp.pad(xp.log(-xp.expm1(-gaps)), [(1, 1), (0, 0)])
        below, above = log_sigmoid(edges[level + 1] - eta[0]), log_sigmoid(eta[0] - edges[level])
        return below + above + widths[level]

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        level, edges = y[:, 0].astype(int), _edges(aux)
        by_upper, by_lower = sigmoid(eta - edges[level + 1]), sigmoid(edges[level] - eta)
        members = (level == np.arange(len(aux) + 2)[:, None]) * weights
        by_cutpoint = members[1:-1] @ by_upper[0] - members[2:] @ by_lower[0]  # but the first
        by_width = members[1:-1].sum(1, keepdims=True) / np.expm1(aux)
        return Score(by_lower - by_upper, aux * (by_cutpoint[::-1].cumsum(0)[::-1] + by_width))


def _edges(gaps: Array, far: float = np.inf) -> Array:
    """The cutpoints between −far and far, so that level k lies between edges k and k + 1."""
    xp = namespace(gaps)
    zero = xp.zeros((1, gaps.shape[-1]), gaps.dtype)
    return xp.concatenate([zero - far, zero, gaps.cumsum(0), zero + far])


OFFERED = [LogisticOrdinal()]
