"""The interface through which the warm-up, the NumPy driver and the verdict see a model."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ergodica.backend.resources import Backend
from ergodica.geometry.metrics import MetricFactor
from ergodica.posterior.batches import PART, Scores
from ergodica.posterior.differences import hessian_products
from ergodica.target.model import Target
from ergodica.target.table import VAST_ROWS, Rows, Table

MOST_DENSE = 1000  # parameters, in a dense metric
MOST_AT_ONCE, FEWEST_AT_ONCE = 32, 8  # points that are evaluated together
MOVING_NUMBERS = 2**23  # the most entries in the points that are evaluated together
HELD_NUMBERS = 2**25  # the most entries in an array of one measurement
MOST_TASKS = 64  # into which a pass is cut, however many threads there are
LARGE_SAMPLE_A_PARAMETER = 2048  # rows a parameter that give curvature to 1 or 2%
PROBES, VAST_PROBES = 15, 7  # with their opposites and the anchor, 31 points and 15
MOST_INFLUENCE = 10.0  # in nats; a few rows past this would leave the others no share of a batch
LEAST_MEAN_DIFFERENCE = 1e-4  # in nats: well above the float32 rounding of a log likelihood


class Subset(NamedTuple):
    """Weighted rows that stand for the table, in blocks. `share` is their number ÷ the table's."""

    blocks: list[Any]
    share: float
    is_replicated: bool = False
    """Whether every process holds all of them, and not just its own."""
    tilt: Any = None
    """A linear term that the posterior adds to their log density, to match the table's gradient."""


class Posterior(Protocol):
    """A target with its data. All else follows from `log_likelihoods` and `log_density`.

    One that has exact curvature or influence cheaply may override `hessian_times` or `influence`.

    Attributes:
        passes: the work done so far, in row evaluations ÷ N.
        lanes: how many points one call evaluates. Fewer cost as much.
    """

    target: Target
    table: Table
    backend: Backend
    dtype: np.dtype
    passes: float = 0.0
    lanes: int = MOST_AT_ONCE

    @abstractmethod
    def log_likelihoods(self, thetas: np.ndarray, rows: Rows) -> np.ndarray:
        """Unweighted, with axes (point, row), for thetas with axes (point, coordinate)."""

    @abstractmethod
    def log_density(
        self, thetas: np.ndarray, rows: Rows, with_prior: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """At each theta, the weighted sum over a block of rows, in float64, and its gradient.

        The gradient is NaN where the prior is not finite.
        """

    @abstractmethod
    def in_precision(self, dtype: DTypeLike) -> AbstractContextManager["Posterior"]:
        """A context with this posterior in another precision. Its passes count here too."""

    @property
    def dimension(self) -> int:
        return self.target._space.size

    @property
    def points_at_once(self) -> int:
        """How many walkers or typical points there is memory for: a step needs many copies."""
        return int(np.clip(MOVING_NUMBERS // self.dimension, FEWEST_AT_ONCE, MOST_AT_ONCE))

    @property
    def most_points(self) -> int:
        """How many points, or directions, a measurement may hold."""
        return max(MOST_AT_ONCE, HELD_NUMBERS // self.dimension)

    @property
    def pass_cost(self) -> int:
        """The cost of a pass over the table, in rows: less than N with sufficient statistics."""
        return self.table.size

    @property
    def has_sufficient_statistics(self) -> bool:
        return self.pass_cost < self.table.size

    @property
    def needs_dense_metric(self) -> bool:
        """Whether the metric is dense. If not, it is a diagonal plus low rank."""
        return self.dimension <= MOST_DENSE

    @property
    def is_vast(self) -> bool:
        """Whether passes over the rows take so long that few can be afforded."""
        return self.pass_cost > max(VAST_ROWS, 4 * LARGE_SAMPLE_A_PARAMETER * self.dimension)

    def probes(self, factor: MetricFactor, rng: np.random.Generator) -> np.ndarray:
        """Offsets for `influence`: one sd up or down along each of a whitening `factor`'s axes.

        A rare level lies along one axis, so unlike normal draws, random signs cannot underrate it.
        """
        count = VAST_PROBES if self.is_vast else PROBES
        return rng.choice([-1.0, 1.0], (count, self.dimension)) @ factor.T

    def checksums(self) -> dict[str, str]:
        """A checksum of each column of the user's data, by which a checkpoint recognises it."""
        return self.table.checksums()

    def block(self, number: int) -> Any:
        """One of the table's blocks, in the form that `sum_over` passes to its `add`."""
        return self.table.block(number)

    def subset(self, rows: Rows, share: float, is_replicated: bool = False) -> Subset:
        """A `Subset` of rows that have been gathered already."""
        return Subset(rows.blocks(self.table.block_size), share, is_replicated)

    def select(self, index: np.ndarray, weights: np.ndarray) -> Subset:
        """A `Subset` of the table's rows at `index`."""
        share = int(np.count_nonzero(weights)) / self.table.size
        return self.subset(self.table.take_own(index, weights), share)

    def no_rows(self) -> Subset:
        """One row of weight 0, on which the log density is the prior's."""
        return self.select(np.zeros(1, int), np.zeros(1))

    def sum_over(
        self,
        rows: Subset | None,
        shape: tuple[int, ...],
        add: Callable[[np.ndarray, Any, bool], None],
        most_tasks: int = MOST_TASKS,
    ) -> np.ndarray:
        """The total of what `add(sums, block, is_first)` adds, over `rows` or the whole table.

        Blocks are added in float64 and in a fixed order, so the total does not depend on the
        number of threads. One block among all the processes' is the first.
        """
        table, block = self.table, self.block if rows is None else rows.blocks.__getitem__
        tasks = _tasks(table.block_count if rows is None else len(rows.blocks), most_tasks)
        is_shared = not (rows and rows.is_replicated)
        leads = not (is_shared and table.processes.index)

        def summed(task: int) -> np.ndarray:
            sums = np.zeros(shape)
            for number in tasks[task]:
                add(sums, block(number), leads and number == 0)
            return sums

        with np.errstate(invalid="ignore", over="ignore"):
            parts = self.backend.map(summed, len(tasks))
            sums = next(parts)
            for part in parts:
                sums += part
            if is_shared and table.processes.count > 1:
                sums = np.sum(table.processes.gathered("a sum", sums), axis=0)
        return sums

    def evaluate(
        self, thetas: np.ndarray, rows: Subset | None = None, with_prior: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """The log density and its gradient at one theta or many, on `rows` or the whole table."""
        points = self._rounded(thetas.reshape(-1, self.dimension))

        def add(sums: np.ndarray, block: Rows, is_first: bool) -> None:
            values, gradients = self.log_density(points, block, with_prior and is_first)
            sums[:, 0] += values
            sums[:, 1:] += gradients

        self.passes += len(points) * (1 if rows is None else rows.share)
        sums = self.sum_over(rows, (len(points), 1 + self.dimension), add)
        return sums[:, 0].reshape(thetas.shape[:-1])[()], sums[:, 1:].reshape(thetas.shape)

    def gradients(self, thetas: np.ndarray, rows: Subset | None = None) -> np.ndarray:
        """The log density's gradient at each theta, or NaN where the density is not finite."""
        values, gradients = self.evaluate(thetas, rows)
        gradients[~np.isfinite(values)] = np.nan
        return gradients

    def hessian_times(
        self, theta: np.ndarray, columns: np.ndarray, rows: Subset | None
    ) -> np.ndarray:
        """The Hessian of minus the log density times `columns`, each about a posterior sd long."""
        return hessian_products(partial(self.gradients, rows=rows), theta, columns)

    def influence(self, anchor: np.ndarray, offsets: np.ndarray) -> Scores:
        """For each own row, the root mean square of ℓ(a + δ) + ℓ(a − δ) − 2ℓ(a) over offsets δ.

        Over typical offsets that averages d/N, so on a vast table they are stretched until
        float32 can resolve it. Rows are ordered by the signs of ℓ(a + δ) − ℓ(a − δ), which are
        alike where rows pull along one direction (Charikar 2002).
        """
        table, count = self.table, len(offsets)
        mean = self.dimension / table.size
        stretch = max(1, LEAST_MEAN_DIFFERENCE / mean) if self.dtype == np.float32 else 1
        moves = stretch**0.5 * offsets
        points = self._rounded(np.vstack([anchor + moves, anchor - moves, anchor]))
        scores, tasks = np.empty(len(table.own), np.float32), _tasks(table.block_count)
        order, bits = np.empty(len(scores), np.uint16), 2 ** np.arange(count - 1, dtype=np.uint16)

        def score(task: int) -> None:
            for number in tasks[task]:
                values = self.log_likelihoods(points, table.block(number))
                squares = (values[:count] + values[count:-1] - 2 * values[-1]) ** 2
                if not (finite := np.isfinite(squares)).all():
                    # An offset at which most rows fail has left the support, and singles none out.
                    telling = finite.mean(1, keepdims=True) > 0.5
                    squares = np.where(finite, squares, np.where(telling, np.inf, 0))
                own = slice(number * table.pass_rows, (number + 1) * table.pass_rows)
                length, rises = len(scores[own]), values[:count] > values[count:-1]
                scores[own] = np.minimum(squares.mean(0) ** 0.5 / stretch, MOST_INFLUENCE)[:length]
                order[own] = (bits[:, None] * (rises[1:] ^ rises[0])).sum(0, np.uint16)[:length]

        self.passes += len(points)
        with np.errstate(all="ignore"):
            list(self.backend.map(score, len(tasks)))
        for part in np.split(order, range(PART, len(order), PART)):
            part[:] = part.argsort(kind="stable")
        return Scores(scores, np.vstack([anchor, offsets]), order)

    def _rounded(self, thetas: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return thetas.astype(self.dtype, copy=False)


class ClosedFormModel(Target):
    """A ready-made model with a posterior of its own, which the default samplers use on a CPU."""

    _indices_in_range = True

    @abstractmethod
    def _posterior(self, data: Any, backend: Backend) -> Posterior: ...


def _tasks(blocks: int, most: int = MOST_TASKS) -> list[range]:
    length = -(-blocks // most)
    return [range(start, min(start + length, blocks)) for start in range(0, blocks, length)]
