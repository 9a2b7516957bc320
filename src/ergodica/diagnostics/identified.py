"""What can be judged of draws whose factors may be negated, reordered or rotated."""

import numpy as np

from ergodica.backend.trees import PyTree
from ergodica.diagnostics.bias import Estimate
from ergodica.posterior.protocol import Posterior
from ergodica.posterior.symmetry import Symmetry
from ergodica.target.labelled import LabelledArray, LabelledDraws

ROWS = 1024  # whose log likelihoods are judged
TEMPERATURE_DRAWS, NUDGE = 128, 0.1  # NUDGE is in conditional sds


def identified_draws(
    posterior: Posterior, symmetry: Symmetry, theta: np.ndarray, values: LabelledDraws | PyTree
) -> tuple[LabelledDraws, str]:
    """The draws that can be judged under a symmetry, and a note that names those that cannot.

    They are the `values` that it does not change, and the `invariants`.
    """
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


def excess_temperature(posterior: Posterior, theta: np.ndarray, temperature: float) -> Estimate:
    """The relative error of the configurational temperature, over all coordinates together.

    By Stein's identity E[∇UᵀM∇U] = T·E[tr M∇²U], which needs no centre, so walkers may differ in
    rotation. A quarter of the draws give the diagonal M, and random signs give the trace.
    """
    flat = theta.reshape(-1, theta.shape[-1])
    count = min(TEMPERATURE_DRAWS, posterior.most_points, len(flat))
    points = flat[np.linspace(0, len(flat) - 1, count).astype(int)].astype(float)
    slopes, is_scored = posterior.gradients(points), np.arange(count) % 4 > 0
    scales = np.mean(slopes[~is_scored] ** 2, axis=0) ** -0.5
    points, slopes = points[is_scored], slopes[is_scored]
    signs = scales * np.random.default_rng(0).choice([-1, 1], points.shape)
    traces = np.vecdot(signs, slopes - posterior.gradients(points + NUDGE * signs)) / NUDGE
    squares = np.sum((scales * slopes) ** 2, axis=1) / temperature
    return Estimate.mean_of((squares - traces) / traces.mean())


def invariants(posterior: Posterior, symmetry: Symmetry, theta: np.ndarray) -> list[LabelledArray]:
    """What no symmetry changes: some rows' log likelihoods, and each moved parameter's norm."""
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
