"""What a sampler may ask about its target inside the compiled loop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ergodica.geometry.matrices import LowRank
from ergodica.posterior.layered import layered_gradient
from ergodica.recipe.blocks import Block
from ergodica.target.density import log_density, log_likelihood, log_likelihoods, log_prior
from ergodica.target.lookups import FENCED_ROWS
from ergodica.target.model import Density, Target
from ergodica.target.table import Rows

DENSE_NOISE_LIMIT = 64  # past this many parameters, a batch's noise is estimated as a diagonal


class Anchor(NamedTuple):
    """The point of a control variate, and the full-data gradient of the log density there."""

    theta: ArrayLike
    gradient: ArrayLike


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Oracle:
    """Values and gradients of the log density at a position z, where theta = origin + factor·z.

    Attributes:
        pool: batches of rows laid out ahead, with leading axes (batch, row).
        picks: which of the pool's batches this step may use.
        table: every row, for samplers that need exact values.
        order: in place of a pool, the rows of `table` that make each batch.
        offsets: what the control variate adds to each batch, worked out ahead if batches recur.
        layered: whether theta is a network's weights, which are differentiated layer by layer.
        transposed: a dense factor's transpose, which a CPU would otherwise lay out at every step.
    """

    target: Target = field(metadata={"static": True})
    table_size: int = field(metadata={"static": True})
    origin: ArrayLike
    factor: Array | LowRank | None
    pool: Rows | None
    table: Rows | None
    anchor: Anchor | None
    offsets: ArrayLike | None = None
    picks: Array | None = None
    order: ArrayLike | None = None
    layered: bool = field(default=False, metadata={"static": True})
    transposed: Array | None = None

    def theta(self, position: Array) -> Array:
        if self.transposed is not None:
            return position @ self.transposed + self.origin
        return position if self.factor is None else self.factor @ position + self.origin

    def gradient(self, key: Array, position: Array, pick: ArrayLike = 0) -> Array:
        """An unbiased estimate of the gradient, from this step's batch number `pick`."""
        rows = self._batch(pick)
        gradient = self._batch_gradient(self.theta(position), rows)
        if self.offsets is not None:
            gradient += self._picked(self.offsets, pick)
        elif self.anchor is not None:
            gradient += self.anchor.gradient - self._batch_gradient(self.anchor.theta, rows)
        if isinstance(self.target, Density) and self.target.gradient_noise is not None:
            root = Block(jnp.asarray(self.target.gradient_noise, gradient.dtype)).apply(jnp.sqrt)
            gradient += root @ jax.random.normal(key, gradient.shape, gradient.dtype)
        return gradient if self.factor is None else gradient @ self.factor

    def batch_noise(self, position: Array) -> Array:
        """The gradient's covariance, estimated from the spread of a uniform batch's own rows."""
        rows = self._batch(0)
        by_row = jax.vmap(jax.grad(log_likelihood, argnums=1), (None, None, 0))
        terms = by_row(self.target, position, rows.values)
        if self.anchor is not None:
            terms -= by_row(self.target, self.anchor.theta, rows.values)
        size, dimension = terms.shape
        scale = self.table_size * (self.table_size - size) / size
        if dimension > DENSE_NOISE_LIMIT:
            return scale * terms.var(0, ddof=1)
        terms -= terms.mean(0, keepdims=True)
        return scale / (size - 1) * jnp.matmul(terms.T, terms, precision="highest")

    def log_density_from(self, start: Array) -> Callable[[Array], Array]:
        """The exact log density, less the log likelihood at `start`.

        Differences are taken row by row, because a float32 total over a million rows is too
        coarse for a Metropolis test.
        """
        baseline = self.row_values(start)

        def exact(position: Array) -> Array:
            change = jnp.sum(self.row_values(position) - baseline)
            return change + log_prior(self.target, self.theta(position))

        return exact

    def row_values(self, position: Array) -> Array:
        """Every row's log likelihood."""
        assert self.table is not None
        return log_likelihoods(self.target, self.theta(position), self.table)

    def _batch(self, pick: ArrayLike) -> Rows:
        if self.pool is not None:
            picked = jax.tree.map(lambda batches: self._picked(batches, pick), self.pool)
            is_small = picked.weights.size < FENCED_ROWS
            return picked if is_small else jax.lax.optimization_barrier(picked)
        assert self.table is not None
        if self.order is None:
            return self.table
        index = self._picked(self.order, pick)
        values, weights = jax.tree.map(lambda column: column[index], self.table)
        return Rows(values, weights * (self.table_size / len(index)))

    def _picked(self, batches: ArrayLike, pick: ArrayLike) -> Array:
        assert self.picks is not None
        return jax.lax.dynamic_index_in_dim(
            jnp.asarray(batches), self.picks[pick], keepdims=False, allow_negative_indices=False
        )

    def _batch_gradient(self, theta: ArrayLike, rows: Rows) -> Array:
        if self.layered:
            assert self.picks is not None
            return layered_gradient(self.target, jnp.asarray(theta), rows, self.picks[0])
        return jax.grad(log_density, argnums=1)(self.target, theta, rows)
