"""Rows that agree in some columns count as one cell, which is evaluated once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

BLOCK_ROWS = 2**17


class Cells(NamedTuple):
    """The position of each cell's first row, and the total weight of its rows."""

    rows: np.ndarray
    weights: np.ndarray


def cells_of(columns: Iterable[pd.Series], blocks: Iterable[Cells], most: int) -> Iterator[Cells]:
    """The blocks' rows merged into cells. A batch is yielded once it has more than `most` cells."""
    columns, held = list(columns), Cells(np.zeros(0, int), np.zeros(0))
    for block in blocks:
        rows, weights = map(np.concatenate, zip(held, block, strict=True))
        cell = np.zeros(len(rows), int)
        for column in columns:
            codes, values = pd.factorize(column.take(rows))
            cell, _ = pd.factorize(cell * len(values) + codes)
        _, firsts = np.unique(cell, return_index=True)
        held = Cells(rows[firsts], np.bincount(cell, weights))
        if len(firsts) > most:
            yield held
            held = Cells(rows[:0], weights[:0])
    if len(held.rows):
        yield held


def blocks_of(weights: np.ndarray) -> Iterator[Cells]:
    """Blocks of the rows whose weight is not 0, with each row as a cell of its own."""
    for start in range(0, len(weights), BLOCK_ROWS):
        rows = start + np.flatnonzero(weights[start : start + BLOCK_ROWS])
        yield Cells(rows, np.asarray(weights[rows], float))
