"""Whether the draws have visited the modes that are known."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ergodica.diagnostics.verdict import Fault, Finding


class Modes(NamedTuple):
    """Modes of theta, and the share of the mass near each by Laplace's approximation."""

    centres: np.ndarray
    shares: np.ndarray


def missed_modes(modes: Modes, theta: np.ndarray, names: list[str]) -> Iterator[Finding]:
    """A finding for the largest mode that is the nearest one to no draw."""
    flat = theta.reshape(-1, theta.shape[-1])
    if len(modes.shares) < 2 or len(flat) < 2:
        return
    sd = flat.std(0) + np.finfo(flat.dtype).tiny
    nearest = np.argmin(
        [np.linalg.norm((flat - centre) / sd, axis=1) for centre in modes.centres], 0
    )
    unvisited = np.where(np.bincount(nearest, minlength=len(modes.shares)), 0, modes.shares)
    if unvisited.any():
        distances = abs(modes.centres[unvisited.argmax()] - flat.mean(0)) / sd
        yield Finding(
            Fault.MISSED_MODE,
            f"No chain visited another mode, where {names[distances.argmax()]} is "
            f"{distances.max():.0f} sd away and about {unvisited.max():.0%} of the mass lies. If "
            "the modes only swap labels, as in a mixture, declare one parameter eg.ordered. "
            "Otherwise give priors that tell them apart.",
        )
