"""A regression's log likelihood on blocks of rows, and its derivatives in closed form."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ergodica.backend.resources import Backend
from ergodica.backend.threads import usable_cores
from ergodica.families.family import Aux
from ergodica.families.known import Known
from ergodica.regression.design.layout import DesignMatrix, Layout
from ergodica.regression.structure.glm import Regression
from ergodica.regression.structure.linear import LinearPredictor
from ergodica.target.table import VAST_ROWS, Rows, Table

BATCH_UNIT = 512
BLOCK_ROWS, VAST_BLOCK_ROWS = 4096, 16384  # the predictors of 32 walkers should stay in cache
ROWS_A_COEFFICIENT = 4  # a block also costs work on every coefficient, which its rows must outweigh
# The designs of a table that is larger than both of these are built afresh for each pass.
HELD_BYTES, HELD_BYTES_A_COEFFICIENT = 2**27, 256
NUDGE = 0.01  # of a linear predictor, for a difference of scores


class WeightedDesign(NamedTuple):
    """A linear predictor's design Z on some rows, which have the weights W.

    `dense_t` and `sparse_t` are the parts of ZᵀW. The latter covers the coefficients at `touched`:
    in a wide model, only those that the rows meet. `selector_t` is SᵀW, for any `Lookup`.
    `offset` includes the predictor's `shift`.
    """

    matrix: DesignMatrix
    dense_t: np.ndarray
    sparse_t: Any
    selector_t: Any
    touched: np.ndarray | slice
    offset: np.ndarray | None

    def add_transposed(self, by_row: np.ndarray, sums: np.ndarray) -> None:
        """Add ZᵀW `by_row` to `sums`, for each output."""
        sums[:, self.matrix.positions] += self.dense_t @ by_row
        if self.matrix.sparse is not None:
            for own, of_output in zip(sums, by_row, strict=True):
                own[self.touched] += self.sparse_t @ of_output
        if self.matrix.lookup:
            for own, of_output in zip(sums, by_row, strict=True):
                self.matrix.lookup.add_transposed(self.selector_t @ of_output, own)


class DesignBlock(NamedTuple):
    """Some rows, with a design for each linear predictor."""

    designs: list[WeightedDesign]
    y: np.ndarray
    known: Known
    weights: np.ndarray


class Sums(NamedTuple):
    """A log likelihood at some points, and its gradients in log `aux` and in the coefficients."""

    values: np.ndarray
    by_log_aux: np.ndarray
    by_coefficients: np.ndarray


class Likelihood:
    """The rows, served in blocks with their designs, and the family's functions of them.

    `coefficients` have axes (output, coefficient, point). `constants` are the values of the
    regression's `aux_leaves`, with axes (parameter, point).
    """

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
        smooths = [smooth for own in regression.predictors for smooth in own.layout.smooths]
        functions = sum(smooth.width for smooth in smooths if smooth.levels)
        self._row_bytes = self.table.row_bytes + functions * dtype.itemsize
        self._held: dict[int, DesignBlock] = {}

    @classmethod
    def in_float64(cls, regression: Regression, data: Any) -> Self:
        """The likelihood for a search or an integral, outside a run and on all usable cores."""
        return cls(regression, data, Backend(usable_cores()), np.dtype(float))

    def block(self, number: int) -> DesignBlock:
        """The table's block of this number.

        Its designs are kept for next time, if there is room.
        """
        if (block := self._held.get(number)) is None:
            block = self.design(_counted(self.table.block(number)))
            room = max(HELD_BYTES, HELD_BYTES_A_COEFFICIENT * self.regression.size)
            if self.table.size * self._row_bytes <= room:
                self._held[number] = block
        return block

    def blocks_in_turn(self) -> Iterator[DesignBlock]:
        return map(self.block, range(self.table.block_count))

    def blocks(self, rows: Rows) -> list[DesignBlock]:
        return [self.design(_counted(block)) for block in rows.blocks(self.table.pass_rows)]

    def design(self, rows: Rows) -> DesignBlock:
        data, dtype = rows.values, self.dtype
        weights = (rows.weights * data.get("weight", 1)).astype(dtype)
        designs = [self._weighted(own, data, weights) for own in self.regression.predictors]
        y, known = data["y"].astype(dtype)[:, None], Known.among(data).astype(dtype)[:, None]
        return DesignBlock(designs, y, known, weights)

    def arguments(
        self, block: DesignBlock, coefficients: np.ndarray, constants: np.ndarray
    ) -> tuple[np.ndarray, Aux]:
        """The family's `eta`, with axes (output, row, point), and its `aux`."""
        regression, etas = self.regression, []
        for design, extent in zip(block.designs, regression.extents, strict=True):
            etas.append(eta := design.matrix.times(coefficients[:, extent]))
            if design.offset is not None:
                eta += design.offset
        return regression.arguments(etas, constants)

    def log_likelihoods(self, block: DesignBlock, eta: np.ndarray, aux: Aux) -> np.ndarray:
        """Each row's unweighted log likelihood up to a constant, with axes (row, point)."""
        return self.regression.family.log_kernel(block.y, block.known, eta, aux)

    def add_gradients(
        self,
        block: DesignBlock,
        eta: np.ndarray,
        aux: Aux,
        by_coefficients: np.ndarray,
        by_log_aux: np.ndarray,
    ) -> None:
        """Add the gradients of the weighted sum over the block's rows."""
        score = self.regression.family.score(block.y, block.known, eta, aux, block.weights)
        for i, summed in enumerate(x for x in score.log_aux if x.ndim == 1):
            by_log_aux[i] += summed
        by_row = [score.eta, *(x[None] for x in score.log_aux if x.ndim > 1)]
        for design, own, extent in zip(block.designs, by_row, self.regression.extents, strict=True):
            design.add_transposed(own, by_coefficients[:, extent])

    def information(
        self, blocks: Iterable[DesignBlock], coefficients: np.ndarray, constants: np.ndarray
    ) -> list[list[sparse.csr_array]]:
        """The information in these blocks on the coefficients, by predictor and then by output."""
        sums = [[_Gram(own.layout) for _ in coefficients] for own in self.regression.predictors]
        for block in blocks:
            eta, aux = self.arguments(block, coefficients[..., None], constants[:, None])
            curvatures = self._curvatures(block, eta, aux)
            for design, by_output, grams in zip(block.designs, curvatures, sums, strict=True):
                for curvature, gram in zip(
                    np.broadcast_to(by_output, eta.shape), grams, strict=True
                ):
                    gram.add(design, curvature, block.weights)
        return [[gram.total() for gram in grams] for grams in sums]

    def _curvatures(self, block: DesignBlock, eta: np.ndarray, aux: Aux) -> list[np.ndarray]:
        """Each row's information on each predictor.

        For the mean it is Fisher's, and for another parameter the observed curvature. Negative
        curvatures count as 0, so the total is capped at the sum of the squared scores.
        """
        family = self.regression.family
        found = [family.information(block.known, eta, aux)]
        for i in (i for i, own in enumerate(aux) if own.ndim > 1):
            moved = [*aux[:i], aux[i] * np.exp(NUDGE), *aux[i + 1 :]]
            here, there = (family.slopes(block.y, block.known, eta, x)[1 + i] for x in (aux, moved))
            observed = np.maximum(here - there, 0) / NUDGE
            found.append(
                observed * np.fmin(1, block.weights @ here**2 / (block.weights @ observed))
            )
        return found

    def _weighted(
        self, predictor: LinearPredictor, data: dict[str, np.ndarray], weights: np.ndarray
    ) -> WeightedDesign:
        own = predictor.own(data)
        matrix = predictor.layout.matrix(own, len(weights), self.dtype)
        touched, narrow = matrix.compact() if self.regression.is_wide else (slice(None), matrix)
        transposes = matrix.dense.T * weights, _weighted_transpose(narrow.sparse, weights)
        selector_t = matrix.lookup and _weighted_transpose(matrix.lookup.selector, weights)
        offset = predictor.shift.reshape(-1, 1, 1) + np.reshape(own.get("offset", 0), (-1, 1))
        offset = offset.astype(self.dtype) if offset.any() else None
        return WeightedDesign(matrix, *transposes, selector_t, touched, offset)


class _Gram:
    """A sum over blocks of ZᵀW C Z, where C has each row's curvature on its diagonal."""

    def __init__(self, layout: Layout) -> None:
        self._dense, self._cross = layout.shared, np.zeros((layout.size, len(layout.shared)))
        self._squares: list[Any] = []

    def add(self, design: WeightedDesign, curvature: np.ndarray, weights: np.ndarray) -> None:
        design.add_transposed((curvature * design.matrix.shared)[None], self._cross[None])
        if (coded := design.matrix.sparse) is not None:
            curved = sparse.diags_array(curvature[:, 0] * weights) @ coded
            add_in_pairs(self._squares, coded.T @ curved)

    def total(self) -> sparse.csr_array:
        spread = sparse.eye_array(len(self._cross), format="csr")[self._dense]
        halving = sparse.diags_array(1 - spread.sum(0) / 2)
        half = halving @ sparse.csr_array(self._cross) @ spread
        return sum(self._squares, half + half.T).tocsr()


def _weighted_transpose(matrix: Any, weights: np.ndarray) -> Any:
    """ZᵀW for a sparse design Z whose rows all have the same number of entries."""
    if matrix is None:
        return None
    values = matrix.data * weights.repeat(matrix.nnz // max(1, len(weights)))
    return sparse.csc_array((values, matrix.indices, matrix.indptr), matrix.shape[::-1])


def add_in_pairs(terms: list[Any], new: Any) -> None:
    """Add a sparse matrix to a sum that is held as terms of halving size, at a cost of n log n."""
    while terms and terms[-1].nnz <= 2 * new.nnz:
        new = terms.pop() + new
    terms.append(new)


def _counted(rows: Rows) -> Rows:
    """The rows without those of weight 0, which only pad a block."""
    if rows.weights.all():
        return rows
    kept = np.flatnonzero(rows.weights)
    return Rows({name: x[kept] for name, x in rows.values.items()}, rows.weights[kept])
