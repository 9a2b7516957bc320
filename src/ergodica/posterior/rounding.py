"""Whether the data loses too much when it is rounded to float32."""

import numpy as np

from ergodica.backend import trees
from ergodica.posterior.protocol import Posterior

MOST_NOISE = 0.1  # in nats; a mean then moves by at most about 0.03 sd
LARGEST_CODE = 2**20  # a larger whole number may be what rounding has left of a fraction


def data_needs_float64(posterior: Posterior, theta: np.ndarray) -> bool:
    """Whether rounding the rows to float32 changes the posterior, judged at a theta that fits them.

    Some rows are moved by a last bit, which shows in float32 what their rounding did. The root sum
    of squares of the changes in log likelihood bounds the change in any parameter, in sd. A weight
    also multiplies the rounding of its row's log likelihood itself.
    """
    if posterior.dtype != np.float32 or not posterior.target.log_likelihood:
        return False
    table, rng = posterior.table, np.random.default_rng(0)
    count, points = table.block_size, theta[None].astype(np.float32)
    places = (np.arange(count) + rng.random(count)) * table.size / count
    rows = table.take(places.astype(int).clip(max=table.size - 1), np.ones(count))
    moved = rows._replace(values=trees.map(lambda x: _nudged(x, rng), rows.values))
    with np.errstate(all="ignore"):
        before, after = (posterior.log_likelihoods(points, x)[0] for x in (rows, moved))
        squares = np.hypot(after - before, np.spacing(before), dtype=float) ** 2
    return bool(squares.sum(where=np.isfinite(squares)) * table.size / count > MOST_NOISE**2)


def _nudged(column: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The column with each number moved by one float32 step, unless it is exact, like a code."""
    if column.dtype.itemsize < 4:
        return column
    single, signs = (
        column.astype(np.float32),
        rng.choice(np.array([-1, 1], np.float32), column.shape),
    )
    with np.errstate(all="ignore"):
        steps = signs * np.spacing(single)
        if column.dtype.kind != "f":
            return (column + np.trunc(steps)).astype(column.dtype)
        is_exact = (single == np.round(single)) | (single.view(np.uint32) % 256 == 0)
        return np.where(is_exact & (abs(single) < LARGEST_CODE), single, single + steps)
