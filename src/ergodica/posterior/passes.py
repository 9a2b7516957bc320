"""Passes over a table's rows: a kernel for one block, and its results put together.

Each process takes its own rows, and each member of its team a stretch of their blocks. The sums are
added in order, so a result does not depend on timing, and is the same in every process.
"""

from collections.abc import Callable, Iterable
from itertools import cycle, islice
from operator import methodcaller
from typing import NamedTuple

import jax
import numpy as np

from ergodica.backend.processes import ALONE
from ergodica.target.space import PyTree
from ergodica.target.table import Rows, Table
from ergodica.target.team import team


class Subset(NamedTuple):
    """Weighted rows that stand for the table, laid out in blocks, and their share of its rows."""

    blocks: list[Rows]
    share: float
    is_whole: bool = False
    """Whether every process holds all of them, and not just its own."""


def select(table: Table, index: np.ndarray, weights: np.ndarray) -> Subset:
    return Subset(table.blocks_of(index, weights), len(index) / table.size)


def at_hand(table: Table, rows: Rows) -> Subset:
    """Rows that have been taken from the table already."""
    count = np.size(rows.weights)
    index, weights = table.in_blocks(np.arange(count), np.asarray(rows.weights))
    values = (jax.tree.map(methodcaller("take", block, 0), rows.values) for block in index)
    return Subset(list(map(Rows, values, weights)), count / table.size, is_whole=True)


def total(kernel: Callable[[Rows, float], PyTree], table: Table, rows: Subset | None) -> PyTree:
    """The sum in float64 of `kernel(block, prior_weight)`, over `rows` or else the whole table.

    The prior's weight is 1 in one block and 0 in the rest, so that it counts once.
    """
    block = table.block if rows is None else rows.blocks.__getitem__
    count = table.block_count if rows is None else len(rows.blocks)
    peers = ALONE if rows and rows.is_whole else table.peers

    def work(numbers: range) -> PyTree:
        return _added(kernel(block(n), float(n == peers.index == 0)) for n in numbers)

    sums = team().spread(work, count)
    return _added(peers.listed("a sum", sums, sums[0]))


def by_row(kernel: Callable[[Rows], np.ndarray], table: Table) -> np.ndarray:
    """A float32 for each of the table's `own` rows, from a kernel that gives a block's."""
    values = np.empty(len(table.own), np.float32)

    def work(numbers: range) -> None:
        for number in numbers:
            room = values[number * table.pass_rows :][: table.pass_rows]
            room[:] = kernel(table.block(number))[: len(room)]

    team().spread(work, table.block_count)
    return values


def _added(trees: Iterable[PyTree]) -> PyTree:
    trees = iter(trees)
    sums, structure = jax.tree.flatten(next(trees))
    sums = [np.array(part, float) for part in sums]
    # Waiting for each small result before asking for the next would take as long as the kernel.
    ahead = min(16, 1 + 2**20 // (1 + sum(part.nbytes for part in sums)))
    with np.errstate(invalid="ignore"):
        while queued := list(islice(trees, ahead)):
            for part, term in zip(cycle(sums), jax.tree.leaves(queued)):
                part += np.asarray(term)
    return jax.tree.unflatten(structure, sums)
