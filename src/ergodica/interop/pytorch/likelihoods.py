"""The distributions of `y`, given a module's outputs."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
from torch import Tensor
from torch.nn import functional

from ergodica.errors import DataError, ModelError

_RESHAPINGS = ("Select", "Squeeze", "UnsafeView", "Unsqueeze", "View")


class OutputLikelihood(ABC):
    """Entries of `y` are independent, and a row may have any number of them."""

    scales: ClassVar[tuple[str, ...]] = ()
    """The names of its own parameters, which are positive."""

    def __call__(self, outputs: Tensor, y: Tensor, *scales: Tensor) -> Tensor:
        """Each row's log likelihood."""
        terms = self.terms(outputs, y, *scales)
        return terms if terms.shape == y.shape[:1] else terms.reshape(len(y), -1).sum(1)

    @abstractmethod
    def terms(self, outputs: Tensor, y: Tensor, *scales: Tensor) -> Tensor:
        """The log likelihood of each entry of `y`, flat."""

    @abstractmethod
    def check(self, outputs: Tensor, y: np.ndarray) -> None:
        """Refuse a whole column `y` that does not suit the `outputs` for some of its rows."""

    def identified(self, outputs: Tensor) -> Tensor:
        """The outputs, less whatever the likelihood does not depend on."""
        return outputs


class CategoricalOutput(OutputLikelihood):
    def terms(self, outputs: Tensor, y: Tensor, *scales: Tensor) -> Tensor:
        logits = outputs.flatten(end_dim=-2)
        return -functional.cross_entropy(logits, y.flatten().long(), reduction="none")

    def check(self, outputs: Tensor, y: np.ndarray) -> None:
        if outputs.ndim < 2 or outputs.shape[-1] < 2:
            raise ModelError(
                "A categorical likelihood needs a logit for each class along the last axis, but a "
                f'row\'s outputs have shape {tuple(outputs.shape[1:])}. For one, use "bernoulli".'
            )
        _require_logits(outputs)
        _require_shape(y, outputs.shape[1:-1], "Give the number of each class, not a one-hot row.")
        _require_codes(y, outputs.shape[-1])

    def identified(self, outputs: Tensor) -> Tensor:
        return outputs - outputs.mean(-1, keepdim=True)


class BernoulliOutput(OutputLikelihood):
    def terms(self, outputs: Tensor, y: Tensor, *scales: Tensor) -> Tensor:
        signs = 1 - 2 * y.flatten().to(outputs.dtype)
        return -functional.softplus(signs * outputs.flatten())

    def check(self, outputs: Tensor, y: np.ndarray) -> None:
        _require_logits(outputs)
        _require_shape(y, outputs.shape[1:], 'For a logit for each class, use "categorical".')
        _require_codes(y, 2)


class GaussianOutput(OutputLikelihood):
    scales = ("sigma",)

    def terms(self, outputs: Tensor, y: Tensor, *scales: Tensor) -> Tensor:
        (sigma,) = scales
        residuals = (y.flatten().to(outputs.dtype) - outputs.flatten()) / sigma
        return -0.5 * (residuals**2 + math.log(2 * math.pi)) - sigma.log()

    def check(self, outputs: Tensor, y: np.ndarray) -> None:
        _require_shape(y, outputs.shape[1:], "The module must give one mean for each entry.")


LIKELIHOODS = {
    "categorical": CategoricalOutput(),
    "bernoulli": BernoulliOutput(),
    "gaussian": GaussianOutput(),
}


def before_reshaping(node: Any, last: Any = None) -> Any:
    """Going back along an autograd graph, the first node that does more than reshape, or `last`."""
    while node and node is not last and node.name().startswith(_RESHAPINGS):
        node = node.next_functions[0][0]
    return node


def _require_logits(outputs: Tensor) -> None:
    maker = before_reshaping(outputs.grad_fn)
    if maker and maker.name().startswith(("Sigmoid", "Softmax")):
        raise ModelError(
            "The module returns probabilities, but the likelihood takes logits. Leave out its last "
            "softmax or sigmoid, and apply that to the predictions."
        )


def _require_shape(y: np.ndarray, shape: tuple[int, ...], advice: str) -> None:
    """Axes of length 1 do not matter."""
    if [n for n in y.shape[1:] if n != 1] != [n for n in shape if n != 1]:
        raise DataError(
            f"A row of y has shape {y.shape[1:]}, but the module's outputs call for "
            f"{tuple(shape)}. {advice}"
        )


def _require_codes(y: np.ndarray, count: int) -> None:
    if (wrong := ~np.isin(y, np.arange(count))).any():
        where = tuple(np.argwhere(wrong)[0])
        raise DataError(
            f"y is {y[where]} at row {where[0]}, but must be a whole number from 0 to {count - 1}."
        )
