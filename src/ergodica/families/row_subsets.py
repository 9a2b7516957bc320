"""Evaluating a family on some rows only, as when zeros or censored rows have their own density."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.families.family import Aux
from ergodica.families.known import Known
from ergodica.families.numeric import INSIDE

OfRows: TypeAlias = Callable[[Array, Known, Array, Aux], list[Array]]
"""From `y`, `known`, `eta` and `aux` to arrays that broadcast to axes (row, point)."""


def by_case(
    is_special: Array, special: OfRows, usual: OfRows, y: Array, known: Known, eta: Array, aux: Aux
) -> list[Array]:
    """The results of `special` in the rows marked `is_special`, and of `usual` in the rest.

    In NumPy each function is given only its own rows. In JAX both are given all.
    """
    if (xp := namespace(eta)) is not np:
        both = special(y, known, eta, aux), usual(xp.where(is_special, INSIDE, y), known, eta, aux)
        return [xp.where(is_special, *pair) for pair in zip(*both, strict=True)]
    results: list[np.ndarray] = []
    for marks, function in [(is_special, special), (~is_special, usual)]:
        rows = np.flatnonzero(marks)
        parts = function(y[rows], *on_rows(rows, known, eta, aux))
        results = results or [np.empty_like(eta[0]) for _ in parts]
        for whole, part in zip(results, parts, strict=True):
            whole[rows] = part
    return results


def on_rows(
    rows: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
) -> tuple[Known, np.ndarray, Aux]:
    """The arguments for the rows at these positions."""
    some = [own[rows] if own.ndim > 1 and len(own) > 1 else own for own in aux]
    return known[rows], eta.take(rows, axis=1), some


def on_cells(
    marks: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
) -> tuple[Known, np.ndarray, Aux]:
    """The arguments for each marked pair of a row and a point, as a row with one point."""

    def marked(array: np.ndarray) -> np.ndarray:
        return np.broadcast_to(array, marks.shape)[marks][:, None]

    return known.map(marked), marked(eta[0])[None], [*map(marked, aux)]
