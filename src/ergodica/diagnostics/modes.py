"""What the verdict says of the search for modes, and of whether the draws have visited them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ergodica.diagnostics.verdict import Fault, Finding, Sample

NOTABLE_SHARE = 0.01  # of the mass

RELABELLED = (
    "Other starts reached the same mode with its labels swapped or its signs flipped. The draws "
    "keep to one such relabelling, which stands for all, so only what does not depend on labels "
    "has a meaning. To choose one, declare a parameter eg.ordered or eg.positive."
)


class Modes(NamedTuple):
    """The modes that a search found, from the largest down, with their shares of the mass by
    Laplace's approximation.

    Attributes:
        starts: how many starts climbed, or 0 if they agreed at once and need no note.
        arrivals: how many of them reached the largest mode, or a relabelling of it.
        is_settled: whether each notable mode was reached so often that no other is likely.
        has_images: whether some of the modes are mirror images of others.
        has_relabellings: whether further modes were found that differ only in their labels.
        ran_out: whether Newton's method reached its bound on iterations before the largest.
    """

    centres: np.ndarray
    shares: np.ndarray
    starts: int = 0
    arrivals: int = 0
    is_settled: bool = True
    has_images: bool = False
    has_relabellings: bool = False
    ran_out: bool = False


def mode_findings(modes: Modes, sample: Sample, names: list[str]) -> Iterator[Finding]:
    """Findings for a mode with mass that no draw visits, and for a search that has not settled.

    The second is left out where walkers cross between modes without jumps.
    """
    flat = sample.theta.reshape(-1, sample.theta.shape[-1])
    if len(flat) < 2:
        return
    visits, sd = _visits(modes, sample), flat.std(0) + np.finfo(flat.dtype).tiny
    unvisited = np.where(visits > 0, 0, modes.shares)
    if unvisited.max() > NOTABLE_SHARE:
        distances = abs(modes.centres[unvisited.argmax()] - flat.mean(0)) / sd
        yield Finding(
            Fault.MISSED_MODE,
            f"No chain visited another mode, where {names[distances.argmax()]} is "
            f"{distances.max():.0f} sd away and about {unvisited.max():.0%} of the mass lies. Only "
            "the default sampler jumps between modes, if they are few and roughly normal and the "
            "table is not huge. Give priors or supports that leave one mode.",
        )
    if not modes.is_settled and ("mode" in sample.stats or np.count_nonzero(visits) < 2):
        yield Finding(
            Fault.MISSED_MODE,
            f"The search for modes has not settled: {_arrivals(modes)}, and the modes that matter "
            "are too many or too hard to find to be sure of them all. Give narrower priors, or an "
            "init for each chain near values that you expect.",
        )


def mode_notes(modes: Modes, sample: Sample) -> Iterator[str]:
    if modes.starts and modes.is_settled:
        yield f"In the search for modes, {_arrivals(modes)}."
    if modes.has_relabellings:
        yield RELABELLED
    if "mode" in sample.stats and sample.stats["mode"].size:
        *most, last = (f"{share:.1%}" for share in _visits(modes, sample))
        images = " Some are others with signs flipped or labels swapped." * bool(modes.has_images)
        yield (
            f"The posterior has {len(modes.shares)} modes, which hold {', '.join(most)} and {last} "
            f'of the draws.{images} A mean may lie between them: fit.stats["mode"] tells each '
            "draw's."
        )


def _arrivals(modes: Modes) -> str:
    return f"{modes.arrivals} of {modes.starts} starts reached the best mode"


def _visits(modes: Modes, sample: Sample) -> np.ndarray:
    """The share of the draws in each mode: as the sampler says, or else in the nearest."""
    if (labels := sample.stats.get("mode")) is None:
        if len(modes.shares) == 1:
            return np.ones(1)
        flat = sample.theta.reshape(-1, sample.theta.shape[-1])
        sd = flat.std(0) + np.finfo(flat.dtype).tiny
        labels = np.argmin([np.linalg.norm((flat - x) / sd, axis=1) for x in modes.centres], 0)
    return np.bincount(labels.ravel(), minlength=len(modes.shares)) / labels.size
