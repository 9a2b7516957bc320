"""Smooths' columns of a design, kept as a product S T and never multiplied out.

T holds each basis at the points of its grid, and the sparse S picks a row's points. So a row costs
as much as a factor does, however many functions the basis has.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np


class Lookup(NamedTuple):
    """The product S T for some rows.

    Attributes:
        selector: S, with the points of all the grids end to end.
        tables: for each smooth, its coefficients' positions and its T.
    """

    selector: Any
    tables: Sequence[tuple[slice, np.ndarray]]

    def times(self, coefficients: np.ndarray) -> np.ndarray:
        """S T times coefficients of axes (coefficient, point). The result has axes (row, point)."""
        curves = [table @ coefficients[span] for span, table in self.tables]
        return self.selector @ np.concatenate(curves)

    def add_transposed(self, by_node: np.ndarray, sums: np.ndarray) -> None:
        """Add Tᵀ `by_node` to `sums`, where `by_node` is Sᵀ times a value for each row."""
        for span, table, nodes in self._parts():
            sums[span] += table.T @ by_node[nodes]

    def columns(self) -> list[np.ndarray]:
        """Each smooth's columns, multiplied out."""
        return [self.selector[:, nodes] @ table for _, table, nodes in self._parts()]

    def _parts(self) -> Iterator[tuple[slice, np.ndarray, slice]]:
        start = 0
        for span, table in self.tables:
            yield span, table, slice(start, start := start + len(table))
