"""Columns of labels, held as a small number for each row and each distinct value once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from ergodica.errors import DataError
from ergodica.files.blocks import mapped

MOST_LABELS = 5_000_000
_FOUND = "found"


class Coder:
    """Numbers the distinct values in the blocks of a column, as they come. Missing is −1."""

    def __init__(self, name: object) -> None:
        self._name, self.values = name, dict[Any, int]()

    def __call__(self, block: Any) -> np.ndarray:
        try:
            is_extension = isinstance(block, ExtensionArray)  # pandas 2's function warns of some
            codes, found = block.factorize() if is_extension else pd.factorize(block)
        except TypeError as error:  # lists and records
            message = f"`{self._name}` holds neither numbers nor labels. Leave it out."
            raise DataError(message) from error
        seen, found = self.values, pd.Series(found, dtype=found.dtype)  # whose `tolist` is quicker
        positions = [seen.setdefault(value, len(seen)) for value in found.tolist()]
        if len(seen) > MOST_LABELS:
            raise DataError(
                f"`{self._name}` is used as labels, but has more than {MOST_LABELS:,} different "
                "values. If it is an ID, leave it out. Otherwise group its values."
            )
        return np.array([*positions, -1], np.int32)[codes]


def codes_of(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """An integer code for each row, and the values that they index, of which some may be unused."""
    if isinstance(cells := column.array, pd.Categorical):
        return cells.codes, cells.categories.tolist()
    coder = Coder(column.name)
    return mapped(coder, cells), list(coder.values)


def categorical(codes: np.ndarray, values: Sequence[Any]) -> pd.Categorical:
    """`values[code]` in each row. Values may repeat, and None is missing, as is a code of −1."""
    positions, distinct = pd.factorize(pd.Index([*values, None], dtype=object))
    kind = pd.CategoricalDtype(distinct.infer_objects().rename(_FOUND))
    # In any other type, pandas would copy the codes into memory.
    positions = positions.astype(pd.Categorical([], dtype=kind).codes.dtype)
    return pd.Categorical.from_codes(mapped(positions.take, codes), dtype=kind, validate=False)


def is_declared(column: pd.Series) -> bool:
    """Whether the user, and not our file reader, made the column a Categorical."""
    return isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.categories.name != _FOUND
