"""Products and roots of many small matrices at once, in NumPy or JAX.

Rows and columns are the first two axes, so that each operation runs along the long axes that
follow. A vector is a matrix of one column.
"""

from functools import reduce
from operator import add

from ergodica.backend.arrays import Array, namespace


def transposed(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)


def times(left: Array, right: Array) -> Array:
    if len(right) == 1:
        return left * right
    return reduce(add, (left[:, j, None] * right[None, j] for j in range(len(right))))


def inverse_root(excess: Array) -> Array:
    """The lower triangular S with S Sᵀ = (I + `excess`)⁻¹, for a positive semidefinite excess."""
    xp, count = namespace(excess), len(excess)
    if count == 1:
        return 1 / xp.sqrt(1 + excess)
    pivots, multipliers = list[Array](), list[Array]()
    for i in reversed(range(count)):
        pivots.insert(0, 1 + xp.maximum(excess[i, i], 0))  # only rounding is below 0
        multipliers.insert(0, excess[:i, i] / pivots[0])
        excess = excess[:i, :i] - multipliers[0][:, None] * excess[None, :i, i]
    unit = xp.eye(count, dtype=excess.dtype).reshape(count, count, *(1,) * (excess.ndim - 2))
    rows = [unit[0] * xp.ones_like(pivots[0])]
    for i in range(1, count):
        rows.append(unit[i] - reduce(add, (multipliers[i][j] * rows[j] for j in range(i))))
    return xp.stack(rows) / xp.sqrt(xp.stack(pivots))
