"""A warning for a negative code, such as a missing label's -1, that wraps round as an index."""

import warnings
from collections.abc import Callable

import numpy as np

from ergodica.backend.lazy import jax
from ergodica.target.table import Rows, Table


def warn_of_wrapping(table: Table, evaluate: Callable[[Rows], list[np.ndarray]]) -> None:
    """Warn if a negative integer in the data is used as an index that wraps round.

    One such row of each column is evaluated with other codes in its place. A model that masks such
    rows, or has a spare entry for them, gives a value unlike any level's, and gets no warning.

    Args:
        table: the data.
        evaluate: each row's log likelihood, and whether it has an index out of range.
    """
    size = max(4, table.pass_rows)  # as it is already compiled for
    for position, name, row, largest in table.negative_integers():
        leaves, structure = jax.tree.flatten(table.take(np.full(size, row), np.ones(size)))
        codes = leaves[position]
        given, is_negative = codes[0], codes[0] < 0
        codes[1] = np.where(is_negative, given.astype(int) + largest + 1, given)  # if it wraps
        codes[2] = np.where(is_negative, codes[1] == 0, given)  # some other level
        codes[3] = np.where(is_negative, np.iinfo(codes.dtype).min, given)  # if it is an index
        values, is_outside = evaluate(jax.tree.unflatten(structure, leaves))
        if is_outside[3] and values[0] == values[1] != values[2]:
            warnings.warn(
                f"`{name}` is {given.min()} at row {row}. As an index that counts from the end, so "
                f"the row is treated as if it were {int(given.min()) + largest + 1}. If it marks a "
                "missing label, as in pandas, drop such rows or give them a level of their own. "
                "If it is meant, write the index with % to silence this.",
                stacklevel=6,
            )
