"""Products with the Hessian, by central differences of the gradient."""

from collections.abc import Callable

import numpy as np

DIFFERENCE = 0.1  # in posterior sd: the step of a central difference
RESOLVED = 1e-4  # the least change in a slope, as a share of it, that float32 measures well


def hessian_products(
    gradients: Callable[[np.ndarray], np.ndarray], theta: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The Hessian of minus a log density at theta, times `columns` that are about one sd long.

    `gradients` gives the log density's at many points, and NaN outside its support. A step that
    turns out to span more than one sd, or to leave the support, is taken again shorter, but not so
    short as to be lost in the rounding of theta or of a steep slope.
    """
    directions, steps = columns.T, np.full((columns.shape[1], 1), DIFFERENCE)
    products, todo = np.zeros(directions.shape), np.flatnonzero(directions.any(1))
    with np.errstate(all="ignore"):
        for _ in range(10):
            if not len(todo):
                break
            moves = steps[todo] * directions[todo]
            behind, ahead = gradients(np.stack([theta - moves, theta + moves]))
            bends = abs(np.vecdot(behind - ahead, moves)) / 2  # the step in sd, squared
            seen = bends != 0
            products[todo[seen]] = ((behind - ahead) / (2 * steps[todo]))[seen]
            rises = abs(np.vecdot(behind + ahead, moves)) / 2
            factors = np.fmax(DIFFERENCE / bends**0.5, RESOLVED * rises / bends)
            steps[todo, 0] *= np.fmax(factors, 0.01)
            todo = todo[seen & ~(factors > DIFFERENCE)]
    return products.T
