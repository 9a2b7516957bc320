"""The posterior of any `Model` or `Density`, by JAX's reverse-mode derivatives.

It compiles one program for many points on a block of rows. A second, for one point, checks the
model's indices, and spares a long table the cost of many points where only one is wanted.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ergodica.backend.compiling import compiled
from ergodica.backend.forks import refuse_if_forked
from ergodica.backend.lazy import Array, jax, jnp
from ergodica.backend.resources import Backend
from ergodica.errors import DataError, ModelError
from ergodica.posterior.networks import LayeredPosterior, TensorModel
from ergodica.posterior.protocol import FEWEST_AT_ONCE
from ergodica.target.density import (
    layered_gradient,
    log_likelihood,
    log_likelihoods,
    log_prior,
    terms_at_points,
)
from ergodica.target.layers import Layers
from ergodica.target.model import Target
from ergodica.target.snapshot import snapshot, without_traces
from ergodica.target.table import Rows, Table

LANES, VAST_LANES = 32, 16
LANE_NUMBERS = 2**24  # in all lanes' intermediate arrays, which leaves a Gaussian process just one
# A CPU's cache holds what this many rows times lanes look up. But each part of a block also costs
# work on every parameter, which its rows should outweigh.
CACHED_ROWS, SHORTEST_PART, PARAMETERS_A_ROW = 2**15, 2048, 6


class AutodiffPosterior(LayeredPosterior):
    """A target whose functions are written in JAX.

    Attributes:
        lanes: the points that one call evaluates, which turns `x @ b` into a matrix product.
    """

    def __init__(self, target: Target, data: Any = None, backend: Backend | None = None) -> None:
        refuse_if_forked()
        _require_matching(target, data)
        self.backend, self._data = backend or Backend(), data
        self.table = Table(data, target._space.size, self.backend)
        self.target, self.has_indexing, numbers = snapshot(target, self.table)
        self.dtype = np.dtype(jnp.result_type(float))
        affordable = 2 ** max(0, (LANE_NUMBERS // max(numbers, 1)).bit_length() - 1)
        self.lanes = min(VAST_LANES if self.is_vast else LANES, affordable)
        self._parts = 1
        if self.has_indexing and self.backend.is_cpu:
            wanted = max(SHORTEST_PART, self.dimension // PARAMETERS_A_ROW)
            part = min(2 ** (wanted - 1).bit_length(), self.table.block_size)
            self._parts = self.table.block_size // part
            self.lanes = min(self.lanes, max(FEWEST_AT_ONCE, CACHED_ROWS // part))

    def log_likelihoods(self, thetas: np.ndarray, rows: Rows) -> np.ndarray:
        values = np.empty((len(thetas), len(rows.weights)), self.dtype)
        for points, place, (found, _, _) in self._in_lanes(thetas, rows, False):
            values[points, place] = found.T
        return values

    def log_density(
        self, thetas: np.ndarray, rows: Rows, with_prior: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        values, gradients = np.zeros(len(thetas)), np.zeros(thetas.shape)
        weights = np.asarray(rows.weights, float)
        if len(thetas) == 1 and self._is_long and len(weights) == self.table.pass_rows:
            if with_prior:  # first, so that two threads compile the two programs at once
                first = rows.blocks(self.table.block_size)[0]
                no_rows = first._replace(weights=0 * first.weights)
                values, gradients = self.log_density(thetas, no_rows, True)
            found, gradient, _ = self.at_one_point(thetas[0], rows)
            return values + weights @ found, gradients + gradient
        for points, place, (found, priors, slopes) in self._in_lanes(thetas, rows, with_prior):
            values[points] += weights[place] @ found
            gradients[points] += slopes
            if with_prior and not place.start:
                values[points] += priors
                gradients[points][~np.isfinite(priors)] = np.nan
        return values, gradients

    def layers(self) -> Layers:
        return Layers.of(self.target, self.table)

    def batch_gradient(self, theta: np.ndarray, rows: Rows, prior_weight: float) -> np.ndarray:
        point = self._rounded(theta)
        return np.asarray(_of_layers(self.target, point, rows, float(prior_weight), 0))

    def at_one_point(self, theta: np.ndarray, rows: Rows) -> list[np.ndarray]:
        """For one theta and a block of the table: each row's log likelihood; their weighted
        gradient, if the table is long; and whether each row, or the prior, has an index out of
        range."""
        wanted = _Wanted(self.target, self._is_long, self.has_indexing)
        return list(map(np.asarray, _at_one_point(wanted, self._rounded(theta), rows)))

    @contextmanager
    def in_precision(self, dtype: DTypeLike) -> Iterator["AutodiffPosterior"]:
        if self.dtype == dtype:
            yield self
            return
        with without_traces(self.target, self.table), jax.enable_x64(np.dtype(dtype) == np.float64):
            converted = AutodiffPosterior(self.target, self._data, self.backend)
            converted.passes, converted.lanes = self.passes, self.lanes
            yield converted
        self.passes = converted.passes

    @property
    def _is_long(self) -> bool:
        return self.lanes > 1 and self.table.pass_rows > self.table.block_size

    def _in_lanes(
        self, thetas: np.ndarray, rows: Rows, with_prior: bool
    ) -> Iterator[tuple[slice, slice, tuple]]:
        """Slices of points and of rows, each with their log likelihoods, priors and gradients.

        The last group of points is filled up with repeats, so that all calls have one shape.
        """
        size = self.table.block_size
        for number, block in enumerate(rows.blocks(size)):
            prior_weight = float(with_prior and number == 0)
            for first in range(0, len(thetas), self.lanes):
                points = thetas[(lanes := slice(first, first + self.lanes))]
                if (count := len(points)) < self.lanes:
                    points = points[np.arange(self.lanes) % count]
                found = _at_many_points((self.target, self._parts), points, block, prior_weight)
                values, priors, gradients = map(np.asarray, found)
                results = values[:, :count], priors[:count], gradients[:count]
                yield lanes, slice(number * size, (number + 1) * size), results


def posterior_of(target: Target, data: Any, backend: Backend) -> LayeredPosterior:
    """The target's posterior, by the autodiff of the library that it is written in."""
    if isinstance(target, TensorModel):
        return target._posterior(data, backend)
    return AutodiffPosterior(target, data, backend)


@compiled
def _of_layers(target: Target, theta: Array, rows: Rows, prior_weight: float, step: Array) -> Array:
    return layered_gradient(target, theta, rows, step, prior_weight)


@compiled
def _at_many_points(plan: tuple[Target, int], thetas: Array, rows: Rows, weight: float) -> tuple:
    target, parts = plan
    return terms_at_points(target, thetas, rows, weight, parts)


class _Wanted(NamedTuple):
    target: Target
    gradient: bool
    index_checks: bool


@compiled
def _at_one_point(wanted: _Wanted, theta: Array, rows: Rows) -> tuple[Array, Array, Array]:
    of_theta, gradient = partial(log_likelihoods, wanted.target, rows=rows), theta
    if wanted.gradient:
        values, pull_back = jax.vjp(of_theta, theta)
        (gradient,) = pull_back(rows.weights)
    else:
        values = of_theta(theta)
    outside = jnp.zeros(len(values), bool)
    if wanted.index_checks:
        (prior_errors, _), (row_errors, _) = with_index_checks(wanted.target, theta, rows)
        for flag in jax.tree.leaves((prior_errors, row_errors)):
            outside |= flag if flag.dtype == bool else False
    return values, gradient, outside


def with_index_checks(target: Target, theta: Array, rows: Rows) -> tuple[tuple, tuple]:
    """The log prior and the rows' log likelihoods, each as `checkify`'s pair of error and value."""
    from jax.experimental import checkify

    def checked(function: Any, *arguments: Any) -> tuple:
        return checkify.checkify(partial(function, target, theta), checkify.index_checks)(
            *arguments
        )

    return checked(log_prior), jax.vmap(lambda row: checked(log_likelihood, row.values))(rows)


def _require_matching(target: object, data: Any) -> None:
    if not isinstance(target, Target):
        raise ModelError(
            f"Expected an eg.Model or an eg.Density, but got a {type(target).__name__}. "
            "For NumPyro, write eg.sample(*eg.from_numpyro(model, ...)), and for PyMC, "
            "eg.sample(*eg.from_pymc(model)). For PyTorch, make the model with eg.from_torch."
        )
    if target.log_likelihood and not jax.tree.leaves(data):
        raise DataError("An eg.Model needs data. For a target with none, use eg.Density.")
    if not target.log_likelihood and data is not None:
        raise DataError("An eg.Density takes no data. For a model of rows, use eg.Model.")
