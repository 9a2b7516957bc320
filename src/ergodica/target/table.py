"""The user's data, checked once and then served as rows of fixed shape."""

import math
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.typing import ArrayLike

from ergodica.errors import DataError
from ergodica.target.space import PyTree, leaf_name
from ergodica.target.team import placed, team

BLOCK_ROWS = {"cpu": 2048}  # what keeps a pass's intermediate arrays in cache
ACCELERATOR_BLOCK_ROWS, BLOCK_BYTES = 32768, 2**21
VAST_ROWS, VAST_BLOCK_ROWS = 2**20, 16384  # where fewer calls repay a second compilation
RESIDENT_BYTES = 2**29  # a larger table is streamed from the user's arrays, and never copied
LARGE_GATHER = 2**21  # in bytes: from here the cores share it, and JAX is spared a copy


class Rows(NamedTuple):
    """Some rows, and the weight of each in the log likelihood."""

    values: PyTree
    weights: ArrayLike


class Table:
    """A pytree of arrays with one leading length. With no data, one row that holds nothing."""

    def __init__(self, data: Any, parameters: int = 1) -> None:
        leaves, self._structure = jax.tree.flatten_with_path(columns_of(data))
        self._columns = [(leaf_name(path, "data"), column) for path, column in leaves]
        self.size = _common_length(self._columns)
        self.row_bytes = 4 + sum(_narrow(column[:1]).nbytes for _, column in self._columns)
        most = BLOCK_ROWS.get(jax.default_backend(), ACCELERATOR_BLOCK_ROWS)
        # A block also costs work on every parameter, which its rows should outweigh.
        most = max(most, min(2 * parameters, BLOCK_BYTES // self.row_bytes, ACCELERATOR_BLOCK_ROWS))
        self.block_size = 2 ** math.ceil(math.log2(min(most, self.size)))
        vast = self.size > VAST_ROWS and VAST_BLOCK_ROWS * self.row_bytes <= 4 * BLOCK_BYTES
        self.pass_rows = max(self.block_size, VAST_BLOCK_ROWS * vast)
        self.block_count = -(-self.size // self.pass_rows)
        self._resident: dict[int, Rows] = {}
        for name, column in self._columns:
            _check_values(name, column)

    def checksums(self) -> dict[str, str]:
        """For each column, its shape and a checksum of its values, whatever their dtype."""
        checksums = {}
        for name, column in self._columns:
            checksum = 0
            for _, part in _parts(column):
                checksum = zlib.crc32(np.ascontiguousarray(part, "<f8").data, checksum)
            checksums[name] = f"{column.shape} with checksum {checksum:08x}"
        return checksums

    def is_fragile(self) -> bool:
        """Whether arithmetic on some column might go wrong in the working precision."""
        return any(_is_fragile(part) for _, column in self._columns for _, part in _parts(column))

    def negative_integers(self) -> Iterator[tuple[int, str, int, int]]:
        """For each column with any: its position, its name, the first such row, and its maximum."""
        for position, (name, column) in enumerate(self._columns):
            for start, part in _parts(column) if column.dtype.kind == "i" else ():
                if part.min(initial=0) < 0:
                    largest = max(part.max() for _, part in _parts(column))
                    yield position, name, start + np.argwhere(part < 0)[0, 0], int(largest)
                    break

    def take(self, index: np.ndarray | slice, weights: np.ndarray) -> Rows:
        """The rows at `index`, which may have any shape, in the working precision."""
        columns = [_gathered(column, index) for _, column in self._columns]
        return Rows(jax.tree.unflatten(self._structure, columns), _narrow(weights))

    def in_blocks(self, index: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Both with axes (block, row). The last block is padded with rows of weight 0."""
        padding, shape = -len(index) % self.block_size, (-1, self.block_size)
        return (
            np.concatenate([index, index[-1:].repeat(padding)]).reshape(shape),
            np.concatenate([weights, np.zeros(padding, weights.dtype)]).reshape(shape),
        )

    def blocks_of(self, index: np.ndarray, weights: np.ndarray) -> list[Rows]:
        """The same rows in blocks of one shape."""
        leaves, structure = jax.tree.flatten(self.take(*self.in_blocks(index, weights)))
        return [jax.tree.unflatten(structure, block) for block in zip(*leaves, strict=True)]

    def blocks(self) -> Iterator[Rows]:
        """Every row once, in order."""
        return map(self.block, range(self.block_count))

    def block(self, number: int) -> Rows:
        """`pass_rows` rows, which stay on the device that first asks for them if there is room."""
        if not self.fits_twice:
            return self._read(number)
        if number not in self._resident:
            self._resident[number] = placed(self._read(number))
        return self._resident[number]

    def whole(self) -> Rows:
        """Every row, in one piece."""
        if self._is_mapped and self.size * self.row_bytes > RESIDENT_BYTES:
            raise DataError(
                "This sampler reads every row at each step, which would copy the memory-mapped "
                "data whole. Use a minibatch sampler with a batch_size, or load the arrays."
            )
        return self._whole

    @cached_property
    def _whole(self) -> Rows:
        return jax.device_put(self.take(np.arange(self.size), np.ones(self.size)))

    def _read(self, number: int) -> Rows:
        start, stop = number * self.pass_rows, (number + 1) * self.pass_rows
        if stop <= self.size:
            return self.take(slice(start, stop), np.ones(self.pass_rows))
        index = np.arange(start, stop)
        return self.take(index.clip(max=self.size - 1), 1.0 * (index < self.size))

    @property
    def _is_mapped(self) -> bool:
        return any(isinstance(column, np.memmap) for _, column in self._columns)

    @cached_property
    def fits_twice(self) -> bool:
        return not self._is_mapped and self.size * self.row_bytes <= RESIDENT_BYTES


def columns_of(data: Any) -> PyTree:
    """The same tree with NumPy arrays for leaves."""
    return jax.tree.map(_as_arrays, data, is_leaf=_is_list_of_numbers)


def _is_list_of_numbers(node: Any) -> bool:
    if not (isinstance(node, list) and node):
        return False
    return np.isscalar(node[0]) or _is_list_of_numbers(node[0])


def _as_arrays(leaf: Any) -> Any:
    """An array, or for a pandas or Polars frame a dict of its numeric columns."""
    if np.ma.is_masked(leaf):
        row = np.argwhere(leaf.mask)[0, 0]
        raise DataError(f"The data is masked at row {row}. Drop or fill the masked rows.")
    if not hasattr(leaf, "columns"):
        return np.asarray(leaf) if not isinstance(leaf, np.memmap) else leaf
    if len(set(leaf.columns)) < len(leaf.columns):
        raise DataError(f"The data frame repeats a column name: {list(leaf.columns)}.")
    columns = {name: np.asarray(leaf[name]) for name in leaf.columns}
    return {name: column for name, column in columns.items() if column.dtype.kind in "biuf"}


def _gathered(column: np.ndarray, index: np.ndarray | slice) -> np.ndarray:
    column = np.asarray(column)  # a memory map's own indexing is slower
    if isinstance(index, slice) or not column.flags.c_contiguous:  # which `take` would copy whole
        return _narrow(column[index])
    if index.size * column[:1].nbytes < LARGE_GATHER:
        return _narrow(column.take(index, 0))
    flat, dtype = index.ravel(), _narrow(column[:0]).dtype
    rows = _aligned((len(flat), *column.shape[1:]), dtype)

    def work(numbers: range) -> None:
        part = slice(numbers.start, numbers.stop)
        if dtype == column.dtype:
            column.take(flat[part], 0, rows[part], "clip")  # the default mode writes twice
        else:
            rows[part] = column.take(flat[part], 0)

    team().spread(work, len(flat))
    return rows.reshape(*index.shape, *column.shape[1:])


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array on a boundary of 64 bytes, which a CPU device reads where it lies."""
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + 64, np.uint8)
    return room[-room.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def _narrow(array: np.ndarray) -> np.ndarray:
    """The array in the precision that JAX is using."""
    with np.errstate(over="ignore"):
        return np.asarray(array, jax.dtypes.canonicalize_dtype(array.dtype.newbyteorder("=")))


def _common_length(columns: list[tuple[str, np.ndarray]]) -> int:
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


def _parts(column: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    stride = max(1, 2**20 // max(1, column[0].size))
    return ((start, column[start : start + stride]) for start in range(0, len(column), stride))


def _is_fragile(part: np.ndarray) -> bool:
    """Integers whose cubes overflow, or floats whose spread is nearly lost beside their size."""
    if _narrow(part[:0]).itemsize == part.itemsize:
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


def _check_values(name: str, column: np.ndarray) -> None:
    """Refuse a NaN, and a number that the working precision would turn into another."""
    for start, part in _parts(column):
        narrow = _narrow(part)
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
