"""Where the prior's curvature and the likelihood's information go in a sparse precision."""

from typing import NamedTuple

import numpy as np

from ergodica.reparameterisation.elimination import Elimination, neighbours, plan_elimination


class Pattern(NamedTuple):
    """The latent coordinates, and the pairs of them that are tied, as places in `latent`."""

    latent: np.ndarray
    prior_edges: np.ndarray
    data_edges: np.ndarray


class Assembly(NamedTuple):
    """How P is put together from the prior's Q and the likelihood's W.

    Attributes:
        probes: rows of 0 and 1 over the latent coordinates, whose products with Q show all of it.
        readings: for each entry of Q, the probe and the row that show it, and its slot in P.
        data: for each entry of W, its row, its column, and its slot in P.
    """

    pattern: Pattern
    elimination: Elimination
    probes: np.ndarray
    readings: np.ndarray
    data: np.ndarray

    @classmethod
    def of(cls, pattern: Pattern) -> "Assembly | None":
        """None if P's factor would be too dense."""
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
    """Each pair with its end of fewer neighbours first, in whose row of Q it is read."""
    degrees = np.bincount(edges.ravel())[edges]
    return np.where(degrees[:, :1] <= degrees[:, 1:], edges, edges[:, ::-1])


def _colours(size: int, edges: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """A colour for each column, such that an entry's column has its colour to itself in its row.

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
