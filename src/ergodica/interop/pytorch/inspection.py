"""What is learnt of a module by running it on a few rows."""

import math

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from ergodica.backend import trees
from ergodica.backend.trees import PyTree
from ergodica.errors import ModelError
from ergodica.interop.pytorch.head import first_rows
from ergodica.interop.pytorch.likelihoods import OutputLikelihood
from ergodica.interop.pytorch.network import Network, Weights
from ergodica.target.layers import Layers

ROUNDING = 1e-2  # as a share of the outputs' size; a GPU's convolutions keep only ten bits


@torch.enable_grad()
def check_inputs(
    network: Network, likelihood: OutputLikelihood, x: PyTree, y: np.ndarray, dtype: np.dtype
) -> None:
    """Refuse data that the module cannot take, and a module whose rows are not independent."""
    if torch.is_inference_mode_enabled():
        raise ModelError("Sampling needs gradients. Do it outside torch.inference_mode().")
    weights, rows = _differentiable(network, dtype), len(y[:6])
    order = np.arange(rows)

    def outputs_at(index: np.ndarray) -> torch.Tensor:
        return network(weights, network.tensors(trees.map(lambda column: column[index], x), dtype))

    outputs = outputs_at(order)
    if outputs.shape[:1] != (rows,):
        raise ModelError(
            f"For {rows} rows the module's outputs have shape {tuple(outputs.shape)}. Their first "
            "axis must be the row. Give a recurrent layer batch_first=True."
        )
    if not outputs.isfinite().all():
        raise ModelError("The module's outputs are not finite at its own weights. Reset those.")
    if not outputs.requires_grad:
        raise ModelError("The module's outputs do not depend on the sampled weights. Check only=.")
    likelihood.check(outputs, y)
    # The first row again, in other places and beside other rows.
    again = outputs_at(np.minimum([1, 0, 0], rows - 1))[1:]
    if (again - outputs[0]).abs().max() > ROUNDING * outputs.abs().max():
        raise ModelError(
            "In evaluation mode, the module's outputs for a row are random, or depend on the other "
            "rows of the batch. Pass training=self.training to functional dropout, give batch "
            "normalisation track_running_stats=True, and a recurrent layer batch_first=True."
        )


@torch.enable_grad()
def layers_of(
    network: Network,
    likelihood: OutputLikelihood,
    names: tuple[str, ...],
    x: PyTree,
    dtype: np.dtype,
) -> Layers:
    """It has a hidden layer unless its outputs are linear in the sampled weights.

    Args:
        names: all the model's parameters, in order.
    """
    weights, x = _differentiable(network, dtype), network.tensors(first_rows(x), dtype)
    with FlopCounterMode(display=False) as counter:
        outputs = likelihood.identified(network(weights, x))
    fan_ins = {name: math.prod(w.shape[1:]) for name, w in weights.items() if w.ndim > 1}
    rng = np.random.default_rng(0)
    moves = {
        name: rng.normal(0, fan_ins.get(name, 1) ** -0.5, w.shape) for name, w in weights.items()
    }

    def moved(sign: int) -> torch.Tensor:
        steps = network.tensors(moves, dtype)
        return likelihood.identified(network({k: weights[k] + sign * steps[k] for k in steps}, x))

    with torch.no_grad():
        ahead, behind = moved(1), moved(-1)
        bend, rise = (ahead + behind - 2 * outputs).abs().max(), (ahead - behind).abs().max()
    return Layers(
        hidden=not bend <= ROUNDING * rise,
        weights=sum(weight.numel() for weight in weights.values()),
        multiplications=counter.get_total_flops() // (2 * len(outputs)),
        fan_ins={names.index(name): fan_in for name, fan_in in fan_ins.items()},
        read=frozenset(range(len(names))),
        has_adapters=network.is_partial and not all(weights[name].any() for name in fan_ins),
    )


def _differentiable(network: Network, dtype: np.dtype) -> Weights:
    return {name: x.requires_grad_() for name, x in network.tensors(network.weights, dtype).items()}
