"""The oracle of the compiled loop, which differentiates the model in place."""

from dataclasses import dataclass, field

from ergodica.backend.compiling import full_precision
from ergodica.backend.lazy import Array, ArrayLike, jax, jnp, pytree
from ergodica.geometry.transforms import Transform
from ergodica.posterior.oracle import Anchor, Oracle, ValueAndGradient
from ergodica.target import density
from ergodica.target.model import Target, gradient_error
from ergodica.target.table import Rows

DENSE_NOISE_LIMIT = 64  # past this many parameters, a batch's noise is estimated as a diagonal


@pytree
@dataclass(frozen=True)
class CompiledOracle(Oracle):
    """A model, and the rows that a stretch of steps will read.

    Attributes:
        table: every row, for samplers that need them all.
        pool: batches of rows laid out ahead, with leading axes (batch, row).
        order: in place of a pool, the rows of `table` that make each batch.
        offsets: what the control variate adds to each batch, worked out ahead if batches recur.
        picks: which of the batches this step may use.
        layered: whether theta is a network's weights, which are differentiated layer by layer.
        prior_weight: the power to which such a network's prior is raised.
    """

    target: Target = field(metadata={"static": True})
    table_size: int = field(metadata={"static": True})
    transform: Transform
    anchor: Anchor | None = None
    table: Rows | None = None
    pool: Rows | None = None
    order: ArrayLike | None = None
    offsets: ArrayLike | None = None
    picks: Array | None = None
    layered: bool = field(default=False, metadata={"static": True})
    prior_weight: ArrayLike = 1.0

    def gradient(self, key: Array, position: Array, pick: ArrayLike = 0) -> Array:
        rows = self._batch(pick)
        gradient = self._batch_gradient(self.transform.theta(position), rows)
        if self.offsets is not None:
            gradient += self._picked(self.offsets, pick)
        elif self.anchor is not None:
            gradient += self.anchor.gradient - self._batch_gradient(self.anchor.theta, rows)
        if self.target.gradient_noise is not None:
            gradient += gradient_error(self.target, jax.random.fold_in(key, 2**31 - 1), gradient)
        return self.transform.pull_back(position, gradient)

    def exact(self, start: Array) -> tuple[ValueAndGradient, Array]:
        """Each row's log likelihood at `start` is subtracted before the rows are added up."""
        assert self.table is not None
        table, theta_at = self.table, self.transform.theta
        baseline = density.log_likelihoods(self.target, theta_at(start), table)

        def log_density(theta: Array) -> Array:
            change = jnp.sum(density.log_likelihoods(self.target, theta, table) - baseline)
            return change + density.log_prior(self.target, theta)

        def value_and_gradient(position: Array) -> tuple[Array, Array]:
            value, gradient = jax.value_and_grad(log_density)(theta_at(position))
            return value, self.transform.pull_back(position, gradient)

        return value_and_gradient, baseline.sum()

    def batch_noise(self, position: Array) -> Array:
        rows = self._batch(0)
        by_row = jax.vmap(jax.grad(density.log_likelihood, argnums=1), (None, None, 0))
        terms = by_row(self.target, position, rows.values)
        if self.anchor is not None:
            terms -= by_row(self.target, self.anchor.theta, rows.values)
        size, dimension = terms.shape
        scale = self.table_size * (self.table_size - size) / size
        if dimension > DENSE_NOISE_LIMIT:
            return scale * terms.var(0, ddof=1)
        terms -= terms.mean(0, keepdims=True)
        return scale / (size - 1) * jnp.matmul(terms.T, terms, precision=full_precision())

    def _batch(self, pick: ArrayLike) -> Rows:
        if self.pool is not None:
            return jax.tree.map(lambda batches: self._picked(batches, pick), self.pool)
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

    def _batch_gradient(self, theta: Array, rows: Rows) -> Array:
        if self.layered:
            assert self.picks is not None
            return density.layered_gradient(
                self.target, theta, rows, self.picks[0], self.prior_weight
            )
        return jax.grad(density.log_density, argnums=1)(self.target, theta, rows)
