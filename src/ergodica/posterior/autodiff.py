"""Sums over the rows of a table: compiled for one block, and added up in float64."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from ergodica.backend.compiling import compiled
from ergodica.backend.forks import refuse_if_forked
from ergodica.errors import DataError, ModelError
from ergodica.posterior.batches import Scores, Weighted
from ergodica.posterior.passes import Subset, by_row, select, total
from ergodica.target.density import log_density_terms, log_likelihoods
from ergodica.target.model import Target
from ergodica.target.snapshot import as_it_is_now, may_hold_barriers, without_traces
from ergodica.target.space import PyTree
from ergodica.target.table import VAST_ROWS, Rows, Table

POINTS = 40  # gradients that share one read of a block, as a matrix product
PROBES = 8
TANGENTS = 64
LARGE_SAMPLE, LARGE_SAMPLE_A_PARAMETER = 2**17, 2048  # rows that give curvature to 1 or 2%
# Past these, slower compiling pays. It pays sooner for gradients, of which the verdict takes 200.
BRIEF_ROWS, BRIEF_GRADIENT_ROWS, BRIEF_PARAMETERS = VAST_ROWS, 2**17, 1000


class Posterior:
    """A target with its data. `passes` counts the work done on it, in row evaluations ÷ N."""

    def __init__(self, target: Target, data: Any = None) -> None:
        refuse_if_forked()
        if not isinstance(target, Target):
            raise ModelError(
                f"Expected an eg.Model or an eg.Density, but got a {type(target).__name__}. "
                "For NumPyro, write eg.sample(*eg.from_numpyro(model, ...)), and for PyMC, "
                "eg.sample(*eg.from_pymc(model))."
            )
        if target.log_likelihood and not jax.tree.leaves(data):
            raise DataError("An eg.Model needs data. For a target with none, use eg.Density.")
        if not target.log_likelihood and data is not None:
            raise DataError("An eg.Density takes no data. For a model of rows, use eg.Model.")
        self.table, self._data = Table(data, target._space.size), data
        self.target = as_it_is_now(target, self.table)
        self.dimension = target._space.size
        self.dtype = np.dtype(jnp.result_type(float))
        self.passes = 0.0
        self.brief = self.table.size <= BRIEF_ROWS and self.dimension <= BRIEF_PARAMETERS
        self.barriers = not may_hold_barriers(target, self.table)

    @property
    def is_vast(self) -> bool:
        """Whether passes over the rows take so long that few can be afforded."""
        return self.table.size > max(VAST_ROWS, 4 * LARGE_SAMPLE_A_PARAMETER * self.dimension)

    @contextmanager
    def in_precision(self, dtype: DTypeLike) -> Iterator["Posterior"]:
        """The same posterior, with JAX set to this precision meanwhile."""
        if self.dtype == dtype:
            yield self
            return
        with without_traces(self.target, self.table), jax.enable_x64(np.dtype(dtype) == np.float64):
            converted = Posterior(self.target, self._data)
            converted.passes = self.passes
            yield converted
        self.passes = converted.passes

    def select(self, index: np.ndarray, weights: np.ndarray) -> Subset:
        return select(self.table, index, weights)

    def gradients(self, thetas: np.ndarray, rows: Subset | None = None) -> np.ndarray:
        """The gradient of the log density at each theta, from all rows or a weighted selection."""
        groups = self._grouped(thetas, POINTS if self.dimension < 2**18 else 1)
        brief = self.brief and self.table.size <= BRIEF_GRADIENT_ROWS
        gradients = partial(self._bound(_gradients), brief=brief)

        def kernel(*block: Any) -> list[Array]:
            return [gradients(group, *block) for group in groups]

        return np.concatenate(self._total(kernel, rows, len(thetas)))[: len(thetas)]

    def gradients_of_draws(self, thetas: np.ndarray) -> np.ndarray:
        """`gradients`, but on a vast table exact only at the draws' mean.

        Their changes from there come from a large sample of rows, chosen by influence at these
        very draws. So it holds any rows that the chains' own batches missed.
        """
        if not self.is_vast:
            return self.gradients(thetas)
        centre, rng = thetas.mean(0, dtype=float), np.random.default_rng(0)
        scores = self.influence(centre, rng.choice(thetas, PROBES) - centre)
        size = max(LARGE_SAMPLE, LARGE_SAMPLE_A_PARAMETER * self.dimension)
        rows = self.select(*Weighted(scores, size).one(rng))
        return (
            self.gradients(thetas, rows) + self.evaluate(centre)[1] - self.evaluate(centre, rows)[1]
        )

    def evaluate(
        self, theta: np.ndarray, rows: Subset | None = None, with_prior: bool = True
    ) -> tuple[float, np.ndarray]:
        """The log density and its gradient. A float32 total would be too coarse to compare."""
        terms = self._bound(_terms, self._narrow(theta))

        def kernel(block: Rows, prior_weight: float) -> PyTree:
            return terms(block, prior_weight * with_prior)

        gradient, (data, prior) = self._total(kernel, rows, 1)
        with np.errstate(invalid="ignore"):
            return float(data.sum() + prior), gradient

    def curvature(self, theta: np.ndarray, basis: np.ndarray, rows: Subset | None) -> np.ndarray:
        """BᵀHB, for the Hessian H of minus the log density.

        Differentiating along a basis B that nearly whitens H keeps float32 accurate.
        """
        size = -(-self.dimension // -(-self.dimension // TANGENTS))
        product = self.hessian_times(theta, basis, rows, size).T @ basis
        return (product + product.T) / 2

    def hessian_times(
        self, theta: np.ndarray, columns: np.ndarray, rows: Subset | None, size: int
    ) -> np.ndarray:
        """The Hessian of minus the log density times `columns`, worked `size` at a time."""
        groups, point = self._grouped(columns.T, size), self._narrow(theta)
        products = self._bound(_hessian_products, point)
        count = columns.shape[1]
        sums = self._total(lambda *block: [products(g, *block) for g in groups], rows, 1 + count)
        return -np.concatenate(sums)[:count].T

    def influence(self, anchor: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """For each row, the root mean square of δ·(∇ℓ(anchor + δ) − ∇ℓ(anchor)) over offsets δ."""
        groups, point = self._grouped(offsets, PROBES), self._narrow(anchor)
        squares = self._bound(_influence, point)

        def kernel(block: Rows) -> np.ndarray:
            queued = [squares(group, block) for group in groups]
            summed = sum(np.asarray(part, float) for part in queued)
            return np.sqrt(summed / len(offsets)).clip(max=1e30)

        self.passes += 3 * len(offsets) + len(groups)
        return Scores.of(by_row(kernel, self.table), np.vstack([anchor, offsets]))

    def _bound(self, kernel: compiled, *first: Any) -> Callable[..., Any]:
        return partial(kernel, self.target, *first, brief=self.brief, barriers=self.barriers)

    def _total(
        self, kernel: Callable[[Rows, float], PyTree], rows: Subset | None, evaluations: int
    ) -> PyTree:
        self.passes += evaluations * (1 if rows is None else rows.share)
        return total(kernel, self.table, rows)

    def _narrow(self, array: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return array.astype(self.dtype)

    def _grouped(self, vectors: np.ndarray, size: int) -> list[Array]:
        """Groups of one shape on the device. The last is filled up with repeats."""
        filled = np.resize(vectors, (-(-len(vectors) // size), size, self.dimension))
        return jax.device_put(list(self._narrow(filled)))


@partial(jax.jit, static_argnums=0, inline=True)  # so that three kernels share one trace
def _at_a_point(target: Target, theta: Array, rows: Rows, prior_weight: ArrayLike) -> tuple:
    """The gradient, and the log density's terms."""

    def summed(theta: Array) -> tuple[Array, tuple[Array, Array]]:
        data, prior = log_density_terms(target, theta, rows, prior_weight)
        return data.sum() + prior, (data, prior)

    return jax.grad(summed, has_aux=True)(theta)


_terms = compiled(_at_a_point)


@compiled
def _gradients(target: Target, thetas: Array, rows: Rows, prior_weight: ArrayLike) -> Array:
    """Not a number wherever the log density is not finite."""

    def gradient(theta: Array) -> Array:
        slope, (data, prior) = _at_a_point(target, theta, rows, prior_weight)
        return jnp.where(jnp.isfinite(data.sum() + prior), slope, jnp.nan)

    return jax.vmap(gradient)(thetas)


@compiled
def _hessian_products(
    target: Target, theta: Array, tangents: Array, rows: Rows, prior_weight: ArrayLike
) -> Array:
    def gradient(theta: Array) -> Array:
        return _at_a_point(target, theta, rows, prior_weight)[0]

    return jax.vmap(lambda tangent: jax.jvp(gradient, (theta,), (tangent,))[1])(tangents)


@compiled
def _influence(target: Target, anchor: Array, offsets: Array, rows: Rows) -> Array:
    values = partial(log_likelihoods, target, rows=rows)

    def change(offset: Array) -> Array:
        there, here = (jax.jvp(values, (at,), (offset,))[1] for at in (anchor + offset, anchor))
        return there - here

    # Fused with the sum, the likelihood would not be vectorised.
    return jnp.sum(jax.lax.optimization_barrier(jax.vmap(change)(offsets)) ** 2, axis=0)
