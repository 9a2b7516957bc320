"""Where only a module's head is sampled, the rest of it is run once for each row."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor

from ergodica.backend import trees
from ergodica.backend.trees import PyTree
from ergodica.interop.pytorch.network import Network, Weights

FORWARD_NUMBERS, MOST_ROWS = 2**19, 1024  # in the inputs of one call, whose activations must fit


@dataclass(frozen=True)
class Split:
    """A network whose outputs are `head(weights, features(x))`, with features that are fixed."""

    whole: Network
    head: Network

    @classmethod
    def of(cls, network: Network, x: PyTree, dtype: np.dtype) -> "Split | None":
        """Found by trying the smallest submodule that holds all the sampled weights on `x`."""
        levels = zip(*(name.split(".")[:-1] for name in network.names), strict=False)
        if not (path := [x[0] for x in takewhile(lambda level: len(set(level)) == 1, levels)]):
            return None
        name, x = ".".join(path), network.tensors(first_rows(x), dtype)
        head = Network(network.module.get_submodule(name), network.names, f"{name}.")
        weights = network.tensors(network.weights, dtype)
        for number, weight in enumerate(weights.values()):  # which may all have been zero
            noise = np.random.default_rng(number).normal(0, 0.1, weight.shape)
            weight.add_(network.tensors(noise, dtype)).requires_grad_()
        with torch.enable_grad():
            outputs, calls = cls(network, head)._watched(weights, x)
        if len(calls) != 1 or len(calls[0]) != 1 or not isinstance(inputs := calls[0][0], Tensor):
            return None
        if inputs.requires_grad or inputs.shape[:1] != outputs.shape[:1]:
            return None
        own, shape = head(weights, inputs), (-1, *outputs.shape[1:])
        for finish in (lambda y: y.reshape(shape), lambda y: y.log_softmax(-1).reshape(shape)):
            if own.numel() == outputs.numel() and torch.allclose(finish(own), outputs):
                return cls(network, Network(head.module, head.names, head.prefix, finish))
        return None

    def features(self, x: PyTree, dtype: np.dtype) -> Tensor:
        weights = self.whole.tensors(self.whole.weights, dtype)
        return in_parts(lambda x: self._watched(weights, self.whole.tensors(x, dtype))[1][0][0], x)

    def _watched(self, weights: Weights, x: PyTree) -> tuple[Tensor, list[tuple]]:
        """The whole module's outputs, and the arguments of each of its calls of the head."""
        module, calls = self.whole.in_dtype(weights[self.whole.names[0]].dtype), list[tuple]()

        def watch(head: object, arguments: tuple, keywords: dict) -> None:
            given = (*arguments, *keywords.items())
            calls.append(tuple(x.clone() if isinstance(x, Tensor) else x for x in given))

        head = module.get_submodule(self.head.prefix.removesuffix("."))
        with head.register_forward_pre_hook(watch, with_kwargs=True):
            return self.whole(weights, x), calls


def first_rows(x: PyTree, count: int = 6) -> PyTree:
    return trees.map(lambda column: column[:count], x)


@torch.no_grad()
def in_parts(function: Callable[[PyTree], Tensor], x: PyTree) -> Tensor:
    """A function of rows, given a few of them at a time."""
    leaves, structure = trees.flatten(x)
    numbers = sum(int(np.prod(leaf.shape[1:])) for leaf in leaves)
    size = int(np.clip(FORWARD_NUMBERS // max(numbers, 1), 8, MOST_ROWS))
    starts = range(0, max(len(leaves[0]), 1), size)
    parts = (structure.unflatten([leaf[k : k + size] for leaf in leaves]) for k in starts)
    return torch.cat([function(part) for part in parts])
