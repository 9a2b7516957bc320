"""Sums over the rows of a table: compiled for one block, and added up in float64."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ergodica.errors import DataError, ModelError
from ergodica.gradients.batches import Selection
from ergodica.target.compiled import compiled
from ergodica.target.density import log_density, log_likelihoods, log_prior
from ergodica.target.model import Target
from ergodica.target.table import Rows, Table

POINTS = 40  # gradients that share one read of a block, as a matrix product
PROBES = 8
TANGENTS = 256


class Posterior:
    """A target with its data. `passes` counts the work done on it, in row evaluations ÷ N."""

    def __init__(self, target: Target, data: Any = None) -> None:
        if not isinstance(target, Target):
            raise ModelError(f"Expected an eg.Model or an eg.Density, but got {target!r}.")
        if target.log_likelihood and not jax.tree.leaves(data):
            raise DataError("An eg.Model needs data. For a target with none, use eg.Density.")
        if not target.log_likelihood and data is not None:
            raise DataError("An eg.Density takes no data. For a model of rows, use eg.Model.")
        self.target = target
        self.table = Table(data)
        self.dimension = target._space.size
        self.dtype = np.dtype(jnp.result_type(float))
        self.passes = 0.0

    def gradients(self, thetas: np.ndarray, rows: Selection | None = None) -> np.ndarray:
        """The gradient of the log density at each theta, from all rows or a weighted selection."""
        groups = self._grouped(thetas, POINTS if self.dimension < 2**18 else 1)
        total = np.zeros((len(groups), *groups[0].shape))
        for block, prior_weight in self._blocks(rows, evaluations=len(thetas)):
            for part, group in zip(total, groups, strict=True):
                part += np.asarray(_gradients(self.target, group, block, prior_weight))
        return total.reshape(-1, self.dimension)[: len(thetas)]

    def rise(
        self, theta: np.ndarray, reference: np.ndarray, with_prior: bool = True
    ) -> tuple[float, np.ndarray]:
        """How far the log density at `theta` is above that at `reference`, and its gradient."""
        points = jax.device_put(np.array([theta, reference], self.dtype))
        rise, gradient = 0.0, np.zeros(self.dimension)
        for block, prior_weight in self._blocks(None, evaluations=2):
            part, slope = _rise(self.target, points, block, prior_weight * with_prior)
            rise, gradient = rise + float(part), gradient + np.asarray(slope)
        return rise, gradient

    def curvature(self, theta: np.ndarray, basis: np.ndarray, rows: Selection | None) -> np.ndarray:
        """BᵀHB, for the Hessian H of minus the log density.

        Differentiating along a basis B that nearly whitens H keeps float32 accurate.
        """
        count = -(-self.dimension // TANGENTS)
        groups = self._grouped(basis.T, -(-self.dimension // count))
        total = np.zeros((len(groups), *groups[0].shape))
        for block, prior_weight in self._blocks(rows, evaluations=1 + self.dimension):
            for part, group in zip(total, groups, strict=True):
                arguments = (theta.astype(self.dtype), group, block, prior_weight)
                part -= np.asarray(_hessian_products(self.target, *arguments))
        product = total.reshape(-1, self.dimension)[: self.dimension] @ basis
        return (product + product.T) / 2

    def influence(self, anchor: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """For each row, the root mean square of δ·(∇ℓ(anchor + δ) − ∇ℓ(anchor)) over offsets δ."""
        groups, point = self._grouped(offsets, PROBES), jax.device_put(anchor.astype(self.dtype))
        squares = [
            sum(np.asarray(_influence(self.target, point, group, block), float) for group in groups)
            for block, _ in self._blocks(None, evaluations=3 * len(offsets) + len(groups))
        ]
        return np.sqrt(np.concatenate(squares)[: self.table.size] / len(offsets))

    def _blocks(self, rows: Selection | None, evaluations: int) -> Iterator[tuple[Rows, float]]:
        """Blocks of rows, each with the prior's weight in it, so that the prior counts once."""
        self.passes += evaluations * (1 if rows is None else len(rows.index) / self.table.size)
        blocks = self.table.blocks() if rows is None else self.table.blocks_of(*rows)
        return ((block, float(number == 0)) for number, block in enumerate(blocks))

    def _grouped(self, vectors: np.ndarray, size: int) -> list[Array]:
        """Groups of one shape on the device. The last is filled up with repeats."""
        filled = np.resize(
            vectors.astype(self.dtype), (-(-len(vectors) // size), size, self.dimension)
        )
        return jax.device_put(list(filled))


@compiled
def _gradients(target: Target, thetas: Array, rows: Rows, prior_weight: ArrayLike) -> Array:
    return jax.vmap(jax.grad(lambda theta: log_density(target, theta, rows, prior_weight)))(thetas)


@compiled
def _rise(
    target: Target, points: Array, rows: Rows, prior_weight: ArrayLike
) -> tuple[Array, Array]:
    def above(theta: Array, reference: Array) -> Array:
        by_row = log_likelihoods(target, theta, rows) - log_likelihoods(target, reference, rows)
        prior = log_prior(target, theta) - log_prior(target, reference)
        return jnp.sum(rows.weights * by_row) + prior_weight * prior

    return jax.value_and_grad(above)(*points)


@compiled
def _hessian_products(
    target: Target, theta: Array, tangents: Array, rows: Rows, prior_weight: ArrayLike
) -> Array:
    gradient = jax.grad(lambda theta: log_density(target, theta, rows, prior_weight))
    return jax.vmap(lambda tangent: jax.jvp(gradient, (theta,), (tangent,))[1])(tangents)


@compiled
def _influence(target: Target, anchor: Array, offsets: Array, rows: Rows) -> Array:
    def slopes(theta: Array, direction: Array) -> Array:
        return jax.jvp(lambda theta: log_likelihoods(target, theta, rows), (theta,), (direction,))[
            1
        ]

    changes = jax.vmap(lambda offset: slopes(anchor + offset, offset) - slopes(anchor, offset))
    return jnp.sum(changes(offsets) ** 2, axis=0)
