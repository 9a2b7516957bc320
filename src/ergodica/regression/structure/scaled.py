"""Blocks of coefficients that are independent normals, given sds that are learnt."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.families.distributions import IndependentPriors, Prior
from ergodica.families.special import LOG_ROOT_TWO_PI
from ergodica.regression.structure.priors import PriorSlot
from ergodica.target.labelled import LabelledArray
from ergodica.target.supports import real


class LogSds(NamedTuple):
    values: Array
    """With axes (run, point)."""
    pull_back: Callable[[np.ndarray], np.ndarray]
    """From a gradient in them to one in `hyper`."""


class ScaledTerm(ABC):
    """It serves wherever a `GroupTerm` does. Its `hyper` parameters are logs of positive numbers.

    Attributes:
        hyper_names: what they are called.
        own_names: those of the coefficients whose z are leaves of this term.
        run: how many neighbouring coefficients share an sd.
        hyper_priors: for each output, the priors of the positive numbers.
    """

    hyper_priors: list[IndependentPriors]

    def __init__(
        self,
        key: str,
        suffixes: Sequence[str],
        hyper_names: list[str],
        own_names: list[str],
        run: int,
    ) -> None:
        self.key, self.suffixes, self.run = key, suffixes, run
        self.hyper_names, self.own_names, self.size = hyper_names, own_names, len(own_names)

    @abstractmethod
    def sds_at(self, hyper: Array) -> LogSds:
        """For one output's `hyper`, with points on the last axis, in NumPy or JAX."""

    @abstractmethod
    def floors(self, output: int, hyper: np.ndarray, information: np.ndarray) -> np.ndarray:
        """Below which the posterior of each of `hyper` is only its prior's tail.

        The data's `information` has axes (run, coefficient).
        """

    @abstractmethod
    def slots(self) -> list[PriorSlot]: ...

    @abstractmethod
    def set_priors(self, priors: list[Prior]) -> None:
        """One for each of `slots`."""

    @abstractmethod
    def report_scales(self, logs: np.ndarray, hyper: np.ndarray) -> Iterator[LabelledArray]:
        """In arrays with axes (label, draw), from `log_sds`."""

    @abstractmethod
    def report_effects(self, effects: np.ndarray) -> Iterator[LabelledArray]:
        """The same, from coefficients with axes (output, coefficient, draw)."""

    @property
    def governed(self) -> Any:
        """About how many independent draws each of `hyper` is estimated from."""
        return self.run

    @property
    def start(self) -> np.ndarray:
        return np.zeros((len(self.suffixes), len(self.hyper_names)))

    def params(self, hyper: np.ndarray) -> dict[str, Any]:
        """Its leaves, starting at `hyper`."""
        own = {f"{self.key}.z": real(len(self.suffixes), self.size)} if self.size else {}
        return {f"{self.key}.scales": hyper[..., 0]} | own

    def hyper(self, leaves: dict[str, Array]) -> Array:
        """With axes (output, parameter, point), from leaves with points on their last axis."""
        return leaves[f"{self.key}.scales"]

    def z(self, leaves: dict[str, Array]) -> Array:
        """With axes (output, coefficient, point)."""
        return leaves.get(f"{self.key}.z", self.hyper(leaves)[:, :0])

    def leaves(self, hyper: np.ndarray, z: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `hyper` and `z`."""
        return {f"{self.key}.scales": hyper, f"{self.key}.z": z}

    def coordinate_names(self) -> dict[str, list[str]]:
        """By leaf of `params`."""
        return {
            f"{self.key}.{leaf}": [name + suffix for suffix in self.suffixes for name in own]
            for leaf, own in [("scales", self.hyper_names), ("z", self.own_names)]
        }

    def log_sds(self, hyper: np.ndarray) -> np.ndarray:
        """What it reports from, with axes (output, parameter, draw): `hyper` in float64."""
        return hyper.astype(float)

    def log_prior_integral(self) -> float:
        """Of the kernels of `hyper_priors` and of the coefficients, over all the outputs."""
        normals = self.run * len(self.sds_at(self.start[0, :, None]).values) * LOG_ROOT_TWO_PI
        return sum(normals + prior.log_integral(lowest=0) for prior in self.hyper_priors)

    def precision(self, hyper: np.ndarray) -> np.ndarray:
        """The prior's, as `Effects` has it, at one output's `hyper`."""
        return np.exp(-2 * self.sds_at(hyper[:, None]).values)[..., None]


def least_log_sd(information: np.ndarray, prior_precision: Any) -> np.ndarray:
    """The least that the data, or else the prior, can tell from zero. Sums over the last axis."""
    return -np.log((information**2).sum(-1) + prior_precision**2) / 4
