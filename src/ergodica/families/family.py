"""The interface of a family of response.

Arrays have points or draws along their last axis. `y` and the arrays of `known` have axes (..., 1).
`eta`, the linear predictor, has axes (output, ..., point).

`aux` has an array for each further parameter: the family's `parameters`, or the gaps between its
cutpoints. Each is the exponential of a linear predictor, so a chance is held as its odds. It has
axes (point,) if it is the same in every row, and otherwise (row, point).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.errors import SettingError
from ergodica.families.distributions import Prior
from ergodica.families.known import Known
from ergodica.families.scales import ObservedResponse, Scale

Aux: TypeAlias = Any
"""A sequence of arrays, which may be one array."""

Summary: TypeAlias = Callable[[np.ndarray, Known, Aux], dict[str, np.ndarray]]
"""From some rows' `eta`, `known` and `aux` to their columns of `predict_table`."""

Kind: TypeAlias = Literal[
    "numbers", "positive", "non-negative", "proportions", "counts", "binary", "unordered", "ordered"
]

OF_NUMBERS = ("identity", "log")
OF_POSITIVE_MEANS = ("log", "identity")
OF_PROBABILITIES = ("logit", "probit", "cloglog", "log", "identity")


class Score(NamedTuple):
    """The log density's derivatives: each row's in `eta`, and those in the logarithms of `aux`.

    The latter are each row's if the parameter has an axis of rows, even one of length 1, and
    otherwise the weighted sum of the rows'.
    """

    eta: np.ndarray
    log_aux: Aux = ()

    @classmethod
    def of(cls, slopes: Sequence[np.ndarray], weights: np.ndarray, aux: Aux) -> "Score":
        """The score, from each row's derivatives in a single `eta` and in each of log `aux`."""
        pairs = zip(slopes[1:], aux, strict=True)
        return cls(slopes[0][None], [gathered(by_row, weights, own) for by_row, own in pairs])


def gathered(
    by_row: np.ndarray, weights: np.ndarray, parameter: np.ndarray, shared: Array = 0.0
) -> np.ndarray:
    """A parameter's entry of `Score.log_aux`, where each row's score is `by_row + shared`."""
    if parameter.ndim > 1:
        return by_row + np.asarray(shared, by_row.dtype)
    return weights @ by_row + weights.sum() * shared


class Family(ABC):
    """A distribution of the response, given a linear predictor. It is immutable.

    Attributes:
        response: the kind of column that it takes.
        links: the links that it may have. Its methods are written for the first.
        dispersion: the name of its positive parameter, if it has one. Its link is the log.
        chance: the name of its chance of a zero, if it has one. Its link is the logit.
        information_power: the power of the dispersion to which `information` is proportional.
        is_location_scale: whether the response is in the predictor's units, and is standardised.
        is_least_squares: whether the log density is linear in (y − η)², so that sums of squares
            are sufficient.
        has_cdf: whether it has `log_odds`, and so can be censored and truncated.
        has_edge: whether some values of the predictor give an impossible mean.
        uniforms: how many uniform numbers a simulation takes.
        first_priors: the first release's defaults, where they differ, for its checkpoints.
    """

    name: str
    response: Kind
    links: tuple[str, ...]
    dispersion: str | None = None
    chance: str | None = None
    information_power: int = 0
    is_location_scale: bool = False
    is_least_squares: bool = False
    has_trials: bool = False
    needs_trials: bool = False
    takes_offset: bool = True
    has_cutpoints: bool = False
    has_cdf: bool = False
    has_edge: bool = False
    uniforms: int = 2
    first_priors: Mapping[str, str] = MappingProxyType({})

    @property
    def parameters(self) -> list[str]:
        """The names of its parameters beside the mean, in the order of `aux`."""
        return [name for name in (self.dispersion, self.chance) if name]

    @property
    def is_count(self) -> bool:
        """Whether the response is a count of events or of successes."""
        return self.response in ("counts", "binary")

    def log_density(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        """Each row's normalised log density, in NumPy or JAX. It is accurate in float32."""
        return self.log_kernel(y, known, eta, aux) + self.log_constant(y, known)

    @abstractmethod
    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        """`log_density` without `log_constant`, the part that no parameter changes."""

    def log_constant(self, y: Array, known: Known) -> Array:
        return 0.0

    @abstractmethod
    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        """The derivatives of `log_density`, in NumPy, on one axis of rows."""

    def slopes(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> list[np.ndarray]:
        """Each row's derivatives in `eta` and in each of log `aux`, as `Score.of` takes them."""
        by_row = [np.atleast_2d(own) for own in aux]
        score = self.score(y, known, eta, by_row, np.ones(len(y), eta.dtype))
        return [score.eta[0], *score.log_aux]

    @abstractmethod
    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        """Each row's expected curvature in each output of `eta`, against which it broadcasts.

        It only shapes the coordinates that are sampled, so an approximation will do.
        """

    @abstractmethod
    def scale(self, observed: ObservedResponse) -> Scale:
        """The linear predictor's typical value and spread, for the default priors and the start."""

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        """The expected response, or the chance of the event, without the axis of outputs."""
        raise TypeError(f"The family {self.name} has a probability for each level, and no mean.")

    @abstractmethod
    def simulate(self, known: Known, eta: np.ndarray, aux: Aux, uniforms: np.ndarray) -> np.ndarray:
        """A response for each row and draw, or its position among the levels."""

    @abstractmethod
    def summary(
        self, levels: list[str], draws: int, tail: float, rng: np.random.Generator
    ) -> Summary:
        """A function that summarises predictions. Its intervals leave `tail` beyond each end."""

    def dispersion_prior(self, observed: ObservedResponse, unit: float) -> Prior:
        """The dispersion's default prior, given the `unit` of `scale`.

        This one is worth two rows.
        """
        return Prior.parse("HalfCauchy(10)")

    def encoded(self, y: np.ndarray) -> np.ndarray:
        """The responses in a form that keeps its precision in float32. The density takes either."""
        return y

    def with_df(self, df: float) -> "Family":
        raise SettingError(f"df is for the family student, but the family is {self.name}.")

    def in_units(self, unit: float) -> "Family":
        """The family for a predictor that is divided by `unit` while the response is not."""
        return self

    def written_for(self, link: str) -> "Family | None":
        """The family with another link, if converting `eta` would not give it. Otherwise None."""
        return None

    def above(self, levels: Sequence[str]) -> Self:
        """The family for an ordinal scale that starts with these levels, which the model omits."""
        return self

    def suffixes(self, levels: Sequence[str]) -> list[str]:
        """What each output adds to the names of its parameters."""
        return [""]

    def facts(self, response: str, levels: Sequence[str]) -> dict[str, str]:
        """How the response was coded, in words, such as which level is the event."""
        return {}

    def labelled(self, values: np.ndarray, levels: list[str]) -> Any:
        """Responses as users see them."""
        return values


class DerivedFamily(Family):
    """A family made from a `base`, which supplies its attributes and default methods."""

    def __init__(self, base: Family) -> None:
        self.base = base
        vars(self).update({name: getattr(base, name) for name in Family.__annotations__})
        self.is_least_squares, self.first_priors = False, {}

    def log_constant(self, y: Array, known: Known) -> Array:
        return self.base.log_constant(y, known)

    def scale(self, observed: ObservedResponse) -> Scale:
        return self.base.scale(observed)

    def dispersion_prior(self, observed: ObservedResponse, unit: float) -> Prior:
        return self.base.dispersion_prior(observed, unit)

    def encoded(self, y: np.ndarray) -> np.ndarray:
        return self.base.encoded(y)

    def facts(self, response: str, levels: Sequence[str]) -> dict[str, str]:
        return self.base.facts(response, levels)

    def labelled(self, values: np.ndarray, levels: list[str]) -> Any:
        return self.base.labelled(values, levels)
