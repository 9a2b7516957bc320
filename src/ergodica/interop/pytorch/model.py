"""The model that `eg.from_torch` returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from jax.scipy.stats import norm
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ergodica.backend import trees
from ergodica.backend.arrays import Array, on_host, working_dtype
from ergodica.backend.resources import Backend
from ergodica.backend.trees import PyTree
from ergodica.errors import DataError, ModelError, SettingError
from ergodica.interop.pytorch.callback import called_back
from ergodica.interop.pytorch.head import Split, in_parts
from ergodica.interop.pytorch.inspection import check_inputs
from ergodica.interop.pytorch.likelihoods import OutputLikelihood
from ergodica.interop.pytorch.network import Network, Weights, copied
from ergodica.interop.pytorch.posterior import TorchPosterior
from ergodica.mistakes.calls import explained
from ergodica.posterior.networks import TensorModel
from ergodica.recipe.arguments import is_traced
from ergodica.run.fit import Fit
from ergodica.run.prediction import TensorFunction
from ergodica.target.columns import columns_of
from ergodica.target.supports import positive
from ergodica.target.table import Table

LOG_SCALE_SD = 3.0


class TorchModel(TensorModel):
    """Normal priors on a network's weights, and a likelihood of its outputs."""

    def __init__(self, network: Network, likelihood: OutputLikelihood, prior_scale: float) -> None:
        if clash := {*likelihood.scales} & {*network.names}:
            raise ModelError(
                f"The likelihood adds a parameter `{min(clash)}`, and the module has one too. "
                "Rename the module's, or leave it out with only=."
            )
        self._network, self._likelihood, self._prior_scale = network, likelihood, prior_scale
        self.forward = Forward(network)
        params = {name: on_host(weight).copy() for name, weight in network.weights.items()}
        scales = {name: positive() for name in likelihood.scales}
        super().__init__(self._log_prior, self._log_likelihood, params | scales)
        self._batched_log_likelihood = self._of_rows

    @explained
    def state_dict(self, fit: Fit, chain: int = 0, draw: int = -1) -> dict[str, Any]:
        """The module's whole state, with the sampled weights at one draw."""
        chains, draws = fit.stats["step_size"].shape
        if not (-chains <= chain < chains and -draws <= draw < draws):
            raise SettingError(
                f"There is no draw {draw} of chain {chain}: the fit has {chains} chains of {draws}."
            )
        weights = _weights_among(fit.draws, self._network, leading=2)
        module = copied(self._network.module)
        for name, weight in weights.items():
            module.get_parameter(name).copy_(torch.tensor(weight[chain, draw]))
        return module.state_dict()

    def _posterior(self, data: Any, backend: Backend) -> TorchPosterior:
        if not (isinstance(data, tuple | list) and len(data) == 2):
            raise DataError(
                "The data of a PyTorch model is a pair (x, y) of tensors or arrays, with a row for "
                f"each case, but got a {type(data).__name__}. x may be a tuple or a dict of them."
            )
        if backend.processes.count > 1:
            raise SettingError("A PyTorch model runs in one process. Leave jax.set_mesh out.")
        x, y = columns_of(tuple(map(_as_matrix, data)))
        given, model, dtype = Table({"x": x, "y": y}), self, working_dtype()
        check_inputs(self._network, self._likelihood, x, y, dtype)
        if split := Split.of(self._network, x, dtype):
            model = TorchModel(split.head, self._likelihood, self._prior_scale)
            x = on_host(split.features(x, dtype))
        sds = dict.fromkeys(self._likelihood.scales, LOG_SCALE_SD)
        sds |= dict.fromkeys(self._network.names, self._prior_scale)
        return TorchPosterior(model, model._network, self._likelihood, sds, (x, y), given, backend)

    def _log_prior(self, params: dict[str, Array]) -> Array:
        weights = (norm.logpdf(params[x], 0, self._prior_scale).sum() for x in self._network.names)
        logs = (jax.numpy.log(params[name]) for name in self._likelihood.scales)
        return sum(weights) + sum(norm.logpdf(log, 0, LOG_SCALE_SD) - log for log in logs)

    def _log_likelihood(self, params: dict[str, Array], row: PyTree) -> Array:
        return self._of_rows(params, jax.tree.map(lambda x: jax.numpy.asarray(x)[None], row))[0]

    def _of_rows(self, params: dict[str, Array], rows: PyTree) -> Array:
        def values(weights: Weights, rows: PyTree) -> Tensor:
            scales = (weights[name] for name in self._likelihood.scales)
            return self._likelihood(self._network(weights, rows[0]), rows[1], *scales)

        return called_back(values, self._network, rows[1].shape[:1], params, rows)


@dataclass(frozen=True)
class Forward(TensorFunction):
    """`forward(p, x)`: the module's outputs for the rows `x`, at the weights `p`."""

    network: Network

    def __call__(self, params: dict[str, Array], x: Any) -> Array:
        """A tensor, unless JAX is tracing the call."""
        network, params = self.network, _weights_among(params, self.network)
        if not is_traced((params, x)):
            return self._outputs(network, params, columns_of(_as_matrix(x)))
        dtype = params[network.names[0]].dtype
        two = jax.tree.map(lambda column: np.zeros((2, *column.shape[1:]), column.dtype), x)
        row_shape = network(*network.tensors((network.weights, two), dtype)).shape[1:]
        return called_back(network, network, (len(trees.leaves(x)[0]), *row_shape), params, x)

    def at(self, x: Any) -> Callable[[dict[str, Array]], Tensor]:
        network, x = self.network, columns_of(_as_matrix(x))
        if split := Split.of(network, x, working_dtype()):
            network, x = split.head, on_host(split.features(x, working_dtype()))
        return partial(self._outputs, network, x=x)

    def _outputs(self, network: Network, params: dict[str, Array], x: PyTree) -> Tensor:
        params = _weights_among(params, self.network)
        dtype = np.promote_types(on_host(params[network.names[0]]).dtype, np.float32)
        weights = network.tensors(params, dtype)
        return in_parts(lambda part: network(weights, network.tensors(part, dtype)), x)


def _weights_among(params: Any, network: Network, leading: int = 0) -> dict[str, Array]:
    for name, weight in network.weights.items():
        if not (isinstance(params, dict) and name in params):
            raise ModelError(f"There is no `{name}` among these weights. Are they this model's?")
        if (shape := tuple(params[name].shape[leading:])) != weight.shape:
            raise ModelError(f"`{name}` must have shape {tuple(weight.shape)}, but has {shape}.")
    return {name: params[name] for name in network.names}


def _as_matrix(x: Any) -> Any:
    """A data frame as one array, and any other mapping, such as a tokeniser's, as a dict."""
    if isinstance(x, Dataset | DataLoader):
        raise DataError(f"Give the rows as tensors or arrays, not as a {type(x).__name__}.")
    if hasattr(x, "columns"):
        return np.asarray(x, float)
    return dict(x) if isinstance(x, Mapping) else x
