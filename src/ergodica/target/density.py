"""A target's log density as pure functions of flat, unconstrained theta."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ergodica.errors import ModelError
from ergodica.target.lookups import FENCED_ROWS, with_lookups_apart
from ergodica.target.model import Target
from ergodica.target.space import PyTree
from ergodica.target.table import Rows


def log_prior(target: Target, theta: Array) -> Array:
    """The log prior, with the Jacobian of the constraints."""
    params, log_jacobian = target._space.constrain(theta)
    name = "log_prior" if target.log_likelihood else "log_density"
    advice = "Add .sum() to it."
    return _scalar(target.log_prior(params), theta, f"{name}(p)", advice) + log_jacobian


def log_likelihood(target: Target, theta: Array, row: PyTree) -> Array:
    if target.log_likelihood is None:
        return jnp.zeros((), theta.dtype)
    params, _ = target._space.constrain(theta)
    call = f"log_likelihood(p, row), for one row of shapes {jax.tree.map(jnp.shape, row)},"
    advice = "It sees one row at a time. If the entries are that row's terms, add .sum()."
    return _scalar(target.log_likelihood(params, row), theta, call, advice)


def log_likelihoods(target: Target, theta: Array, rows: Rows) -> Array:
    """One unweighted value for each row."""
    one_row = partial(log_likelihood, target)
    if jnp.size(rows.weights) >= FENCED_ROWS:
        one_row = partial(with_lookups_apart, one_row)
    return jax.vmap(lambda row: one_row(theta, row.values))(rows)


def log_density_terms(
    target: Target, theta: Array, rows: Rows, prior_weight: ArrayLike
) -> tuple[Array, Array]:
    """Each row's weighted log likelihood, and the weighted log prior."""
    prior = guarded(log_prior(target, theta), theta) * prior_weight
    return log_likelihoods(target, theta, rows) * rows.weights, prior


def log_density(target: Target, theta: Array, rows: Rows, prior_weight: ArrayLike = 1.0) -> Array:
    data, prior = log_density_terms(target, theta, rows, prior_weight)
    return data.sum() + prior


def guarded(value: Array, theta: Array) -> Array:
    """`value`, but with a NaN gradient wherever it is not finite.

    Past a bound written with `jnp.where` the gradient is finite, and would hide that a chain left.
    """
    return value + theta.sum() * jnp.where(jnp.isfinite(value), 0, jnp.nan).astype(value.dtype)


def _scalar(value: ArrayLike, theta: Array, call: str, advice: str) -> Array:
    if value is None:
        raise ModelError(f"{call} must return a number, but returned None.")
    array = jnp.asarray(value, theta.dtype)
    if array.size != 1:
        raise ModelError(f"{call} must return a scalar, but returned shape {array.shape}. {advice}")
    return array.reshape(())
