"""A grid over one or two columns, on which a function of them is tabulated.

A column of few different values has those for its nodes. Otherwise a row lies between two nodes and
is interpolated, so the error falls as the square of their spacing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.files.blocks import distinct, summed


@dataclass(frozen=True)
class Grid:
    """Every combination of the columns' nodes.

    Attributes:
        exact: for each column, whether all its values are nodes.
    """

    nodes: list[np.ndarray]
    exact: list[bool]

    @classmethod
    def over(cls, columns: Sequence[np.ndarray], most: int) -> "Grid":
        """A grid over the columns, with at most `most` nodes for each.

        For a column of more values than that, half are quantiles and half are evenly spaced.
        """
        nodes, exact = [], []
        for values in map(distinct, columns):
            exact.append(len(values) <= most)
            if not exact[-1]:
                even = np.linspace(values[0], values[-1], most // 2)
                values = np.union1d(thinned(values, most // 2), even)
            nodes.append(np.array(values))
        return cls(nodes, exact)

    @property
    def points(self) -> np.ndarray:
        """The grid's points, with axes (point, column)."""
        return np.stack(np.meshgrid(*self.nodes, indexing="ij"), -1).reshape(-1, len(self.nodes))

    def positions(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        """The rows' places on the grid, (row, column): 2.5 is halfway between nodes 2 and 3."""
        pairs = zip(columns, self.nodes, strict=True)
        return np.column_stack([np.interp(x, nodes, np.arange(len(nodes))) for x, nodes in pairs])

    def corners(self, positions: Array) -> list[tuple[Array, Any]]:
        """The points around one row or many, in NumPy or JAX, each with its share of the row."""
        corners: list[tuple[Any, Any]] = [(0, 1.0)]
        for i, (nodes, is_exact) in enumerate(zip(self.nodes, self.exact, strict=True)):
            below = positions[..., i].astype(np.int32)
            sides: list[tuple[Any, Any]] = [(below, 1.0)]
            if not is_exact:
                below = namespace(below).minimum(below, len(nodes) - 2)
                beyond = positions[..., i] - below.astype(positions.dtype)
                sides = [(below, 1 - beyond), (below + 1, beyond)]
            corners = [(at * len(nodes) + node, a * b) for at, a in corners for node, b in sides]
        return corners

    def interpolated(self, table: Array, positions: Array) -> Array:
        """The functions at these `positions`, from their `table` with axes (point, function)."""
        corners = self.corners(positions)
        if len(corners) == 1:
            return table.take(corners[0][0], axis=0)
        return sum(table.take(at, axis=0) * share[..., None] for at, share in corners)

    def masses(self, columns: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
        """Each point's share of the rows' weights."""
        size = math.prod(map(len, self.nodes))

        def binned(weights: np.ndarray, *columns: np.ndarray) -> np.ndarray:
            corners = self.corners(self.positions(columns))
            return np.sum([np.bincount(at, weights * share, size) for at, share in corners], 0)

        totals = summed(binned, weights, *columns)
        return totals / totals.sum()


def thinned(values: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the values, evenly spaced by position, with the first and the last."""
    return values[np.linspace(0, len(values) - 1, min(most, len(values))).round().astype(int)]
