"""What a family of response must say about itself.

Arrays have points or draws along their last axis. `y` and `trials` have axes (..., 1). `eta`, the
linear predictor, has axes (output, ..., point).

`aux` has an array for each further parameter: the family's `parameters`, or the gaps between its
cutpoints. Each is the exponential of a linear predictor, so a chance is held as its odds. It has
axes (point,) if it is the same in every row, and otherwise (row, point).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.families.distributions import Prior
from ergodica.families.scales import Observed, Scale
from ergodica.families.tails import Tails

Aux: TypeAlias = Any
"""A sequence of arrays, which may be one array."""

Summary: TypeAlias = Callable[[np.ndarray, np.ndarray, Aux], dict[str, np.ndarray]]
"""From some rows' `eta`, `trials` and `aux` to their columns of `predict_table`."""


class Score(NamedTuple):
    """The log density's derivatives: each row's in `eta`, and those in the logarithms of `aux`.

    The latter are each row's if the parameter has an axis of rows, even one of length 1, and
    otherwise the weighted sum of the rows'.
    """

    eta: np.ndarray
    log_aux: Aux = ()


def gathered(
    by_row: np.ndarray, weights: np.ndarray, parameter: np.ndarray, shared: Array = 0.0
) -> np.ndarray:
    """A parameter's entry of `Score.log_aux`, where each row's score is `by_row + shared`."""
    if parameter.ndim > 1:
        return by_row + np.asarray(shared, by_row.dtype)
    return weights @ by_row + weights.sum() * shared


@dataclass(frozen=True)
class Family(ABC):
    """A distribution of the response, given a linear predictor.

    Attributes:
        response: the kind of column that it takes.
        dispersion: the name of its positive parameter, if it has one. Its link is the log.
        chance: the name of its chance of a zero, if it has one. Its link is the logit.
        information_power: the power of the dispersion to which `information` is proportional.
        is_location_scale: whether the response is in the predictor's units, and is standardised.
        is_least_squares: whether the log density is linear in (y − η)², so that sums of squares
            are sufficient.
    """

    name: ClassVar[str]
    response: ClassVar[Literal["numbers", "positive", "counts", "binary", "unordered", "ordered"]]
    dispersion: ClassVar[str | None] = None
    chance: ClassVar[str | None] = None
    information_power: ClassVar[int] = 0
    is_location_scale: ClassVar[bool] = False
    is_least_squares: ClassVar[bool] = False
    has_trials: ClassVar[bool] = False
    takes_offset: ClassVar[bool] = True
    has_cutpoints: ClassVar[bool] = False

    @property
    def parameters(self) -> list[str]:
        """Those beside the mean that may have formulas, in the order of `aux`."""
        return [name for name in (self.dispersion, self.chance) if name]

    def log_density(self, y: Array, trials: Array, eta: Array, aux: Aux) -> Array:
        """Normalised, in NumPy or JAX, and accurate in float32."""
        return self.log_kernel(y, trials, eta, aux) + self.log_constant(y, trials)

    @abstractmethod
    def log_kernel(self, y: Array, trials: Array, eta: Array, aux: Aux) -> Array:
        """`log_density` less `log_constant`, which a sampler has no need of."""

    def log_constant(self, y: Array, trials: Array) -> Array:
        return 0.0

    def log_cdf(self, y: np.ndarray, trials: Array, eta: np.ndarray, aux: Aux) -> np.ndarray:
        """log P(Y ≤ y), in NumPy and float64. A count or a level must be a whole number."""
        return self.tails(y, trials, eta, aux).lower

    def log_survival(self, y: np.ndarray, trials: Array, eta: np.ndarray, aux: Aux) -> np.ndarray:
        """log P(Y > y), likewise."""
        return self.tails(y, trials, eta, aux).upper

    def tails(self, y: np.ndarray, trials: Array, eta: np.ndarray, aux: Aux) -> Tails:
        """`log_cdf` and `log_survival` together, each accurate however far out y is."""
        raise TypeError(f"The responses of the family {self.name} have no order.")

    @abstractmethod
    def score(
        self, y: Array, trials: Array, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        """The derivatives of `log_density`, in NumPy, on one axis of rows."""

    @abstractmethod
    def information(self, trials: Array, eta: np.ndarray, aux: Aux) -> Array:
        """Each row's expected curvature in each output of `eta`, against which it broadcasts."""

    @abstractmethod
    def scale(self, observed: Observed) -> Scale:
        """Where the linear predictor lies, for the default priors and the start."""

    @abstractmethod
    def simulate(
        self, trials: np.ndarray, eta: np.ndarray, aux: Aux, uniforms: np.ndarray
    ) -> np.ndarray:
        """A response for each row and draw, or its position among the levels, from two uniforms."""

    @abstractmethod
    def summary(
        self, levels: list[str], draws: int, tail: float, rng: np.random.Generator
    ) -> Summary:
        """How to summarise predictions, with `tail` of the probability past each interval's end."""

    def dispersion_prior(self, observed: Observed, unit: float) -> Prior:
        """The default, where `unit` is that of `scale`."""
        raise TypeError(f"The family {self.name} has no dispersion.")

    def above(self, levels: Sequence[str]) -> Self:
        """For a response whose scale starts with these levels, which the model leaves out."""
        return self

    def suffixes(self, levels: Sequence[str]) -> list[str]:
        """What each output adds to the names of its parameters."""
        return [""]

    def facts(self, response: str, levels: Sequence[str]) -> dict[str, str]:
        """What a reader must know of how the response's levels were taken."""
        return {}

    def labelled(self, values: np.ndarray, levels: list[str]) -> Any:
        """Responses as users see them."""
        return values
