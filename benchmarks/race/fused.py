"""The quickest logistic gradient that we could write for an indexed design, row by row."""

import numba
import numpy as np

from race.by_hand import PRIOR_SD, Logistic
from race.indexed import LANES, gather


class FusedLogistic(Logistic):
    """One float32 number a row, worked in place, and one logarithm for many rows."""

    def __init__(self, x, y):
        super().__init__(x, y)
        self.successes, self.y = self.y @ x, self.y.astype(np.uint8)
        self.values, self.work = x.values.astype(np.float32), np.empty(len(y), np.float32)

    def __call__(self, b):
        x, work, b = self.x, self.work, b.astype(np.float32)
        np.matmul(b[x.numeric], self.values, out=work)
        gather(x.indices, np.concatenate([b, np.zeros(x.slots, np.float32)]), work)
        with np.errstate(over="ignore"):
            np.exp(work, out=work)
        lanes = np.zeros((LANES, len(b) + x.slots))
        softplus = scatter_residuals(x.indices, self.y, work, lanes)
        lanes[0, x.numeric] = self.values @ work
        value = self.successes @ b - softplus - b @ b / (2 * PRIOR_SD**2)
        return value, lanes.sum(axis=0)[: len(b)] - b / PRIOR_SD**2


@numba.njit(error_model="numpy")
def scatter_residuals(indices, y, odds, lanes):
    """Replaces the odds by the residuals, and returns the sum of log(1 + odds)."""
    softplus, product = 0.0, 1.0
    for row in range(len(y)):
        total = 1.0 + odds[row]
        product *= total
        if product > 1e200:
            softplus, product = softplus + np.log(product), 1.0
        residual = y[row] - odds[row] / total
        odds[row] = residual
        for slot in indices:
            lanes[row & (LANES - 1), slot[row]] += residual
    return softplus + np.log(product)
