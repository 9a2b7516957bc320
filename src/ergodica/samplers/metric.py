"""The `metric` keyword: G as a scalar, a diagonal, a matrix, or a function of theta."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ergodica.backend.lazy import Array, ArrayLike, jax, jnp
from ergodica.errors import SettingError
from ergodica.recipe.arguments import is_traced
from ergodica.recipe.blocks import Block
from ergodica.recipe.claims import is_semidefinite

Metric: TypeAlias = ArrayLike | Callable[[Array], ArrayLike | Block]


def check_metric(metric: Metric | None) -> None:
    """Refuse a constant metric that is not positive definite. A function is checked at start-up."""
    if metric is None or callable(metric) or is_traced(metric):
        return
    if not _is_positive_definite(np.asarray(metric)):
        raise SettingError(
            "metric must be a positive number, a positive diagonal, a symmetric positive "
            "definite matrix, or a function of theta that returns one."
        )


def _is_positive_definite(value: np.ndarray) -> bool:
    if value.dtype.kind not in "iuf" or value.ndim > 2 or value.shape != value.T.shape:
        return False
    with jax.ensure_compile_time_eval():
        block = Block(jnp.asarray(value, float))
        return value.size > 0 and is_semidefinite(block) and bool((block.spectrum() > 0).all())


def inverse_root(metric: Metric | None, theta: Array) -> Block:
    """A factor S with SSᵀ = G⁻¹ at theta.

    A matrix gets a triangular factor: the symmetric root has no derivative where eigenvalues meet.
    """
    given = 1.0 if metric is None else metric(theta) if callable(metric) else metric
    with jax.ensure_compile_time_eval():  # a constant matrix is factored only once
        block = Block.between(theta, theta, given, "metric")
        if not block.is_dense:
            return replace(block, value=jax.lax.rsqrt(block.value))
        lower = jnp.linalg.cholesky(block.value)
        return Block(
            jax.scipy.linalg.solve_triangular(
                lower, jnp.eye(theta.size, dtype=theta.dtype), lower=True
            ).T
        )


def square(root: Block) -> Block:
    """SSᵀ, which is elementwise if S is."""
    return replace(root, value=root.sandwich(Block(jnp.ones((), root.value.dtype))).value)
