"""Draws of a pytree, as one named column for each number in it."""

from typing import NamedTuple

import jax
import numpy as np

from ergodica.target.space import PyTree, entry_names, leaf_name


class Columns(NamedTuple):
    names: list[str]
    values: np.ndarray
    """With axes (chain, draw, column)."""

    @classmethod
    def of(cls, draws: PyTree) -> "Columns":
        leaves = jax.tree.leaves_with_path(draws)
        names = [name for path, x in leaves for name in entry_names(leaf_name(path), x.shape[2:])]
        flat = [x.reshape(*x.shape[:2], np.prod(x.shape[2:], dtype=int)) for _, x in leaves]
        return cls(names, np.concatenate(flat, axis=-1))
