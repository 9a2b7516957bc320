"""Partial centring of one block, level by level (Papaspiliopoulos, Roberts and Sköld 2007).

A level's effects are u = L w, where L Lᵀ is their covariance, so w is standard normal under the
prior. Were the data's log likelihood bᵀu − ½ uᵀW u, then w would be normal with covariance
S Sᵀ = (I + LᵀW L)⁻¹. What is sampled is the z of w = S (Sᵀ Lᵀ b + z), which would be standard
normal whatever L is: centred where the data are strong, and non-centred where they are weak. L and
S are both lower triangular, so that for strong data their product does not turn as L changes.

Arrays are `stacks`, with axes (effect, effect or 1, level, point). Each coefficient of a smooth or
of a horseshoe counts as a level with one effect, and with an L of its own.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.regression.structure.stacks import inverse_root, times, transposed


class Gradients(NamedTuple):
    """The gradients in the arguments of `centred`."""

    z: np.ndarray
    root: np.ndarray
    """Summed over the levels, if they share one root."""
    pull: np.ndarray


class Centred(NamedTuple):
    effects: Array
    log_density: Array
    """The log prior of z, up to a constant."""
    pull_back: Callable[[np.ndarray, float], Gradients]
    """Takes a gradient in the effects, and a weight for `log_density`."""


def centred(z: Array, root: Array, information: Array, pull: Array) -> Centred:
    """The effects at z, where L is `root`, W is `information` and b, the linear term, is `pull`."""
    xp, count = namespace(z), len(z)
    informed = times(information, root)
    spread = inverse_root(times(transposed(root), informed))
    mean = times(transposed(spread), times(transposed(root), pull))
    white = times(spread, mean + z)
    terms = xp.log(xp.stack([spread[i, i] for i in range(count)])) - 0.5 * white[:, 0] ** 2

    def pull_back(by_effects: np.ndarray, weight: float) -> Gradients:
        # dS = −S Φ(Sᵀ dA S) for A = I + LᵀW L, where Φ keeps the lower triangle, half the diagonal.
        by_z = times(transposed(spread), times(transposed(root), by_effects) - weight * white)
        by_pull, (unit, lower) = times(spread, by_z), _masks(count, z.dtype)
        inner = by_z * (lower * transposed(z) + transposed(mean))
        inner = times(times(spread, inner + transposed(inner) + weight * unit), transposed(spread))
        by_root = by_effects * transposed(white) + pull * transposed(by_pull)
        by_root -= times(informed, inner)
        if root.shape[2] == 1:
            by_root = by_root.sum(2, float, keepdims=True)
        return Gradients(by_z, by_root, times(root, by_pull))

    return Centred(times(root, white), terms.sum((0, 1), float), pull_back)


@cache
def _masks(count: int, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """The identity, and what Φ multiplies each entry by."""
    unit = np.eye(count, dtype=dtype)[..., None, None]
    return unit, np.tri(count, dtype=dtype)[..., None, None] - unit / 2
