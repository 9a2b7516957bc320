"""What a sampler may ask about its target during a step. Each driver gives its own answers."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

from ergodica.backend.arrays import Array
from ergodica.backend.random import Key

ValueAndGradient: TypeAlias = Callable[[Array], tuple[Array, Array]]


class Anchor(NamedTuple):
    """The point of a control variate, and the log density's gradient there on all rows."""

    theta: Array
    gradient: Array


class Oracle(Protocol):
    """The log density of a sampler's position, in the sampler's own coordinates."""

    def gradient(self, key: Key, position: Array, pick: Array = 0) -> Array:
        """An unbiased estimate of the gradient, from this step's batch number `pick`."""

    def exact(self, start: Array) -> tuple[ValueAndGradient, Array]:
        """A function for the log density on all rows less a baseline, and that baseline.

        A float32 total over a million rows is too coarse for a Metropolis test, and the baseline
        keeps values small around `start`.
        """

    def batch_noise(self, position: Array) -> Array:
        """The covariance of `gradient`, estimated from the spread of a uniform batch's own rows."""
