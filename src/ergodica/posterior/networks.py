"""What the warm-up of a neural network, and the loop over tensors, need of a posterior."""

from abc import abstractmethod
from typing import Any

from ergodica.backend.arrays import Array
from ergodica.backend.random import Key
from ergodica.backend.resources import Backend
from ergodica.backend.trees import PyTree
from ergodica.posterior.protocol import Posterior
from ergodica.target.layers import Layers
from ergodica.target.model import Model
from ergodica.target.table import Rows


class LayeredPosterior(Posterior):
    """A posterior whose model may be a neural network."""

    @abstractmethod
    def layers(self) -> Layers:
        """What one row's likelihood does with the parameters."""

    @abstractmethod
    def batch_gradient(self, theta: Array, rows: Rows, prior_weight: float) -> Array:
        """At one theta, the gradient of the weighted log likelihoods and the weighted log prior."""


class TensorPosterior(LayeredPosterior):
    """One that PyTorch computes. Given tensors, `batch_gradient` leaves them on the device."""

    @abstractmethod
    def tensors(self, arrays: PyTree) -> PyTree:
        """Copies of NumPy arrays, on the model's device."""

    @abstractmethod
    def generator(self, seed: int) -> Key:
        """A source of random numbers on the model's device."""


class TensorModel(Model):
    """A model that PyTorch computes. JAX can call its functions, but cannot see inside them."""

    @abstractmethod
    def _posterior(self, data: Any, backend: Backend) -> TensorPosterior: ...
