"""The table that is gathered from the constants of a traced model."""

from collections.abc import Mapping

import numpy as np


class GatheredColumns:
    """Arrays of one leading length. Each is stored once, under the user's name for it if any."""

    def __init__(self, named: Mapping[str, np.ndarray]) -> None:
        self._named = named
        self.arrays: dict[str, np.ndarray] = {}

    def name_of(self, array: np.ndarray) -> str:
        """The name of the column equal to `array`, perhaps in a wider dtype. A new one is added."""
        for name, known in [*self.arrays.items(), *self._named.items()]:
            if _holds(known, array):
                self.arrays[name] = known
                return name
        name = f"column {len(self.arrays)}"
        self.arrays[name] = np.ascontiguousarray(array).view()
        return name


def _holds(known: np.ndarray, array: np.ndarray) -> bool:
    if known.shape != array.shape or known.dtype.kind not in "biuf":
        return False
    is_narrower = known.dtype.kind == array.dtype.kind and array.itemsize < known.itemsize
    return all(
        np.array_equal(known[part].astype(array.dtype) if is_narrower else known[part], array[part])
        for part in (slice(16), slice(None))  # most pairs differ at once
    )
