"""Families whose responses are numbers. Their predictive intervals come from simulation.

A simulation is a function of two uniform numbers, so stratified ones can stand in for random ones.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

from ergodica.families.family import Aux, Family, Summary

TAIL_SIMULATIONS = 100  # how many lie beyond each end of an interval
FEWEST_SIMULATIONS, MOST_SIMULATIONS = 2_000, 100_000


class Noise(NamedTuple):
    """What a simulation needs beside the expected response."""

    uniform: np.ndarray
    normal: np.ndarray
    """The normal quantile of `uniform`."""
    spread: np.ndarray
    """Added to or multiplied with the expected response."""


class NumericFamily(Family):
    @abstractmethod
    def mean(self, eta: np.ndarray) -> np.ndarray:
        """The inverse link: the expected response of one trial, without the axis of outputs."""

    @abstractmethod
    def respond(self, mean: np.ndarray, trials: np.ndarray, noise: Noise) -> np.ndarray:
        """The response under this noise."""

    def spread(self, uniform: np.ndarray, aux: Aux) -> np.ndarray:
        """The part of the noise that depends on the dispersion, and not on the row."""
        return np.ones(())

    def simulate(
        self, trials: np.ndarray, eta: np.ndarray, aux: Aux, uniforms: np.ndarray
    ) -> np.ndarray:
        return self.respond(self.mean(eta), trials, self._noise(uniforms, aux))

    def summary(
        self, levels: list[str], draws: int, tail: float, rng: np.random.Generator
    ) -> Summary:
        """All rows share one stratified sample of noise, so a row's interval is its own."""
        wanted = np.clip(TAIL_SIMULATIONS / tail, FEWEST_SIMULATIONS, MOST_SIMULATIONS)
        rank = max(1, round(wanted * tail))
        count = round(rank / tail) - 1
        chosen = np.arange(count) * draws // count
        uniforms = [rng.permutation(np.arange(1, count + 1) / (count + 1)) for _ in range(2)]
        noise = None

        def summary(eta: np.ndarray, trials: np.ndarray, aux: Aux) -> dict[str, np.ndarray]:
            nonlocal noise
            if noise is None or any(own.ndim > 1 for own in aux):
                noise = self._noise(np.array(uniforms), [own[..., chosen] for own in aux])
            expected = self.mean(eta)
            simulated = self.respond(expected.take(chosen, axis=1), trials, noise)
            simulated.sort(axis=1)
            mean, sd = moments(expected)
            columns = {"mean": trials[:, 0] * mean, "sd": trials[:, 0] * sd}
            columns |= {"lower": simulated[:, rank - 1], "upper": simulated[:, count - rank]}
            return columns | ({"probability": mean} if self.has_trials else {})

        return summary

    def _noise(self, uniforms: np.ndarray, aux: Aux) -> Noise:
        return Noise(uniforms[0], special.ndtri(uniforms[0]), self.spread(uniforms[1], aux))


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean and sd over the draws."""
    mean = values.mean(1)
    deviations = values - mean[:, None]
    return mean, np.sqrt(np.vecdot(deviations, deviations) / max(values.shape[1] - 1, 1))
