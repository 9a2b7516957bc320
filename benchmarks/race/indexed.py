"""A design matrix whose indicator columns are stored as indices, multiplied by Numba."""

import numba
import numpy as np

LANES = 8  # of sums, so that neighbouring rows of one level do not wait for each other


class Indexed:
    """Stands in for `x` in `x @ b` and `residuals @ x`."""

    __array_ufunc__ = None  # so that NumPy leaves `residuals @ x` to us

    def __init__(self, x):
        self.shape = rows, columns = x.shape
        indicator = ((x == 0) | (x == 1)).all(axis=0) & (x.mean(axis=0) < 0.5)
        self.numeric = np.flatnonzero(~indicator)
        self.values = np.ascontiguousarray(x[:, self.numeric].T, np.float64)
        row, column = np.nonzero((x == 1) & indicator)
        slot = np.arange(len(row)) - np.searchsorted(row, row)
        self.slots = slot.max(initial=-1) + 1
        # A slot that a row does not need points past the last column, at a coefficient of 0.
        indices = np.repeat(columns + np.arange(self.slots, dtype=np.uint16)[:, None], rows, axis=1)
        indices[slot, row] = column
        self.indices = tuple(indices)  # Numba unrolls loops over a tuple

    def __matmul__(self, b):
        product = b[self.numeric] @ self.values
        if self.slots:
            gather(self.indices, np.concatenate([b, np.zeros(self.slots)]), product)
        return product

    def __rmatmul__(self, residuals):
        lanes = np.zeros((LANES, self.shape[1] + self.slots))
        lanes[0, self.numeric] = self.values @ residuals
        if self.slots:
            scatter(self.indices, residuals, lanes)
        return lanes.sum(axis=0)[: self.shape[1]]


@numba.njit(fastmath=True)
def gather(indices, b, product):
    for row in range(len(product)):
        total = product[row]
        for slot in indices:
            total += b[slot[row]]
        product[row] = total


@numba.njit(fastmath=True)
def scatter(indices, residuals, lanes):
    for row in range(len(residuals)):
        residual = residuals[row]
        for slot in indices:
            lanes[row & (LANES - 1), slot[row]] += residual
