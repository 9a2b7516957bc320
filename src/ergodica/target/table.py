"""The user's data, checked once and then served as rows of fixed shape."""

import math
import zlib
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ergodica.backend import trees
from ergodica.backend.arrays import Array, working_dtype
from ergodica.backend.lazy import jax
from ergodica.backend.processes import Processes
from ergodica.backend.resources import Backend
from ergodica.backend.trees import PyTree
from ergodica.errors import DataError
from ergodica.target.checksums import concatenated
from ergodica.target.columns import (
    WHOLE_TABLE,
    check_values,
    columns_of,
    common_length,
    is_fragile,
    narrowed,
    rows_at,
)

# On a CPU, a block's intermediate arrays for all the walkers should stay in cache. The longer the
# table, the more it matters that calls are few.
VAST_ROWS = 2**20
BLOCK_ROWS = {VAST_ROWS: (2048, 16384), 2**16: (1024, 8192), 2**15: (1024, 1024), 0: (512, 512)}
"""For a table of more than so many rows: the least `block_size` and `pass_rows`."""
LONGEST_BLOCK, BLOCK_BYTES = 32768, 2**21  # an accelerator's blocks are the longest
HELD_BLOCKS = 4  # so few are read at each step of an exact sampler, and are kept
RESIDENT_BYTES = 2**29  # a larger table is streamed from the user's arrays, and never copied


class Rows(NamedTuple):
    """Some rows, and the weight of each in the log likelihood."""

    values: PyTree
    weights: Array

    def blocks(self, size: int) -> list["Rows"]:
        """The rows in blocks of one size. The last is filled up with rows of weight 0."""
        count = len(self.weights)
        if count == size:
            return [self]
        leaves, structure = trees.flatten(self)
        if padding := -count % size:
            leaves = [np.concatenate([x, x[-1:].repeat(padding, 0)]) for x in leaves]
            leaves[-1][count:] = 0
        return [
            structure.unflatten([x[k : k + size] for x in leaves]) for k in range(0, count, size)
        ]


class Rounded(dict[str, np.ndarray]):
    """Columns that were computed and then rounded. Widening would not restore their digits, so
    `in_dtype` computes them again in another precision."""

    def __init__(self, in_dtype: Callable[[np.dtype], dict[str, np.ndarray]]) -> None:
        self.in_dtype = cache(in_dtype)
        super().__init__(self.in_dtype(working_dtype()))


class Table:
    """The data: a pytree of arrays with one leading length. A density has one row with no columns.

    Attributes:
        own: the rows that this process reads. Any others come from the other `processes`, which
            must all ask for the same.
        block_size: the rows that many points are evaluated on at a time.
        pass_rows: the rows that a pass reads at a time, which is a multiple of that. Unless `sizes`
            gives these two, they suit compiled code with so many `parameters`.
    """

    def __init__(
        self,
        data: Any,
        parameters: int = 1,
        backend: Backend | None = None,
        sizes: tuple[int, int] | None = None,
    ) -> None:
        backend = backend or Backend()
        columns = columns_of(data.in_dtype(working_dtype()) if isinstance(data, Rounded) else data)
        self._columns, (_, self._structure) = trees.named(columns, "data"), trees.flatten(columns)
        self.size = common_length(self._columns)
        self.processes = backend.processes if self.size > 1 else Processes()
        self._require_one_table(backend.processes)
        self.own = self.processes.share_of(self.size)
        self.row_bytes = 4 + sum(narrowed(column[:1]).nbytes for _, column in self._columns)
        self.block_size, self.pass_rows = sizes or self._block_sizes(parameters, backend.is_cpu)
        self.block_count = -(-len(self.own) // self.pass_rows)
        if self.fits_twice and not backend.is_cpu:  # a block stays on the device that first asks
            self.block = cache(lambda number: jax.device_put(Table.block(self, number)))  # type: ignore[method-assign]
        elif self.block_count <= HELD_BLOCKS:
            self.block = cache(self.block)  # type: ignore[method-assign]
        for name, column in self._columns:
            check_values(name, self._parts(column))

    def _block_sizes(self, parameters: int, is_cpu: bool) -> tuple[int, int]:
        least, longer = next(sizes for rows, sizes in BLOCK_ROWS.items() if self.size > rows)
        # A block also costs work on every parameter, which its rows should outweigh.
        fitting = BLOCK_BYTES // self.row_bytes
        wanted = (
            max(least, min(3 * parameters, fitting, LONGEST_BLOCK)) if is_cpu else LONGEST_BLOCK
        )
        block = 2 ** math.ceil(math.log2(min(wanted, self.size)))
        return block, max(block, longer) if least < longer <= 4 * fitting else block

    def _require_one_table(self, processes: Processes) -> None:
        """Refuse processes that were each given a different table, even of the same length."""
        if processes.count == 1:
            return
        ends = [np.asarray(column[[0, -1]], "<f8").tobytes() for _, column in self._columns]
        shapes = {name: column.shape for name, column in self._columns}
        processes.require_same(
            "their data",
            f"{shapes}, whose first and last rows have checksum {zlib.crc32(b''.join(ends)):08x}",
            WHOLE_TABLE,
        )
        if self.size < self.processes.count:
            raise DataError(f"{self.size} rows are too few for {self.processes.count} processes.")

    def checksums(self) -> dict[str, str]:
        """For each column, its shape and a checksum of its values, whatever their dtype."""
        checksums = {}
        for name, column in self._columns:
            own = length = checksum = 0
            for _, part in self._parts(column):
                own = zlib.crc32(np.ascontiguousarray(part, "<f8").data, own)
                length += 8 * part.size
            for share in self.processes.gathered("checksums", (own, length)):
                checksum = concatenated(checksum, *map(int, share))
            checksums[name] = f"{column.shape} with checksum {checksum:08x}"
        return checksums

    def is_fragile(self) -> bool:
        """Whether arithmetic on some column might go wrong in the working precision."""
        parts = (part for _, column in self._columns for _, part in self._parts(column))
        return any(self.processes.gathered("fragile", any(map(is_fragile, parts))))

    def negative_integers(self) -> Iterator[tuple[int, str, int, int]]:
        """For each integer column with a negative entry: its position, its name, the first such
        row, and its maximum."""
        for position, (name, column) in enumerate(self._columns):
            if column.dtype.kind != "i":
                continue
            parts = ((start, x) for start, x in self._parts(column) if x.min(initial=0) < 0)
            first = [start + np.argwhere(part < 0)[0, 0] for start, part in islice(parts, 1)]
            if rows := self.processes.listed("negative", first, 0):
                largest = max(part.max() for _, part in self._parts(column))
                yield position, name, rows[0], int(max(self.processes.gathered("largest", largest)))

    def take(self, index: np.ndarray, weights: np.ndarray) -> Rows:
        """The rows at `index`, which may have any shape, in the working precision."""
        if self.processes.count == 1:
            return self._take_own(index, weights)
        order = index.argsort(None)
        ordered, places = index.ravel()[order], order.argsort().reshape(index.shape)
        own = self._take_own(ordered[self._owns(ordered)], weights).values
        shares = self.processes.gathered(f"rows {zlib.crc32(ordered.astype('<i8').data)}", own)
        return Rows(trees.map(lambda *x: np.concatenate(x)[places], *shares), narrowed(weights))

    def take_own(self, index: np.ndarray, weights: np.ndarray) -> Rows:
        """This process's share of the rows at `index`, or one row of weight 0 if it has none."""
        own = self._owns(index)
        if own.any():
            return self._take_own(index[own], weights[own])
        return self._take_own(np.array(self.own[:1]), np.zeros(1))

    def block(self, number: int) -> Rows:
        """A block of `pass_rows` own rows. The last one is padded with rows of weight 0."""
        start, end = self.own.start + number * self.pass_rows, self.own.stop
        if (stop := start + self.pass_rows) <= end:
            return self._take_own(slice(start, stop), np.ones(self.pass_rows))
        index = np.arange(start, stop)
        return self._take_own(index.clip(max=end - 1), 1.0 * (index < end))

    def whole(self) -> Rows:
        """Every row, in one piece."""
        is_large = self.size * self.row_bytes > RESIDENT_BYTES
        if is_large and self.processes.count > 1:
            raise DataError(
                "This sampler reads every row at each step, which would copy the whole table to "
                "every process. Use a minibatch sampler with a batch_size, or one process."
            )
        if is_large and self._is_mapped:
            raise DataError(
                "This sampler reads every row at each step, which would copy the memory-mapped "
                "data whole. Use a minibatch sampler with a batch_size, or load the arrays."
            )
        return self._whole

    @cached_property
    def _whole(self) -> Rows:
        return jax.device_put(self.take(np.arange(self.size), np.ones(self.size)))

    def _take_own(self, index: np.ndarray | slice, weights: np.ndarray) -> Rows:
        columns = [rows_at(column, index) for _, column in self._columns]
        return Rows(self._structure.unflatten(columns), narrowed(weights))

    def _owns(self, index: np.ndarray) -> np.ndarray:
        return (self.own.start <= index) & (index < self.own.stop)

    def _parts(self, column: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        stride, end = max(1, 2**20 // max(1, column[0].size)), self.own.stop
        return ((start, column[start : min(start + stride, end)]) for start in self.own[::stride])

    @property
    def _is_mapped(self) -> bool:
        return any(isinstance(column, np.memmap) for _, column in self._columns)

    @cached_property
    def fits_twice(self) -> bool:
        """Whether the table is in memory, and small enough to be copied."""
        return not self._is_mapped and self.size * self.row_bytes <= RESIDENT_BYTES
