"""Families whose responses are levels, coded from 0. Their predictions need no simulation."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from ergodica.families.family import Family
from ergodica.families.known import Known


class LeveledFamily(Family):
    @abstractmethod
    def probabilities(self, eta: np.ndarray, aux: np.ndarray) -> np.ndarray:
        """Each level's probability, along the first axis."""

    def scores(self, levels: list[str]) -> np.ndarray:
        """The number that stands for each level."""
        return np.arange(float(len(levels)))

    def simulate(
        self, known: Known, eta: np.ndarray, aux: np.ndarray, uniforms: np.ndarray
    ) -> np.ndarray:
        return (self.probabilities(eta, aux).cumsum(0)[:-1] < uniforms[0]).sum(0)

    def labelled(self, values: np.ndarray, levels: list[str]) -> Any:
        ordered = self.response == "ordered"
        return pd.Categorical.from_codes(values.astype(int), pd.Index(levels), ordered)


def interval(shares: np.ndarray, scores: np.ndarray, tail: float) -> dict[str, np.ndarray]:
    """The central interval of a new response's score, where levels have these probabilities."""
    lower, upper = (scores[(shares.cumsum(0)[:-1] < end).sum(0)] for end in (tail, 1 - tail))
    return {"lower": lower, "upper": upper}


def by_level(shares: np.ndarray, levels: list[str]) -> dict[str, np.ndarray]:
    columns = {f"p[{level}]": share for level, share in zip(levels, shares, strict=True)}
    return columns | {"likeliest": np.array(levels, object)[shares.argmax(0)]}
