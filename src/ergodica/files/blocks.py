"""Work on columns a block of rows at a time, so that no whole column is ever copied into memory.

A column is anything with a length that can be sliced. Each `function` gets a block of each.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from ergodica.files.scratch import Key, empty_columns

BLOCK_ROWS, BLOCK_CELLS = 2**15, 2**22


def slices(rows: int, width: int = 1) -> Iterator[slice]:
    """Slices that cover the rows: at least one, and shorter ones for a table of many columns."""
    size = min(BLOCK_ROWS, max(BLOCK_CELLS // max(width, 1), 1))
    return (slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size))


def each(function: Callable[..., Any], *columns: Any, width: int = 1) -> Iterator[Any]:
    """The function's result on each block."""
    for rows in slices(len(columns[0]), width):
        yield function(*(_plain(column[rows]) for column in columns))


def summed(function: Callable[..., Any], *columns: Any) -> Any:
    """The sum of the function's results on the blocks."""
    return sum(each(function, *columns))


def mapped(function: Callable[..., Any], *columns: Any, width: int = 1) -> np.ndarray:
    """The function's results on the blocks, concatenated."""
    blocks = each(lambda *parts: {0: np.asarray(function(*parts))}, *columns, width=width)
    return joined(blocks, len(columns[0]))[0]


def joined(blocks: Iterator[Mapping[Key, np.ndarray]], rows: int) -> dict[Key, np.ndarray]:
    """The blocks' arrays end to end, by key. Each has `rows` rows in all."""
    opening = next(blocks)
    columns, start = empty_columns(rows, opening), 0
    for block in chain([opening], blocks):
        stop = start + len(next(iter(block.values()), ()))
        for key, part in block.items():
            columns[key][start:stop] = part
        start = stop
    return columns


def first(test: Callable[..., np.ndarray], *columns: Any) -> int | None:
    """The position of the first row that passes the test, if any does."""
    start = 0
    for passed in each(test, *columns):
        if passed.any():
            return start + int(passed.argmax())
        start += len(passed)
    return None


def nonzero_at(column: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """`np.flatnonzero(column)[ranks]`, for ranks in order."""
    found, passed = [], 0
    for rows in slices(len(column)):
        count = int(np.count_nonzero(column[rows]))
        low, high = ranks.searchsorted([passed, passed + count])
        if low < high:
            found.append(rows.start + np.flatnonzero(column[rows])[ranks[low:high] - passed])
        passed += count
    return np.concatenate(found)


def some_nonzero(column: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """The positions, in order, of a random choice of the entries that are not 0."""
    count = summed(np.count_nonzero, column)
    return nonzero_at(column, np.sort(rng.choice(count, min(most, count), replace=False)))


def tally(codes: np.ndarray, size: int) -> np.ndarray:
    """How many rows have each code below `size`. Those of −1 are left out."""
    counts = np.zeros(size + 1, int)
    for rows in slices(len(codes)):
        np.add.at(counts, codes[rows], 1)
    return counts[:-1]


def in_order(column: np.ndarray) -> np.ndarray:
    """A sorted copy."""
    ordered = mapped(np.asarray, column)
    ordered.sort()
    return ordered


def distinct(column: np.ndarray) -> np.ndarray:
    """The different values, in order. They are moved up within a sorted copy."""
    ordered, count, previous = in_order(column), 0, np.float64(np.nan)
    for rows in slices(len(column)):
        part = ordered[rows]
        new, previous = part[part != np.append(previous, part[:-1])], part[-1]
        ordered[count : count + len(new)] = new
        count += len(new)
    return ordered[:count]


def _plain(part: Any) -> Any:
    """A memory map as a plain array, on which arithmetic is quicker."""
    return np.asarray(part) if isinstance(part, np.memmap) else part
