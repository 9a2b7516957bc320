"""The names and labels that a model gives to the axes of its draws."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ergodica.backend.lazy import jax, register
from ergodica.run.packing import printable


class Axes(NamedTuple):
    dims: dict[str, tuple[str | None, ...]]
    """For a parameter, the name of each axis after (chain, draw), or None where it has none."""
    coords: dict[str, np.ndarray]
    """For a name, the labels along that axis."""

    @classmethod
    def of(cls, dims: dict[str, tuple], coords: Mapping[str, Iterable | None]) -> "Axes":
        return cls(dims, {dim: _labels(own) for dim, own in coords.items() if own is not None})

    def only(self, names: Iterable[str]) -> "Axes":
        dims = {name: self.dims[name] for name in names if name in self.dims}
        used = {dim for own in dims.values() for dim in own}
        return Axes(dims, {dim: labels for dim, labels in self.coords.items() if dim in used})


class DrawsWithAxes(dict[str, np.ndarray]):
    """Draws by name with their `axes`, as a bridged model reports them. `Fit` separates the two."""

    def __init__(self, draws: Mapping[str, np.ndarray], axes: Axes) -> None:
        super().__init__(draws)
        self.axes = axes


def _flatten(draws: DrawsWithAxes) -> tuple[list, tuple]:
    names = sorted(draws)
    return [(jax.tree_util.DictKey(name), draws[name]) for name in names], (names, draws.axes)


def _unflatten(kept: tuple, leaves: Any) -> DrawsWithAxes:
    names, axes = kept
    return DrawsWithAxes(dict(zip(names, leaves, strict=True)), axes)


register(lambda jax: jax.tree_util.register_pytree_with_keys(DrawsWithAxes, _flatten, _unflatten))


def _labels(given: Iterable) -> np.ndarray:
    """Numbers and times as they are, and anything else as text, which a file can hold."""
    import pandas as pd

    labels = np.asarray(pd.Index(list(given), tupleize_cols=False))
    if labels.dtype.kind in "biufMm":
        return labels
    return np.array([printable(str(label)) for label in labels], object)
