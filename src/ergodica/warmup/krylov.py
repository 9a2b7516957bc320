"""Whitening a Hessian of thousands of parameters, from a few hundred products with it.

Group effects barely interact with others of their own term. So once its diagonal is scaled to 1,
the Hessian differs much from the identity along few directions, which involve the parameters that
many rows share. A block Davidson iteration that starts from those parameters finds them.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ergodica.geometry.metrics import LowRank, orthonormal
from ergodica.target.space import Space

Product: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""The Hessian of minus the log density, times some columns."""

FEWEST_VECTORS, MOST_VECTORS, MOST_NUMBERS = 96, 1280, 2**23
ROUND = 16  # the fewest vectors added at a time
PROBES_A_LEAF, PROBED_LEAVES = 8, 8
WIDEST_STEP = 4  # how far one estimate of the diagonal may widen a scale
# The coupling between the directions found and the rest, once both are whitened. A wide direction
# that the probes barely touch shows only after some rounds in which it is weak.
NO_COUPLING, WEAK_COUPLING, CALM_ROUNDS = 0.02, 0.35, 6
NOTABLE = 1.4  # a direction is rescaled only if its width is off by more than this factor


def whiten(
    product: Product, space: Space, scales: np.ndarray, held: np.ndarray, damping: float, most: int
) -> tuple[LowRank, np.ndarray | None]:
    """A basis that whitens the Hessian's absolute value, and its most negative direction if any.

    `scales` are rough conditional sds. The `held` coordinates keep theirs, and take no part.
    There is memory for `most` vectors.
    """
    budget = min(most, int(np.clip(MOST_NUMBERS // len(scales), FEWEST_VECTORS, MOST_VECTORS)))
    probes = _probes(space, budget // 2) * ~held[:, None]
    probes = probes[:, probes.any(0)] * scales[:, None]
    images = product(probes)
    # A coordinate with no measurable curvature keeps its scale.
    diagonal = np.nan_to_num(abs(np.vecdot(probes, images)), posinf=0)
    free = (diagonal > 0)[:, None]
    scales = scales / np.sqrt(np.where(free[:, 0], np.maximum(diagonal, WIDEST_STEP**-2), 1))

    def scaled(images: np.ndarray) -> np.ndarray:
        return np.where(free, np.nan_to_num(scales[:, None] * images, posinf=0, neginf=0), 0)

    # No two probes overlap, so they are orthogonal under any scaling.
    basis = probes / scales[:, None] * free
    lengths = np.linalg.norm(basis, axis=0)
    basis, images = (x[:, lengths > 0] / lengths[lengths > 0] for x in (basis, scaled(images)))
    calm = 0
    while True:
        projected = basis.T @ images
        values, axes = np.linalg.eigh((projected + projected.T) / 2)
        widths = np.maximum(abs(values), damping) ** -0.5
        new, coupling = _most_coupled((images - basis @ projected) @ (axes * widths))
        calm = calm + 1 if coupling < WEAK_COUPLING else 0
        new = new[:, : max(0, budget - basis.shape[1])]
        new = orthonormal(new - basis @ (basis.T @ new))
        if not new.size or calm > CALM_ROUNDS:
            break
        basis = np.hstack([basis, new])
        images = np.hstack([images, scaled(product(scales[:, None] * new))])

    notable = abs(np.log(widths)) > np.log(NOTABLE)
    stretch = LowRank.stretching(basis @ axes[:, notable], widths[notable])
    is_saddle = values.size and values[0] < -damping
    escape = scales * (basis @ axes[:, 0]) * widths[0] if is_saddle else None
    return LowRank.of_diagonal(scales) @ stretch, escape


def _probes(space: Space, most_alone: int) -> np.ndarray:
    """Columns of signs that cover each coordinate once, to read the Hessian's diagonal.

    The coordinates of the smallest parameters get a column each. Those of a large one share a few,
    which is exact if they do not interact.
    """
    parts = sorted(space.split(np.arange(space.size)), key=len)
    alone = np.searchsorted(np.cumsum([len(part) for part in parts]), most_alone, "right")
    singles = np.hstack([np.zeros(0, int), *parts[:alone]])
    column = np.zeros(space.size, int)
    column[singles] = np.arange(len(singles))
    rng = np.random.default_rng(0)  # the same probes each time, so that estimates can settle
    for number, part in enumerate(parts[alone:]):
        first = len(singles) + number % PROBED_LEAVES * PROBES_A_LEAF
        column[part] = first + rng.integers(PROBES_A_LEAF, size=len(part))
    return (column[:, None] == np.arange(column.max() + 1)) * rng.choice([-1.0, 1], (space.size, 1))


def _most_coupled(residuals: np.ndarray) -> tuple[np.ndarray, float]:
    """The leading directions in the span of `residuals`, and the length along the first."""
    squares, axes = np.linalg.eigh(residuals.T @ residuals)
    lengths, axes = np.sqrt(abs(squares[::-1])), axes[:, ::-1]
    count = min(max(ROUND, np.sum(lengths > WEAK_COUPLING)), np.sum(lengths > NO_COUPLING))
    return residuals @ axes[:, :count], lengths.max(initial=0)
