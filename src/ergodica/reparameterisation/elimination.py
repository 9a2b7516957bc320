"""The order in which a sparse symmetric matrix is eliminated, for its Cholesky factor.

Rows that share no entry are eliminated together, a level at a time: all of a term's groups at once,
or every other step of a random walk. The few rows that are left make a dense matrix.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

LARGEST_DENSE, MOST_LEVELS = 64, 12
UPDATES_A_ROW = 32  # on average: past this, the factor would cost more than the model
FEW = 3  # so few rows are quicker to eliminate by levels than by LAPACK


class Level(NamedTuple):
    """Rows that are eliminated together, and their entries off the diagonal.

    Attributes:
        slots: where each entry is stored.
        owners: its row, as a place in `rows`.
        columns: its column, which is eliminated later.
        updates: on its first axis, two entries of a row, and the slot that loses their product.
    """

    rows: np.ndarray
    slots: np.ndarray
    owners: np.ndarray
    columns: np.ndarray
    updates: np.ndarray


class Elimination(NamedTuple):
    """An order of elimination. A matrix is stored as its diagonal, and then one slot an edge.

    Attributes:
        edges: the pairs that were given, and then those that elimination fills in.
        dense_slots: of the matrix of the `dense` rows. One past the last slot stands for 0.
    """

    edges: np.ndarray
    levels: tuple[Level, ...]
    dense: np.ndarray
    dense_slots: np.ndarray


def plan_elimination(size: int, edges: np.ndarray) -> Elimination | None:
    """A minimum-degree ordering for distinct `edges`, or None if the factor is too dense."""
    if len(edges) > UPDATES_A_ROW * size:
        return None
    slots = {
        frozenset(pair): slot for slot, pair in enumerate([*zip(range(size)), *edges.tolist()])
    }
    left, levels, updates = dict(enumerate(neighbours(size, edges))), list[Level](), 0
    while left and len(levels) < MOST_LEVELS:
        rows = _independent(left)
        updates += sum(len(left[row]) ** 2 for row in rows) // 2
        if (len(left) > FEW and 8 * len(rows) < len(left)) or updates > UPDATES_A_ROW * size:
            break
        if FEW < len(left) <= LARGEST_DENSE and len(rows) == 1:
            break
        levels.append(_eliminate(rows, left, slots))
    if len(left) > LARGEST_DENSE:
        return None
    dense = [slots.get(frozenset((i, j)), len(slots)) for i in left for j in left]
    return Elimination(
        _integers([sorted(pair) for pair in slots][size:], 2),
        tuple(levels),
        _integers(list(left)),
        _integers(dense).reshape(len(left), len(left)),
    )


def neighbours(size: int, edges: np.ndarray) -> list[set[int]]:
    found: list[set[int]] = [set() for _ in range(size)]
    for i, j in edges.tolist():
        found[i].add(j)
        found[j].add(i)
    return found


def _independent(left: dict[int, set[int]]) -> list[int]:
    """Rows of nearly the least degree, no two of which are neighbours."""
    order = sorted(left, key=lambda row: len(left[row]))
    most, rows, blocked = max(2 * len(left[order[0]]), FEW), [], set[int]()
    for row in order:
        if len(left[row]) <= most and row not in blocked:
            rows.append(row)
            blocked |= left[row]
    return rows


def _eliminate(rows: list[int], left: dict[int, set[int]], slots: dict[frozenset, int]) -> Level:
    """Remove these rows from the graph `left`, and add a slot for each entry that fills in."""
    entries, updates = list[tuple[int, int, int]](), []
    for owner, row in enumerate(rows):
        columns = sorted(left.pop(row))
        for (a, i), (b, j) in combinations_with_replacement(enumerate(columns, len(entries)), 2):
            updates.append((a, b, slots.setdefault(frozenset((i, j)), len(slots))))
        entries += [(slots[frozenset((row, column))], owner, column) for column in columns]
        for column in columns:
            left[column].update(columns)
            left[column] -= {row, column}
    places, owners, later = _integers(entries, 3).T
    return Level(_integers(rows), places, owners, later, _integers(updates, 3).T)


def _integers(values: list, *shape: int) -> np.ndarray:
    return np.array(values, np.int32).reshape(-1, *shape)
