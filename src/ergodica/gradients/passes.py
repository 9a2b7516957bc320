"""Passes over a table's rows: a kernel for one block, and its results put together."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from ergodica.target.space import PyTree
from ergodica.target.table import Rows, Table


class Subset(NamedTuple):
    """Weighted rows that stand for the table, laid out in blocks, and their share of its rows."""

    blocks: list[Rows]
    share: float


def select(table: Table, index: np.ndarray, weights: np.ndarray) -> Subset:
    return Subset(list(table.blocks_of(index, weights)), len(index) / table.size)


def total(kernel: Callable[[Rows, float], PyTree], table: Table, rows: Subset | None) -> PyTree:
    """The sum in float64 of `kernel(block, prior_weight)`, over `rows` or else the whole table.

    The prior's weight is 1 in one block and 0 in the rest, so that it counts once.
    """
    blocks: Iterator[Rows] = table.blocks() if rows is None else iter(rows.blocks)
    sums, structure = jax.tree.flatten(kernel(next(blocks), 1.0))
    sums = [np.array(part, float) for part in sums]
    with np.errstate(invalid="ignore"):
        for block in blocks:
            for part, term in zip(sums, jax.tree.leaves(kernel(block, 0.0)), strict=True):
                part += np.asarray(term)
    return structure.unflatten(sums)


def by_row(kernel: Callable[[Rows], np.ndarray], table: Table) -> np.ndarray:
    """One float32 for each row of the table, from a kernel that gives one for each in a block."""
    values, start = np.empty(table.size, np.float32), 0
    for block in table.blocks():
        part = kernel(block)[: table.size - start]
        values[start : start + len(part)] = part
        start += len(part)
    return values
