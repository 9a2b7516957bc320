"""Draws of a pytree, as one named column for each number in it."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ergodica.backend import trees
from ergodica.backend.trees import PyTree
from ergodica.target.space import entry_names

BLOCK_NUMBERS = 2**17  # what stays in cache
JOINED_NUMBERS = 2**21


class Columns(NamedTuple):
    names: list[str]
    parts: list[np.ndarray]
    """Each with axes (chain, draw, column)."""

    @classmethod
    def of(cls, draws: PyTree) -> "Columns":
        leaves = trees.named(draws)
        names = [entry for name, x in leaves for entry in entry_names(name, x.shape[2:])]
        return cls(names, [x.reshape(*x.shape[:2], math.prod(x.shape[2:])) for _, x in leaves])

    def each(self, statistic: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """A statistic of each column, along its last axis. The draws are never copied whole."""
        return np.concatenate([statistic(values) for values in self._joined()], axis=-1)

    def _joined(self) -> Iterator[np.ndarray]:
        """Small parts are put side by side, with each column together in memory."""
        sizes = np.array([part.size for part in self.parts])
        groups = (sizes.cumsum() - sizes) // JOINED_NUMBERS + (sizes > JOINED_NUMBERS).cumsum()
        for numbers in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(groups)) + 1):
            parts = [self.parts[number].transpose(2, 0, 1) for number in numbers]
            yield (np.concatenate(parts) if parts[1:] else parts[0]).transpose(1, 2, 0)


def column_blocks(values: np.ndarray) -> list[np.ndarray]:
    """Views of a few columns each, so that work on thousands needs no copy of them all."""
    width = max(16, BLOCK_NUMBERS // max(1, values[..., :1].size))
    return np.split(values, range(width, values.shape[-1], width), axis=-1)
