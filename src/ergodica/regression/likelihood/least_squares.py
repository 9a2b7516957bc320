"""Sufficient statistics for a family whose log likelihood is linear in the squared residuals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ergodica.families.family import Family
from ergodica.families.known import Known
from ergodica.regression.likelihood.closed_form import Likelihood, Sums

MOST_DENSE_COLUMNS = 1000  # past which ZᵀZ takes longer to form than a whole fit from batches
DENSE_SHARE = 0.1  # of nonzero entries, past which a dense product is quicker


@dataclass(frozen=True)
class SumsOfSquares:
    """ZᵀWZ, ZᵀWr and rᵀWr in float64, for the design Z, weights W and residuals r at `origin`.

    At origin + δ the weighted sum of squares is rᵀWr − 2δᵀZᵀWr + δᵀZᵀWZδ.

    Attributes:
        gram: ZᵀWZ.
        pull: ZᵀWr.
        squares: rᵀWr.
        cost: of an evaluation, as the number of rows that take as many multiplications.
    """

    family: Family
    origin: np.ndarray
    gram: Any
    pull: np.ndarray
    squares: float
    weight: float
    cost: int

    @classmethod
    def of(cls, rows: Likelihood, origin: np.ndarray) -> "SumsOfSquares | None":
        """The statistics of these rows, or None if the model cannot use them.

        They may cancel to 8 digits, so they serve only a run in float32.
        """
        regression, table = rows.regression, rows.table
        columns = len(regression.mean.layout.shared)
        suits = regression.family.is_least_squares and rows.dtype == np.float32
        suits = suits and len(regression.predictors) == 1
        if not suits or columns > MOST_DENSE_COLUMNS or table.processes.count > 1:
            return None
        wide = Likelihood(regression, rows.data, rows.backend, np.dtype(float))
        pull, squares, weight, entries = np.zeros((*origin.shape, 1)), 0.0, 0.0, 0
        for block in wide.blocks_in_turn():
            residuals = block.y - wide.arguments(block, origin[..., None], np.ones((1, 1)))[0]
            block.designs[0].add_transposed(residuals, pull)
            squares += block.weights @ residuals.ravel() ** 2
            weight += block.weights.sum()
            coded = block.designs[0].matrix.sparse
            entries += len(block.y) * columns + (0 if coded is None else coded.nnz)
        ((gram,),) = wide.information(wide.blocks_in_turn(), origin, np.ones(1))
        cost = 1 + table.size * gram.nnz // (2 * entries)
        gram = gram.toarray() if gram.nnz > DENSE_SHARE * origin.size**2 else gram
        return cls(regression.family, origin[0, :, None], gram, pull[0], squares, weight, cost)

    def summed(self, coefficients: np.ndarray, aux: np.ndarray) -> Sums:
        """The log likelihood and gradients of all the rows.

        They act as one row, with their total weight and their mean squared residual.
        """
        change, aux = coefficients[0] - self.origin, aux.astype(float)
        pull = self.pull - self.gram @ change
        squares = self.squares - np.einsum("cp,cp->p", change, pull) - self.pull[:, 0] @ change
        residual = np.sqrt(squares.clip(0) / self.weight)[None]
        row, weights = (residual, Known(), 0 * residual[None], aux), np.array([self.weight])
        pull *= self.family.information(*row[1:])
        by_log_aux = self.family.score(*row, weights).log_aux
        return Sums(weights @ self.family.log_kernel(*row), np.asarray(by_log_aux), pull[None])
