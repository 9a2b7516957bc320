"""Everything that fixes how chains move."""

from dataclasses import dataclass

import numpy as np

from ergodica.geometry.preconditioner import Frame
from ergodica.posterior.batches import Batches
from ergodica.posterior.oracle import Anchor
from ergodica.samplers.base import Sampler


@dataclass(frozen=True)
class Setup:
    """A sampler with a step size, its coordinates, and where its gradients come from."""

    sampler: Sampler
    frame: Frame | None = None
    anchor: Anchor | None = None
    batches: Batches | None = None
    rough: bool = False
    """Whether its gradients are known to be too noisy for anything but finding the way."""
    network: bool = False
    """Whether theta is a neural network's weights."""

    def theta(self, position: np.ndarray) -> np.ndarray:
        return position if self.frame is None else self.frame.theta(position)

    def position(self, theta: np.ndarray) -> np.ndarray:
        return theta if self.frame is None else self.frame.whiten(theta)
