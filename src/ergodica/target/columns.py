"""The user's data as NumPy columns: converting them, checking them, and rounding them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ergodica.backend import trees
from ergodica.backend.arrays import on_host, working_dtype
from ergodica.backend.lazy import is_jax_in_use, jax
from ergodica.backend.trees import PyTree
from ergodica.errors import DataError

WHOLE_TABLE = (
    'Give every process the whole table, as from np.load(path, mmap_mode="r"): each reads only '
    "its own share of it."
)


def columns_of(data: Any) -> PyTree:
    """The same tree with NumPy arrays for leaves."""
    return trees.map(_as_arrays, data, is_leaf=_is_list_of_numbers)


def _is_list_of_numbers(node: Any) -> bool:
    if not (isinstance(node, list) and node):
        return False
    return np.isscalar(node[0]) or _is_list_of_numbers(node[0])


def _as_arrays(leaf: Any) -> Any:
    """An array, or for a pandas or Polars frame a dict of its numeric columns."""
    is_jax = is_jax_in_use() and isinstance(leaf, jax.Array)
    if is_jax and not (leaf.is_fully_addressable or leaf.is_fully_replicated):
        raise DataError(f"The data is a JAX array that is split between processes. {WHOLE_TABLE}")
    if np.ma.is_masked(leaf):
        row = np.argwhere(leaf.mask)[0, 0]
        raise DataError(f"The data is masked at row {row}. Drop or fill the masked rows.")
    if not hasattr(leaf, "columns"):
        return on_host(leaf) if not isinstance(leaf, np.memmap) else leaf
    if len(set(leaf.columns)) < len(leaf.columns):
        raise DataError(f"The data frame repeats a column name: {list(leaf.columns)}.")
    columns = {name: np.asarray(leaf[name]) for name in leaf.columns}
    return {name: column for name, column in columns.items() if column.dtype.kind in "biuf"}


def rows_at(column: np.ndarray, index: np.ndarray | slice) -> np.ndarray:
    """A column's entries at `index`, in the working precision."""
    column = np.asarray(column)  # a memory map's own indexing is slower
    if isinstance(index, slice) or not column.flags.c_contiguous:  # which `take` would copy whole
        return narrowed(column[index])
    return narrowed(column.take(index, 0))


def narrowed(array: np.ndarray) -> np.ndarray:
    """The array in the working precision."""
    dtype = working_dtype(array.dtype.newbyteorder("="))
    if dtype == array.dtype:
        return np.asarray(array)
    with np.errstate(over="ignore"):
        return np.asarray(array, dtype)


def common_length(columns: list[tuple[str, np.ndarray]]) -> int:
    """The number of rows. Refuses columns that are not numbers, differ in length, or are empty."""
    for name, column in columns:
        if column.dtype.kind not in "biuf":
            raise DataError(
                f"`{name}` holds {column.dtype} values, but data must be numbers with none "
                "missing. Leave it out, or turn its labels into codes from 0."
            )
    lengths = {column.shape[:1] for _, column in columns} or {(1,)}
    if len(lengths) > 1 or lengths == {()}:
        shapes = ", ".join(f"`{name}` {column.shape}" for name, column in columns)
        raise DataError(
            f"Every array in the data needs the same number of rows, but the shapes are {shapes}. "
            "A constant belongs in the model's functions, not in the data."
        )
    if lengths == {(0,)}:
        raise DataError("The data has no rows.")
    return lengths.pop()[0]


def is_fragile(part: np.ndarray) -> bool:
    """Whether 32 bits may be too few: for integers whose cubes overflow, or floats whose spread is
    tiny beside their size."""
    if narrowed(part[:0]).itemsize == part.itemsize:
        return False
    low, high = part.min(0).astype(float), part.max(0).astype(float)
    size = np.maximum(abs(low), abs(high))
    return bool(
        np.any(
            size**3 > 2**31
            if part.dtype.kind != "f"
            else (low < high) & (size > 1e3 * (high - low))
        )
    )


def check_values(name: str, parts: Iterator[tuple[int, np.ndarray]]) -> None:
    """Refuse a NaN, and a number that the working precision would turn into another."""
    for start, part in parts:
        narrow = narrowed(part)
        if part.dtype.kind != "f":
            bad = narrow != part
        elif np.isfinite(narrow).all():
            continue
        else:
            bad = np.isnan(part) | (np.isinf(narrow) & np.isfinite(part))
        if bad.any():
            where = tuple(np.argwhere(bad)[0])
            advice = (
                "Drop or fill the rows with missing values."
                if np.isnan(part[where])
                else f"That is too large for {narrow.dtype}: rescale it, or use jax.enable_x64()."
            )
            raise DataError(f"`{name}` is {part[where]} at row {start + where[0]}. {advice}")
