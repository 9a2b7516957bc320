"""What can be judged of draws whose factors may be negated, reordered or rotated."""

import numpy as np

from ergodica.backend.trees import PyTree
from ergodica.posterior.protocol import Posterior
from ergodica.posterior.symmetry import Symmetry
from ergodica.target.labelled import LabelledArray, LabelledDraws

ROWS = 1024  # whose log likelihoods are judged


def identified_draws(
    posterior: Posterior, symmetry: Symmetry, theta: np.ndarray, values: LabelledDraws | PyTree
) -> tuple[LabelledDraws, str]:
    """The `values` that the symmetry leaves alone and the `invariants`, and a note of the rest."""
    points = np.vstack([theta[0, 0], symmetry.images(theta[0, 0])]).astype(posterior.dtype)
    images = LabelledDraws.of(posterior.target._draws(points[None])).arrays
    changed = {
        x.name for x in images if abs(x.flat - x.flat[:, :1]).max() > 1e-3 * abs(x.flat).max()
    }
    arrays = LabelledDraws.of(values).arrays
    names = ", ".join(array.name for array in arrays if array.name in changed)
    note = (
        f"Not identified, and so not judged: {names}. The posterior is the same with their "
        f"{' or '.join(symmetry.kinds)} changed, and perhaps with them rotated, so their entries' "
        "means and R-hat say nothing: summarise their products. Judged in their place were their "
        f"lengths and the log likelihoods of {min(ROWS, posterior.table.size):,} rows."
    )
    kept = [array for array in arrays if array.name not in changed]
    return LabelledDraws([*kept, *invariants(posterior, symmetry, theta)]), note


def invariants(posterior: Posterior, symmetry: Symmetry, theta: np.ndarray) -> list[LabelledArray]:
    """Some rows' log likelihoods, and the length of each parameter that is not identified."""
    table, space = posterior.table, posterior.target._space
    index = np.random.default_rng(0).choice(table.size, min(ROWS, table.size), replace=False)
    length = len(index) + -len(index) % table.block_size
    rows = table.take(np.resize(index, length), np.ones(length))
    flat, each = theta.reshape(-1, theta.shape[-1]), posterior.points_at_once

    def at(number: int) -> np.ndarray:
        points = flat[number * each :][:each].astype(posterior.dtype)
        return posterior.log_likelihoods(points, rows)[:, : len(index)].copy()

    values = np.vstack(list(posterior.backend.map(at, -(-len(flat) // each))))
    posterior.passes += len(flat) * len(index) / table.size
    labels = [f"the log likelihood of row {row}" for row in index]
    found = [LabelledArray("rows", values.reshape(*theta.shape[:2], -1), labels, "named")]
    parts = zip(space.names, space.split(theta), space.split(symmetry.moved), strict=True)
    for name, part, moved in parts:
        if moved.any():
            found.append(LabelledArray(f"the length of {name}", np.sqrt(np.vecdot(part, part))))
    return found
