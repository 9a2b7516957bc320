"""Draws, as one named column for each number in them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ergodica.backend.trees import PyTree
from ergodica.target.labelled import LabelledArray, LabelledDraws, RunningSummary

BLOCK_NUMBERS = 2**17  # what stays in cache
JOINED_NUMBERS = 2**21


class Columns(NamedTuple):
    """Draws seen as a table, with a named column for each scalar."""

    names: list[str]
    arrays: Sequence[LabelledArray]

    @classmethod
    def of(cls, draws: LabelledDraws | PyTree) -> "Columns":
        arrays = LabelledDraws.of(draws).arrays
        return cls([name for array in arrays for name in array.names], arrays)

    def each(
        self,
        statistic: Callable[[np.ndarray], np.ndarray],
        of_thinned: Callable[[np.ndarray, RunningSummary], np.ndarray] | None = None,
    ) -> np.ndarray:
        """A statistic of each column, without copying all the draws.

        `statistic` takes values with axes (chain, draw, column). For an array with a running
        summary, `of_thinned(values, summary)` is called in its place, if given.
        """
        found = []
        for thinned, arrays in groupby(self.arrays, lambda array: array.summary and array):
            if thinned and thinned.summary and of_thinned:
                found.append(of_thinned(thinned.flat, thinned.summary))
            else:
                found += map(statistic, _joined([array.flat for array in arrays]))
        return np.concatenate(found, axis=-1)


def column_blocks(values: np.ndarray) -> list[np.ndarray]:
    """Views of a few columns each, so that work on thousands needs no copy of them all."""
    width = max(16, BLOCK_NUMBERS // max(1, values[..., :1].size))
    return np.split(values, range(width, values.shape[-1], width), axis=-1)


def _joined(parts: list[np.ndarray]) -> Iterator[np.ndarray]:
    """The parts, with runs of small ones joined so that each column is contiguous in memory."""
    sizes = np.array([part.size for part in parts])
    groups = (sizes.cumsum() - sizes) // JOINED_NUMBERS + (sizes > JOINED_NUMBERS).cumsum()
    for numbers in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(groups)) + 1):
        own = [parts[number].transpose(2, 0, 1) for number in numbers]
        yield (np.concatenate(own) if own[1:] else own[0]).transpose(1, 2, 0)
