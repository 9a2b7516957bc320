"""The posterior of a PyTorch model, by PyTorch's own autograd."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ergodica.backend import trees
from ergodica.backend.arrays import Array, is_tensor, on_host, working_dtype
from ergodica.backend.resources import Backend
from ergodica.backend.trees import PyTree
from ergodica.interop.pytorch.inspection import layers_of
from ergodica.interop.pytorch.likelihoods import OutputLikelihood
from ergodica.interop.pytorch.network import Network
from ergodica.posterior.networks import TensorPosterior
from ergodica.posterior.protocol import MOST_AT_ONCE
from ergodica.target.layers import Layers
from ergodica.target.model import Target
from ergodica.target.table import Rows, Table

BLOCK_WORK, SHORTEST_BLOCK, LONGEST_BLOCK = 2**30, 32, 2048  # multiplications, and rows


class TorchPosterior(TensorPosterior):
    """PyTorch shares each operation between the cores itself, so blocks are taken in turn.

    Args:
        sds: of each parameter's prior, which is normal on the unconstrained scale.
        data: `(x, y)`, in which `x` is the features if `network` is the head of another.
        given: the table that the user gave.
    """

    def __init__(
        self,
        target: Target,
        network: Network,
        likelihood: OutputLikelihood,
        sds: dict[str, float],
        data: tuple[PyTree, np.ndarray],
        given: Table,
        backend: Backend,
    ) -> None:
        self.target, self.backend = target, replace(backend, threads=1)
        self._network, self._likelihood, self._given = network, likelihood, given
        space = target._space
        self._shapes = {x: s.free_shape for x, s in zip(space.names, space.supports, strict=True)}
        self._sizes = [math.prod(shape) for shape in self._shapes.values()]
        self._sds = np.repeat([sds[name] for name in space.names], self._sizes)
        self._set_precision(working_dtype())
        self._layers = layers_of(network, likelihood, space.names, data[0], self.dtype)
        self.lanes = MOST_AT_ONCE if network.suits_vmap and not self._layers.is_network else 1
        work = self.lanes * max(self._layers.multiplications, 1)
        most = int(np.clip(BLOCK_WORK // work, SHORTEST_BLOCK, LONGEST_BLOCK))
        block = -(-given.size // -(-given.size // most))
        self._data, self.table = data, Table(data, sizes=(block, block))

    def layers(self) -> Layers:
        return self._layers

    def checksums(self) -> dict[str, str]:
        """Not of the features, whose rounding differs between processors."""
        return self._given.checksums()

    def tensors(self, arrays: PyTree) -> PyTree:
        return self._network.tensors(arrays, self.dtype)

    def generator(self, seed: int) -> torch.Generator:
        return self._generator.manual_seed(seed)

    @torch.no_grad()
    def log_likelihoods(self, thetas: np.ndarray, rows: Rows) -> np.ndarray:
        values = self.tensors(rows.values)
        return np.vstack([on_host(self._at_points(x, values)) for x in self._in_lanes(thetas)])

    @torch.enable_grad()
    def log_density(
        self, thetas: np.ndarray, rows: Rows, with_prior: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = np.zeros(len(thetas)), np.zeros(thetas.shape)
        if (counts := rows.weights != 0).any():
            rows = rows if counts.all() else trees.map(lambda column: column[counts], rows)
            data, weights = self.tensors(rows)
            for number, points in enumerate(self._in_lanes(thetas)):
                found = self._at_points(points.requires_grad_(), data)
                (slopes,) = torch.autograd.grad(found, points, weights.expand_as(found))
                place = slice(number * self.lanes, (number + 1) * self.lanes)
                values[place] = on_host(found) @ rows.weights.astype(float)
                gradients[place] = on_host(slopes)
        if with_prior:
            standard = thetas / self._sds
            values -= 0.5 * np.sum(standard**2 + np.log(2 * np.pi * self._sds**2), axis=1)
            gradients -= standard / self._sds
        return values, gradients

    @torch.enable_grad()
    def batch_gradient(self, theta: Array, rows: Rows, prior_weight: float) -> Array:
        if not is_tensor(theta):
            return on_host(self.batch_gradient(*self.tensors((theta, rows)), prior_weight))
        point = theta.detach().requires_grad_()
        (slope,) = torch.autograd.grad(self._at_point(point, rows.values), point, rows.weights)
        return slope.addcmul_(theta, self._precisions, value=-prior_weight)

    @contextmanager
    def in_precision(self, dtype: DTypeLike) -> Iterator["TorchPosterior"]:
        converted = copy.copy(self)
        with jax.enable_x64(np.dtype(dtype) == np.float64):
            converted._set_precision(np.dtype(dtype))
            converted.table = Table(self._data, sizes=(self.table.block_size,) * 2)
            yield converted
        self.passes = converted.passes

    def _set_precision(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self._precisions = self.tensors(self._sds**-2)
        self._generator = torch.Generator(self._network.device)

    def _in_lanes(self, thetas: np.ndarray) -> tuple[Tensor, ...]:
        return self.tensors(thetas).split(self.lanes)

    def _at_points(self, thetas: Tensor, data: PyTree) -> Tensor:
        """The log likelihoods, with axes (point, row). One point needs no rules for `vmap`."""
        if len(thetas) == 1:
            return self._at_point(thetas[0], data)[None]
        with _WeightsFirst():
            return torch.func.vmap(self._at_point, (0, None))(thetas, data)

    def _at_point(self, theta: Tensor, data: PyTree) -> Tensor:
        pieces = zip(self._shapes.items(), theta.split(self._sizes), strict=True)
        free = {name: piece.view(shape) for (name, shape), piece in pieces}
        scales = (free[name].exp() for name in self._likelihood.scales)
        return self._likelihood(self._network(free, data[0]), data[1], *scales)


class _WeightsFirst(TorchFunctionMode):
    """Linear layers as W xᵀ, which `vmap` over W makes one matrix product.

    As x Wᵀ it is a product for each point, which with one output takes thirty times as long.
    """

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: tuple = (), keywords: Any = None
    ) -> Any:
        if function is not torch.nn.functional.linear or keywords or arguments[0].ndim != 2:
            return function(*arguments, **keywords or {})
        x, weight, *bias = arguments
        product = (weight.clone() @ x.T).T  # a slice of theta would not be folded
        return sum((term for term in bias if term is not None), product)
