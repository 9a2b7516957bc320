"""Where the prior's curvature and the likelihood's information go in a sparse precision."""

from typing import NamedTuple

import numpy as np

from ergodica.reparameterisation.elimination import Elimination, neighbours, plan_elimination


class SparsityPattern(NamedTuple):
    """The latent coordinates, and the pairs that the prior and the data couple, as their
    indices."""

    latent: np.ndarray
    prior_edges: np.ndarray
    data_edges: np.ndarray


class PrecisionAssembly(NamedTuple):
    """How the precision P is put together from the prior's curvature Q and the information W.

    Attributes:
        probes: rows of 0 and 1 over the latent coordinates, whose products with Q give each entry.
        readings: for each entry of Q, the probe and the row that give it, and its slot in P.
        data: for each entry of W, its row, its column, and its slot in P.
    """

    pattern: SparsityPattern
    elimination: Elimination
    probes: np.ndarray
    readings: np.ndarray
    data: np.ndarray

    @classmethod
    def of(cls, pattern: SparsityPattern) -> "PrecisionAssembly | None":
        """The assembly for a pattern, or None if P's Cholesky factor would be too dense."""
        size, (_, prior_edges, data_edges) = len(pattern.latent), pattern
        edges, slots = np.unique(np.vstack([prior_edges, data_edges]), axis=0, return_inverse=True)
        if not (elimination := plan_elimination(size, edges)):
            return None
        prior_slots, data_slots = np.split(size + slots.ravel(), [len(prior_edges)])
        diagonal = np.arange(size)[:, None].repeat(3, 1)
        entries = np.vstack([diagonal, np.column_stack([_oriented(prior_edges), prior_slots])])
        colours = _colours(size, prior_edges, entries[:, :2])
        return cls(
            pattern,
            elimination,
            np.arange(colours.max() + 1)[:, None] == colours,
            np.column_stack([colours[entries[:, 1]], entries[:, 0], entries[:, 2]]),
            np.vstack([diagonal, np.column_stack([data_edges, data_slots])]),
        )


def _oriented(edges: np.ndarray) -> np.ndarray:
    """Each edge with its end of lower degree first. Its entry is read in that end's row of Q."""
    degrees = np.bincount(edges.ravel())[edges]
    return np.where(degrees[:, :1] <= degrees[:, 1:], edges, edges[:, ::-1])


def _colours(size: int, edges: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """A colour for each column, such that no other column in an entry's row has its colour.

    One product with each colour's columns then shows every entry (Curtis, Powell and Reid 1974).
    """
    near, clashes = neighbours(size, edges), [set[int]() for _ in range(size)]
    for row, column in entries.tolist():
        for other in (near[row] | {row}) - {column}:
            clashes[column].add(other)
            clashes[other].add(column)
    colours = np.full(size, -1)
    for column, others in enumerate(clashes):
        colours[column] = min(set(range(len(others) + 1)) - set(colours[list(others)]))
    return colours
