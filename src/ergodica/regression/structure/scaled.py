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
    """The log sd of each run of coefficients, with axes (run, point)."""
    pull_back: Callable[[np.ndarray], np.ndarray]
    """Takes a gradient in the values, and returns that in `hyper`."""


class ScaledTerm(ABC):
    """A smooth or a horseshoe. It has `GroupTerm`'s methods, and its `hyper` parameters are logs.

    Attributes:
        hyper_names: the names of the `hyper` parameters.
        own_names: the names of the coefficients that are leaves of this term.
        run: how many neighbouring coefficients share an sd.
        hyper_priors: for each output, the priors of exp(`hyper`).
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
        """The log sds at one output's `hyper`, with points on the last axis, in NumPy or JAX."""

    @abstractmethod
    def floors(self, output: int, hyper: np.ndarray, information: np.ndarray) -> np.ndarray:
        """For each of `hyper`, the value below which the likelihood is flat in it.

        The data's `information` has axes (run, coefficient).
        """

    @abstractmethod
    def slots(self) -> list[PriorSlot]: ...

    @abstractmethod
    def set_priors(self, priors: list[Prior]) -> None:
        """Take a prior for each of `slots`."""

    @abstractmethod
    def report_scales(self, logs: np.ndarray, hyper: np.ndarray) -> Iterator[LabelledArray]:
        """The sds as written, in arrays with axes (label, draw). `logs` come from `log_sds`."""

    @abstractmethod
    def report_effects(self, effects: np.ndarray) -> Iterator[LabelledArray]:
        """The coefficients as written, from sampled ones with axes (output, coefficient, draw)."""

    @property
    def governed(self) -> Any:
        """About how many independent draws each of `hyper` is estimated from."""
        return self.run

    @property
    def start(self) -> np.ndarray:
        return np.zeros((len(self.suffixes), len(self.hyper_names)))

    def params(self, hyper: np.ndarray) -> dict[str, Any]:
        """Its leaves of `params`, starting at `hyper`."""
        own = {f"{self.key}.z": real(len(self.suffixes), self.size)} if self.size else {}
        return {f"{self.key}.scales": hyper[..., 0]} | own

    def hyper(self, leaves: dict[str, Array]) -> Array:
        """Its `hyper` parameters, with axes (output, parameter, point)."""
        return leaves[f"{self.key}.scales"]

    def z(self, leaves: dict[str, Array]) -> Array:
        """Its coefficients' sampled coordinates, with axes (output, coefficient, point)."""
        return leaves.get(f"{self.key}.z", self.hyper(leaves)[:, :0])

    def leaves(self, hyper: np.ndarray, z: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `hyper` and `z`."""
        return {f"{self.key}.scales": hyper, f"{self.key}.z": z}

    def coordinate_names(self) -> dict[str, list[str]]:
        """The names of its coordinates, by leaf of `params`."""
        return {
            f"{self.key}.{leaf}": [name + suffix for suffix in self.suffixes for name in own]
            for leaf, own in [("scales", self.hyper_names), ("z", self.own_names)]
        }

    def log_sds(self, hyper: np.ndarray) -> np.ndarray:
        """`hyper` in float64, with axes (output, parameter, draw), for `report_scales`."""
        return hyper.astype(float)

    def log_prior_integral(self) -> float:
        """The log normalising constant of its sds' and coefficients' priors, for all outputs."""
        normals = self.run * len(self.sds_at(self.start[0, :, None]).values) * LOG_ROOT_TWO_PI
        return sum(normals + prior.log_integral(lowest=0) for prior in self.hyper_priors)

    def precision(self, hyper: np.ndarray) -> np.ndarray:
        """Each run's prior precision at one output's `hyper`, as a `BlockPrior` holds it."""
        return np.exp(-2 * self.sds_at(hyper[:, None]).values)[..., None]


def least_log_sd(information: np.ndarray, prior_precision: Any) -> np.ndarray:
    """The log of the least sd that the data, or else the prior, can tell from zero.

    The coefficients that share the sd are along the last axis of `information`.
    """
    return -np.log((information**2).sum(-1) + prior_precision**2) / 4
