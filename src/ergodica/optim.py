"""Optimisers, as Optax transformations."""

from ergodica.samplers.optim import relativistic_sgd

__all__ = ["relativistic_sgd"]
