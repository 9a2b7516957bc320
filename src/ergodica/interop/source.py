"""What a bridge needs to know of another library's model."""

import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ergodica.errors import ErgodicaError, ModelError, SettingError
from ergodica.mistakes.advice import cause_of
from ergodica.run.axes import Axes

Values = dict[str, Any]

_DEMANDS = {
    "NumPyro": "Give it the arguments of MCMC.run, less the key, with all the rows. It is traced, "
    "as for NUTS: on sampled values use jax.numpy, and jnp.where in place of `if`.",
    "PyMC": 'It has to run on JAX, as for nuts_sampler="numpyro", and on all its rows. Write '
    "pm.Interpolated and any Op in Python with pm.math, and give no variable a minibatch's shape.",
}


class Sites(NamedTuple):
    """What a model computes from the constrained values of its latent sites, by site."""

    priors: Values
    """Log densities, of any shape. No Jacobian is in them."""
    observed: Values
    """The same for observations, and for terms that are added by hand."""
    deterministic: Values
    free: Values
    """The unconstrained values."""


class Source(NamedTuple):
    """A model as JAX functions that close over all of its data, and work in either precision."""

    library: str
    origin: dict[str, np.ndarray]
    """For each latent site, the unconstrained value around which a start is sought."""
    constrain: Callable[[Values], tuple[Values, Any]]
    """From unconstrained values to constrained ones, and the Jacobian's log determinant."""
    sites: Callable[[Values], Sites]
    axes: Axes
    arrays: Mapping[str, np.ndarray]
    """Data that the user has named."""


def require(library: str) -> None:
    try:
        importlib.import_module(library)
    except ImportError as error:
        raise SettingError(
            f"eg.from_{library} needs {library}, which cannot be imported ({error}). "
            f"Install it with pip install {library}."
        ) from error


def refuse_discrete(names: list[str], mixture: str) -> None:
    if names:
        raise ModelError(
            f"Samplers that follow gradients cannot draw the discrete `{'`, `'.join(names)}`. "
            f"If it is data, give its observed values, with none missing. Otherwise sum it out, "
            f"as {mixture} does."
        )


@contextmanager
def model_errors(library: str) -> Iterator[None]:
    """Turn any error from the user's model into a `ModelError`, with the original as its cause."""
    try:
        yield
    except ErgodicaError:
        raise
    except Exception as error:
        raise ModelError(f"The model raised {cause_of(error)}\n{_DEMANDS[library]}") from error
