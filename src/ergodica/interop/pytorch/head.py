"""Where only a module's head is sampled, the rest of it is run once for each row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ergodica.backend import trees
from ergodica.backend.trees import PyTree
from ergodica.interop.pytorch.likelihoods import before_reshaping
from ergodica.interop.pytorch.network import Network, Weights

FORWARD_NUMBERS, MOST_ROWS = 2**19, 1024  # in the inputs of one call, whose activations must fit


class HeadCall(NamedTuple):
    inputs: Tensor | None
    """Its argument, if it has just one tensor."""
    maker: Any = None
    """The node of the autograd graph that made its outputs."""


@dataclass(frozen=True)
class Split:
    """A network whose outputs are `head(weights, features(x))`, with features that are fixed."""

    whole: Network
    head: Network

    @classmethod
    @torch.enable_grad()
    def of(cls, network: Network, x: PyTree, dtype: np.dtype) -> "Split | None":
        """The head is the smallest submodule that holds all the sampled weights.

        It must be called once, on rows that do not depend on those weights, and autograd must
        show nothing after it but changes of shape and perhaps a log softmax.
        """
        levels = zip(*(name.split(".")[:-1] for name in network.names), strict=False)
        name = ".".join(x[0] for x in takewhile(lambda level: len(set(level)) == 1, levels))
        if not (name and network.is_partial):
            return None
        head = replace(network, module=network.module.get_submodule(name), prefix=f"{name}.")
        weights = network.tensors(network.weights, dtype)
        for number, weight in enumerate(weights.values()):  # which may all have been zero
            noise = np.random.default_rng(number).normal(0, 0.1, weight.shape)
            weight.add_(network.tensors(noise, dtype)).requires_grad_()
        outputs, calls = cls(network, head)._watched(weights, network.tensors(first_rows(x), dtype))
        if len(calls) != 1 or (inputs := calls[0].inputs) is None or inputs.requires_grad:
            return None
        last = before_reshaping(outputs.grad_fn, calls[0].maker)
        normalises = last not in (None, calls[0].maker) and last.name().startswith("LogSoftmax")
        if normalises:
            last = before_reshaping(last.next_functions[0][0], calls[0].maker)
        if last is None or last is not calls[0].maker or inputs.shape[:1] != outputs.shape[:1]:
            return None
        if head(weights, inputs).numel() != outputs.numel():
            return None
        head = replace(head, row_shape=tuple(outputs.shape[1:]), normalises=normalises)
        return cls(network, head) if torch.allclose(head(weights, inputs), outputs) else None

    def features(self, x: PyTree, dtype: np.dtype) -> Tensor:
        weights = self.whole.tensors(self.whole.weights, dtype)

        def of_part(part: PyTree) -> Tensor | None:
            _, (call,) = self._watched(weights, self.whole.tensors(part, dtype))
            return call.inputs

        return in_parts(of_part, x)

    def _watched(self, weights: Weights, x: PyTree) -> tuple[Tensor, list[HeadCall]]:
        """The whole module's outputs, and each of its calls of the head."""
        module, calls = self.whole.in_dtype(weights[self.whole.names[0]].dtype), list[HeadCall]()

        def before(head: object, arguments: tuple, keywords: dict) -> None:
            is_plain = len(arguments) == 1 and not keywords and isinstance(arguments[0], Tensor)
            calls.append(HeadCall(arguments[0].clone() if is_plain else None))

        def after(head: object, arguments: tuple, outputs: object) -> None:
            calls[-1] = calls[-1]._replace(maker=getattr(outputs, "grad_fn", None))

        head = module.get_submodule(self.head.prefix.removesuffix("."))
        with (
            head.register_forward_pre_hook(before, with_kwargs=True),
            head.register_forward_hook(after),
        ):
            return self.whole(weights, x), calls


def first_rows(x: PyTree, count: int = 6) -> PyTree:
    return trees.map(lambda column: column[:count], x)


@torch.no_grad()
def in_parts(function: Callable[[PyTree], Any], x: PyTree) -> Tensor:
    """A function of rows, given a few of them at a time."""
    leaves, structure = trees.flatten(x)
    numbers = sum(int(np.prod(leaf.shape[1:])) for leaf in leaves)
    size = int(np.clip(FORWARD_NUMBERS // max(numbers, 1), 8, MOST_ROWS))
    starts = range(0, max(len(leaves[0]), 1), size)
    parts = (structure.unflatten([leaf[k : k + size] for leaf in leaves]) for k in starts)
    return torch.cat([function(part) for part in parts])
