"""Draws of a pytree, as one named column for each number in it."""

from typing import NamedTuple

import numpy as np

from ergodica.backend import trees
from ergodica.backend.trees import PyTree
from ergodica.target.space import entry_names

BLOCK_NUMBERS = 2**17  # what stays in cache


class Columns(NamedTuple):
    names: list[str]
    values: np.ndarray
    """With axes (chain, draw, column). `of` keeps each column together in memory."""

    @classmethod
    def of(cls, draws: PyTree) -> "Columns":
        leaves = trees.named(draws)
        names = [entry for name, x in leaves for entry in entry_names(name, x.shape[2:])]
        flat = [x.reshape(*x.shape[:2], np.prod(x.shape[2:], dtype=int)) for _, x in leaves]
        by_column = np.empty(
            (len(names), *flat[0].shape[:2]), np.result_type(*{x.dtype for x in flat})
        )
        np.concatenate([x.transpose(2, 0, 1) for x in flat], out=by_column)
        return cls(names, by_column.transpose(1, 2, 0))


def column_blocks(values: np.ndarray) -> list[np.ndarray]:
    """Views of a few columns each, so that work on thousands needs no copy of them all."""
    width = max(16, BLOCK_NUMBERS // max(1, values[..., :1].size))
    return np.split(values, range(width, values.shape[-1], width), axis=-1)
