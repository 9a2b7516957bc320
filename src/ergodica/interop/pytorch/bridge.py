"""`eg.from_torch`."""

from collections.abc import Iterable
from typing import Any

from ergodica.errors import ModelError
from ergodica.interop.source import require
from ergodica.recipe.arguments import require_positive
from ergodica.target.model import Model


def from_torch(
    module: Any, likelihood: str, prior_scale: float = 1, only: str | Iterable[str] | None = None
) -> Model:
    """A model over the weights of a `torch.nn.Module`, for data `(x, y)`.

    It works on its own copy of the module, on the same device, with dropout off and batch
    statistics frozen. The draws are named as in `module.named_parameters()`. The model has two
    more members:

    - `forward(p, x)` gives the module's outputs at the weights `p`. Pass it to `fit.predict`.
    - `state_dict(fit, chain=0, draw=-1)` gives one draw, for `module.load_state_dict`.

    Args:
        module: it is called with a batch of `x`, whose entries are its arguments if `x` is a tuple
            or a dict. It returns a tensor, or an object with `logits`.
        likelihood: `"categorical"` for logits along the last axis and labels from 0; `"bernoulli"`
            for a logit for each entry of `y`; or `"gaussian"` for a mean for each. The last adds
            the parameter `sigma`, whose logarithm has the prior Normal(0, 3).
        prior_scale: the sd of each sampled weight's normal prior, which is centred on 0.
        only: the submodules or parameters to sample, by name or by a pattern such as `"*lora_*"`.
            The others keep their values. By default, all that have `requires_grad` are sampled.
    """
    require("torch")
    import torch

    from ergodica.interop.pytorch.likelihoods import LIKELIHOODS
    from ergodica.interop.pytorch.model import TorchModel
    from ergodica.interop.pytorch.network import Network

    if not isinstance(module, torch.nn.Module):
        raise ModelError(f"eg.from_torch takes a torch.nn.Module, but got {module!r}.")
    if not (isinstance(likelihood, str) and likelihood.lower() in LIKELIHOODS):
        raise ModelError(f"likelihood must be one of {list(LIKELIHOODS)}, not {likelihood!r}.")
    require_positive("prior_scale", prior_scale)
    network = Network.of(module, [only] if isinstance(only, str) else only)
    return TorchModel(network, LIKELIHOODS[likelihood.lower()], float(prior_scale))
