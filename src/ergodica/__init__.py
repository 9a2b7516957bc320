"""Bayesian inference on data too large for ordinary MCMC."""

import lazy_loader

import ergodica.backend.forks  # it must be watching before any fork
import ergodica.regression
import ergodica.topics  # noqa: F401

# A package's first import binds its name here, which would hide the function of that name.
del globals()["regression"], globals()["topics"]

# The public names are listed in __init__.pyi and imported on first use, so that the command
# starts without waiting for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
