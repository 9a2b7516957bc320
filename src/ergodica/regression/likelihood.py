"""A regression's log likelihood on blocks of rows, and its derivatives in closed form."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ergodica.backend.resources import Backend
from ergodica.regression.glm import Regression
from ergodica.regression.layout import DesignMatrix
from ergodica.target.table import VAST_ROWS, Rows, Table

BATCH_UNIT = 512
BLOCK_ROWS, VAST_BLOCK_ROWS = 4096, 16384  # the predictors of 32 walkers should stay in cache
ROWS_A_COEFFICIENT = 4  # a block also costs work on every coefficient, which its rows must outweigh
# The designs of a table that is larger than both of these are built afresh for each pass.
HELD_BYTES, HELD_BYTES_A_COEFFICIENT = 2**27, 256


class DesignBlock(NamedTuple):
    """Some rows. `dense_t` and `sparse_t` are the matrix's transposes, multiplied by `weights`.

    `sparse_t` covers the coefficients at `touched`: in a wide model, only those that the rows meet.
    """

    matrix: DesignMatrix
    dense_t: np.ndarray
    sparse_t: Any
    touched: np.ndarray | slice
    y: np.ndarray
    trials: np.ndarray | float
    offset: np.ndarray | None
    weights: np.ndarray


class Sums(NamedTuple):
    """A log likelihood at some points, and its gradients in log `aux` and in the coefficients."""

    values: np.ndarray
    by_log_aux: np.ndarray
    by_coefficients: np.ndarray


class Likelihood:
    """`coefficients` have axes (output, coefficient, point), and `aux` (parameter, point)."""

    def __init__(
        self, regression: Regression, data: Any, backend: Backend, dtype: np.dtype
    ) -> None:
        self.regression, self.data, self.backend, self.dtype = regression, data, backend, dtype
        rows = len(data["y"])
        least = VAST_BLOCK_ROWS if rows > VAST_ROWS else BLOCK_ROWS
        outweighing = 0 if regression.is_wide else ROWS_A_COEFFICIENT * regression.size
        wanted = min(rows, max(least, outweighing))
        sizes = BATCH_UNIT, BATCH_UNIT * -(-wanted // BATCH_UNIT)
        self.table = Table(data, backend=backend, sizes=sizes)
        self._held: dict[int, DesignBlock] = {}

    def block(self, number: int) -> DesignBlock:
        """One of the table's."""
        if (block := self._held.get(number)) is None:
            block = self.design(_counted(self.table.block(number)))
            room = max(HELD_BYTES, HELD_BYTES_A_COEFFICIENT * self.regression.size)
            if self.table.size * self.table.row_bytes <= room:
                self._held[number] = block
        return block

    def blocks_in_turn(self) -> Iterator[DesignBlock]:
        return map(self.block, range(self.table.block_count))

    def blocks(self, rows: Rows) -> list[DesignBlock]:
        return [self.design(_counted(block)) for block in rows.blocks(self.table.pass_rows)]

    def design(self, rows: Rows) -> DesignBlock:
        data, dtype, regression = rows.values, self.dtype, self.regression
        weights = (rows.weights * data.get("weight", 1)).astype(dtype)
        matrix = regression.layout.matrix(data, len(weights), dtype)
        touched, narrow = matrix.compact() if regression.is_wide else (slice(None), matrix)
        transposes = matrix.dense.T * weights, _weighted_transpose(narrow.sparse, weights)
        own = {k: data[k].astype(dtype)[:, None] for k in ("y", "trials", "offset") if k in data}
        y, trials, offset = own["y"], own.get("trials", 1.0), own.get("offset")
        return DesignBlock(matrix, *transposes, touched, y, trials, offset, weights)

    def predictor(self, block: DesignBlock, coefficients: np.ndarray) -> np.ndarray:
        """With axes (output, row, point)."""
        eta = block.matrix.times(coefficients)
        if not self.regression.family.is_location_scale:
            eta += self.regression.fixed.location.reshape(-1, 1, 1).astype(eta.dtype)
        if block.offset is not None:
            eta += block.offset
        return eta

    def log_likelihoods(self, block: DesignBlock, eta: np.ndarray, aux: np.ndarray) -> np.ndarray:
        """Unweighted and up to a constant for each row, with axes (row, point)."""
        return self.regression.family.log_kernel(block.y, block.trials, eta, aux)

    def add_gradients(
        self,
        block: DesignBlock,
        eta: np.ndarray,
        aux: np.ndarray,
        by_coefficients: np.ndarray,
        by_log_aux: np.ndarray,
    ) -> None:
        """Add the gradients of the weighted sum over the block's rows."""
        score = self.regression.family.score(block.y, block.trials, eta, aux, block.weights)
        by_log_aux += np.reshape(score.log_aux, by_log_aux.shape)
        self.add_transposed(block, score.eta, by_coefficients)

    def add_transposed(self, block: DesignBlock, by_row: np.ndarray, sums: np.ndarray) -> None:
        """Add ZᵀW `by_row` for each output, where Z is the block's design and W its weights."""
        sums[:, block.matrix.positions] += block.dense_t @ by_row
        if block.matrix.sparse is not None:
            for own, of_output in zip(sums, by_row, strict=True):
                own[block.touched] += block.sparse_t @ of_output

    def information(
        self, blocks: Iterable[DesignBlock], coefficients: np.ndarray, aux: np.ndarray
    ) -> list[sparse.csr_array]:
        """For each output, Fisher's information in these blocks on its coefficients, at a point."""
        size, dense = self.regression.size, self.regression.layout.dense
        squares: list[list[Any]] = [[] for _ in coefficients]
        crosses = np.zeros((len(coefficients), size, len(dense)))
        for block in blocks:
            eta = self.predictor(block, coefficients[..., None])
            curvatures = self.regression.family.information(block.trials, eta, aux[:, None])
            for output, curvature in enumerate(np.broadcast_to(curvatures, eta.shape)):
                curved = curvature * block.matrix.dense
                crosses[output, dense] += block.dense_t @ curved / 2
                if block.matrix.sparse is not None:
                    crosses[output, block.touched] += block.sparse_t @ curved
                    curved = (
                        sparse.diags_array(curvature[:, 0] * block.weights) @ block.matrix.sparse
                    )
                    _add_in_pairs(squares[output], block.matrix.sparse.T @ curved)
        spread = sparse.eye_array(size, format="csr")[dense]
        halves = [sparse.csr_array(cross) @ spread for cross in crosses]
        return [sum(a, b + b.T).tocsr() for a, b in zip(squares, halves, strict=True)]


def _weighted_transpose(matrix: Any, weights: np.ndarray) -> Any:
    """Of a sparse design, whose rows all have as many entries."""
    if matrix is None:
        return None
    values = matrix.data * weights.repeat(matrix.nnz // max(1, len(weights)))
    return sparse.csc_array((values, matrix.indices, matrix.indptr), matrix.shape[::-1])


def _add_in_pairs(terms: list[Any], new: Any) -> None:
    """Add a sparse matrix to a sum that is held as terms of halving size, at a cost of n log n."""
    while terms and terms[-1].nnz <= 2 * new.nnz:
        new = terms.pop() + new
    terms.append(new)


def _counted(rows: Rows) -> Rows:
    """Without those of weight 0, which fill up a block."""
    if rows.weights.all():
        return rows
    kept = np.flatnonzero(rows.weights)
    return Rows({name: x[kept] for name, x in rows.values.items()}, rows.weights[kept])
