"""A module as a pure function of the weights that are sampled."""

import copy
import difflib
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from ergodica.backend import trees
from ergodica.backend.arrays import on_host
from ergodica.backend.trees import PyTree
from ergodica.errors import ModelError

Weights: TypeAlias = dict[str, Tensor]

_WRAPPERS = (torch.jit.ScriptModule, nn.DataParallel, nn.parallel.DistributedDataParallel)
_swapping = threading.RLock()  # `functional_call` puts the weights into the module while it runs


@dataclass(frozen=True, eq=False)
class Network:
    """A private copy of a module in evaluation mode.

    Attributes:
        names: of the sampled weights, in the user's whole module.
        is_partial: whether that has other weights, which are frozen.
        prefix: the part of the names that leads to this module, if it is the head of another.
        row_shape: the shape that the other gives to each row of its head's outputs.
        normalises: whether it takes their log softmax first.
    """

    module: nn.Module
    names: tuple[str, ...]
    is_partial: bool
    prefix: str = ""
    row_shape: tuple[int, ...] | None = None
    normalises: bool = False
    _by_dtype: dict[torch.dtype, nn.Module] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, module: nn.Module, only: Iterable[str] | None) -> "Network":
        if any(isinstance(part, _WRAPPERS) for part in module.modules()):
            raise ModelError(
                "A TorchScript or data-parallel module cannot be sampled. Give the plain module "
                "that it was made from, which for the latter is its `.module`."
            )
        parameters = dict(module.named_parameters())
        if any(map(nn.parameter.is_lazy, parameters.values())):
            raise ModelError("The module has lazy layers. Call it once on a batch, to size them.")
        if only is None:
            chosen = {id(x) for x in parameters.values() if x.requires_grad}
        else:
            chosen = {id(x) for pattern in only for x in _matching(module, pattern)}
        if not (names := tuple(name for name, x in parameters.items() if id(x) in chosen)):
            raise ModelError("There are no weights to sample. Name some submodules with only=.")
        return cls(_for_sampling(copied(module)), names, len(names) < len(parameters))

    @property
    def weights(self) -> Weights:
        """The values that the module came with."""
        return {x: self.module.get_parameter(x.removeprefix(self.prefix)) for x in self.names}

    @property
    def device(self) -> torch.device:
        return self.module.get_parameter(self.names[0].removeprefix(self.prefix)).device

    @property
    def suits_vmap(self) -> bool:
        """Some layers have no rule for it, and a weight that a hook computes would outlive it."""
        unruly = any(isinstance(x, nn.RNNBase | nn.EmbeddingBag) for x in self.module.modules())
        return not (unruly or _plain_tensors(self.module))

    def tensors(self, arrays: PyTree, dtype: np.dtype) -> PyTree:
        """Copies on the module's device, with floats in `dtype` and signed integers in 64 bits."""

        def tensor(array: Any) -> Tensor:
            array = on_host(array)
            wanted: Any = {"f": dtype, "i": np.int64}.get(array.dtype.kind, array.dtype)
            return torch.from_numpy(np.array(array, wanted, order="C")).to(self.device)

        return trees.map(tensor, arrays)

    def __call__(self, weights: Weights, x: PyTree) -> Tensor:
        """The outputs for a batch, in the precision of `weights`."""
        own = {name.removeprefix(self.prefix): weights[name] for name in self.names}
        arguments = ((), x) if isinstance(x, dict) else (tuple(x) if type(x) is list else x,)
        try:
            with _swapping:
                module = self.in_dtype(weights[self.names[0]].dtype)
                returned = torch.func.functional_call(module, own, *arguments)
        except (IndexError, RuntimeError, TypeError, ValueError) as error:
            shapes = trees.map(lambda column: f"{column.dtype} {tuple(column.shape)}", x)
            raise ModelError(f"The module failed on the rows x = {shapes}: {error}") from error
        if not isinstance(outputs := getattr(returned, "logits", returned), Tensor):
            raise ModelError(
                f"The module returns a {type(returned).__name__}, but must return a tensor, or an "
                "object with `logits`. Wrap it in a module that picks out the right part."
            )
        if outputs.shape[:1] != (1,) and len(trees.leaves(x)[0]) == 1:  # after `squeeze()`
            outputs = outputs[None]
        outputs = outputs.log_softmax(-1) if self.normalises else outputs
        return outputs if self.row_shape is None else outputs.reshape(-1, *self.row_shape)

    def in_dtype(self, dtype: torch.dtype) -> nn.Module:
        """The module itself, or a copy if it holds floats of another precision."""
        if dtype not in self._by_dtype:
            held = [*self.module.parameters(), *self.module.buffers()]
            suits = all(x.dtype == dtype for x in held if x.is_floating_point())
            self._by_dtype[dtype] = self.module if suits else copied(self.module).to(dtype)
        return self._by_dtype[dtype]


def copied(module: nn.Module) -> nn.Module:
    """`deepcopy`, which alone refuses the computed weights of pruning and weight normalisation."""
    computed = {id(x): x.detach().clone() for x in _plain_tensors(module) if not x.is_leaf}
    return copy.deepcopy(module, computed)


def _plain_tensors(module: nn.Module) -> list[Tensor]:
    """Its attributes that are neither parameters nor buffers."""
    return [x for part in module.modules() for x in vars(part).values() if isinstance(x, Tensor)]


def _for_sampling(module: nn.Module) -> nn.Module:
    for part in module.eval().requires_grad_(False).modules():
        if isinstance(part, nn.RNNBase):  # which cuDNN differentiates only in training mode
            part.train().dropout = 0.0
        elif isinstance(part, nn.Embedding | nn.EmbeddingBag):
            part.sparse = False
    return module


def _matching(module: nn.Module, pattern: str) -> list[nn.Parameter]:
    named = module.named_parameters(remove_duplicate=False)
    found = [
        x for name, x in named if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")
    ]
    if not found:
        holders = [name for name, x in module.named_modules() if name and [*x.parameters()]]
        nearest = difflib.get_close_matches(pattern, holders, 5, 0) or [*module.state_dict()]
        raise ModelError(
            f"only names {pattern!r}, but the module has no weights there. The nearest names are "
            f"{nearest}."
        )
    return found
