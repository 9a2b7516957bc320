"""Bayesian inference on data too large for ordinary MCMC."""

import lazy_loader

import ergodica.forks  # noqa: F401  (it must be watching before any fork)

# The public names are listed in __init__.pyi and imported on first use, so that the command
# starts without waiting for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
