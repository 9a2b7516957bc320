"""Everything that fixes how walkers move, and the interface of the loops that move them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from ergodica.backend.arrays import Array
from ergodica.geometry.transforms import Identity, Transform
from ergodica.posterior.batches import Batches
from ergodica.posterior.oracle import Anchor
from ergodica.posterior.protocol import Posterior
from ergodica.recipe.recipe import Variables
from ergodica.samplers.base import Info, Sampler, State

NEVER = 2**31 - 1


class Walkers(NamedTuple):
    """All the walkers between two steps. Every array's first axis is the walker."""

    state: State
    failure: Array
    """The step at which the position stopped being finite, or NEVER, and in which coordinate."""
    info: Info
    """The last step's info, with flags and `passes` accumulated since the last draw."""

    @classmethod
    def before_any_step(cls, position: np.ndarray, auxiliary: Variables) -> "Walkers":
        """Walkers at the rows of `position`, whose info has no entries yet."""
        count = len(position)
        state = State(position, auxiliary, np.zeros(count, np.int32))
        return cls(state, np.tile(np.array([NEVER, 0], np.int32), (count, 1)), {})


class Draws(NamedTuple):
    """Theta and each step's info, with leading axes (walker or chain, draw)."""

    theta: np.ndarray
    stats: dict[str, np.ndarray]

    def at(self, draws: slice) -> "Draws":
        return Draws(self.theta[:, draws], {name: x[:, draws] for name, x in self.stats.items()})


class Driver(Protocol):
    """A loop over a sampler's `advance`. A step's randomness depends only on the seed and the
    step's number, so a run does not depend on how it is cut into calls."""

    def start(self, position: np.ndarray, step: int) -> Walkers:
        """Walkers at the rows of `position`, whose next step has this number."""

    def advance(
        self, sampler: Sampler, walkers: Walkers, first: int, last: int, due: np.ndarray
    ) -> tuple[Walkers, Draws, int]:
        """Take steps from number `first` towards `last`, with a draw after each count in `due`.

        Returns the walkers, their draws, and the count of steps that was reached.
        """


@dataclass(frozen=True)
class Setup:
    """A sampler with a step size, its loop, its coordinates, and where its gradients come from.

    Attributes:
        driver: makes the loop from a posterior, this setup, a seed and a number of walkers.
        prior_weight: the power to which a network's prior is raised.
    """

    sampler: Sampler
    driver: Callable[[Posterior, "Setup", int, int], Driver]
    transform: Transform = field(default_factory=Identity)
    anchor: Anchor | None = None
    batches: Batches | None = None
    prior_weight: float = 1.0


def accumulating(info: Info) -> list[str]:
    """The entries of a step's info that must not be lost when steps are thinned away."""
    return [name for name, value in info.items() if name == "passes" or value.dtype == bool]
