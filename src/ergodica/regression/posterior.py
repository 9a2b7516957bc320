"""A regression's posterior in NumPy and SciPy, which compiles nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

from ergodica.backend.lazy import jax
from ergodica.posterior.protocol import MOST_TASKS, Posterior, Subset
from ergodica.regression.coordinates.parameterisation import ParameterisedModel
from ergodica.regression.likelihood.closed_form import DesignBlock, Likelihood, Sums
from ergodica.regression.likelihood.least_squares import SumsOfSquares
from ergodica.target.table import Rows

FEW_EFFECTS = 300


class RegressionPosterior(Posterior):
    """The log posterior and its gradient.

    Each evaluation maps theta to the coefficients once, sums over the blocks of rows, and takes the
    gradient back to theta once.
    """

    target: ParameterisedModel
    _placed: tuple[np.ndarray, ...] | None = None
    """The last thetas given to `log_likelihoods`, with their coefficients and log `aux`."""

    def __init__(self, model: ParameterisedModel, likelihood: Likelihood) -> None:
        self.target, self.likelihood, self.dtype = model, likelihood, likelihood.dtype
        self.table, self.backend = likelihood.table, likelihood.backend

    @property
    def pass_cost(self) -> int:
        return self._squares.cost if self._squares else self.table.size

    @property
    def needs_dense_metric(self) -> bool:
        """False where most coordinates are group effects, which are nearly independent."""
        effects = self.target.regression.effects
        return super().needs_dense_metric and effects <= max(FEW_EFFECTS, 0.75 * self.dimension)

    def block(self, number: int) -> DesignBlock:
        return self.likelihood.block(number)

    def subset(self, rows: Rows, share: float, is_replicated: bool = False) -> Subset:
        """A batch of rows. If sds are learnt, it has a control variate in the coefficients.

        That is a linear term, the `tilt`, which gives the batch the whole table's gradient at the
        anchor.

        The sampler's own control variate would not do: it subtracts gradients in coordinates whose
        meaning changes with the sds, and most of a batch's error would be left.
        """
        subset = Subset(self.likelihood.blocks(rows), share, is_replicated)
        if not (share and self.target.regression.blocks):
            return subset
        self.passes += share
        _, by_log_aux, by_coefficients = self._at_the_anchor(subset)
        whole = self._whole_at_the_anchor
        return subset._replace(tilt=(whole[1] - by_log_aux, whole[2] - by_coefficients))

    @np.errstate(all="ignore")
    def log_likelihoods(self, thetas: np.ndarray, rows: Rows) -> np.ndarray:
        if (placed := self._placed) is None or not np.array_equal(placed[0], thetas):
            placed = self._placed = thetas.copy(), *self.target.at(self._rounded(thetas))[:2]
        _, coefficients, log_aux = placed
        block = self.likelihood.design(rows._replace(weights=np.ones(len(rows.weights))))
        eta, aux = self.likelihood.arguments(block, coefficients, np.exp(log_aux))
        return self.likelihood.log_likelihoods(block, eta, aux).T * block.weights

    def log_density(
        self, thetas: np.ndarray, rows: Rows, with_prior: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.evaluate(thetas, self.subset(rows, 0, is_replicated=True), with_prior)

    def evaluate(
        self, thetas: np.ndarray, rows: Subset | None = None, with_prior: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._in_lanes(thetas, rows, float(with_prior), with_values=True)

    def gradients(self, thetas: np.ndarray, rows: Subset | None = None) -> np.ndarray:
        """The gradients alone, which cost less than the log likelihoods would."""
        values, gradients = self._in_lanes(thetas, rows, 1.0, with_values=False)
        gradients[~(np.isfinite(values) & np.isfinite(gradients).all(-1))] = np.nan
        return gradients

    @contextmanager
    def in_precision(self, dtype: DTypeLike) -> Iterator[Posterior]:
        if self.dtype == dtype:
            yield self
            return
        with jax.enable_x64(np.dtype(dtype) == np.float64):
            converted = self.target._posterior(self.likelihood.data, self.backend)
            converted.passes = self.passes
            yield converted
        self.passes = converted.passes

    @np.errstate(all="ignore")
    def _in_lanes(
        self, thetas: np.ndarray, rows: Subset | None, prior_weight: float, with_values: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log density and its gradient, for `points_at_once` thetas at a time."""
        points = self._rounded(thetas.reshape(-1, self.dimension))
        values, gradients = np.empty(len(points)), np.empty(points.shape)
        count = self.points_at_once
        for lanes in (slice(first, first + count) for first in range(0, len(points), count)):
            point = self.target.at(points[lanes])
            coefficients, log_aux = point.coefficients, point.log_aux
            sums = self._summed(coefficients, np.exp(log_aux), rows, with_values)
            if rows and rows.tilt:
                _add_tilt(sums, rows.tilt, (log_aux, coefficients))
            values[lanes] = sums[0] + (point.log_prior if prior_weight else 0)
            gradients[lanes] = point.pull_back(sums[2].astype(self.dtype), sums[1], prior_weight)
        share = self.pass_cost / self.table.size if rows is None else rows.share
        self.passes += len(points) * share
        return values.reshape(thetas.shape[:-1])[()], gradients.reshape(thetas.shape)

    @cached_property
    def _squares(self) -> SumsOfSquares | None:
        """Sufficient statistics, if the family has them and they are cheaper than the rows."""
        squares = SumsOfSquares.of(self.likelihood, self.target.anchor.coefficients)
        self.passes += 2 * bool(squares)
        return squares if squares and squares.cost < self.table.size else None

    @cached_property
    def _whole_at_the_anchor(self) -> Sums:
        self.passes += 1
        return self._at_the_anchor(None)

    def _at_the_anchor(self, rows: Subset | None) -> Sums:
        coefficients, log_aux = (self._rounded(x[..., None]) for x in self.target.anchor[:2])
        return self._summed(coefficients, np.exp(log_aux), rows, with_values=False)

    def _summed(
        self,
        coefficients: np.ndarray,
        constants: np.ndarray,
        rows: Subset | None,
        with_values: bool,
    ) -> Sums:
        """The log likelihood and its gradients, summed over these rows or, with None, over all."""
        if rows is None and self._squares:
            return self._squares.summed(coefficients, constants)
        likelihood, (outputs, size, points) = self.likelihood, coefficients.shape

        def parts(sums: np.ndarray) -> Sums:
            first = 1 + len(constants)
            return Sums(sums[0], sums[1:first], sums[first:].reshape(coefficients.shape))

        def add(sums: np.ndarray, block: DesignBlock, is_first: bool) -> None:
            values, by_log_aux, by_coefficients = parts(sums)
            eta, aux = likelihood.arguments(block, coefficients, constants)
            if with_values:
                values += block.weights.astype(float) @ likelihood.log_likelihoods(block, eta, aux)
            likelihood.add_gradients(block, eta, aux, by_coefficients, by_log_aux)

        # A task has sums of its own for every coefficient, which its rows must outweigh.
        tasks = int(np.clip(self.table.size // (2 * size), 1, MOST_TASKS))
        return parts(self.sum_over(rows, (1 + len(constants) + outputs * size, points), add, tasks))


def _add_tilt(sums: tuple[np.ndarray, ...], slopes: tuple, at: tuple) -> None:
    """Add a linear function of log `aux` and the coefficients to values and to both gradients."""
    values, *gradients = sums
    for gradient, slope, point in zip(gradients, slopes, at, strict=True):
        gradient += slope
        values += slope.ravel() @ point.reshape(slope.size, len(values))
