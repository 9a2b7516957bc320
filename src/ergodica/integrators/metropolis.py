"""The Metropolis test, and what counts as a divergence."""

from typing import TypeVar

from ergodica.backend.arrays import Array, namespace, select

Tree = TypeVar("Tree")

DIVERGENCE = 1000.0  # an energy error, in units of the temperature


def is_divergent(error: Array) -> Array:
    return ~namespace(error).isfinite(error) | (error > DIVERGENCE)


def acceptance(error: Array) -> Array:
    """min(1, exp(−error)), or 0 for a divergence."""
    xp = namespace(error)
    return xp.where(is_divergent(error), 0, xp.exp(-xp.maximum(error, 0)))


def metropolis(uniform: Array, error: Array, new: Tree, old: Tree) -> tuple[Tree, dict[str, Array]]:
    """Accept or reject a proposal by its energy error and a uniform draw, and report on it."""
    info = {"acceptance_rate": acceptance(error), "diverging": is_divergent(error)}
    return select(uniform < info["acceptance_rate"], new, old), info
