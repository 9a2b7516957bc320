"""Bayesian inference on data too large for ordinary MCMC."""

import importlib as _importlib
import inspect as _inspect

import lazy_loader

import ergodica.backend.forks  # it must be watching before any fork
import ergodica.regression
import ergodica.topics  # noqa: F401

# A package's first import binds its name here, which would hide the function of that name.
del globals()["regression"], globals()["topics"]

# The public names are listed in __init__.pyi and imported on first use, so that the command
# starts without waiting for JAX.
_imported, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    """Every public function is wrapped here, so that a mistake in calling it is explained."""
    from ergodica.mistakes.calls import explained

    if name == "torch":  # which is left out of `__all__`, since PyTorch is optional
        return _importlib.import_module("ergodica.torch")
    if _inspect.isfunction(public := _imported(name)):
        public = explained(public)
        public.__module__ = __name__  # where pickle looks for it
    globals()[name] = public
    return public
