"""Documents in blocks of one shape, shuffled on the disk, from which minibatches stream.

A document is cut into rows of equal width, and a block holds as many whole documents as fit. So
little is padding, and a block's share of the topics stays in the cache while it is swept.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import IO, NamedTuple

import numpy as np
from jax.typing import ArrayLike
from scipy import sparse

from ergodica.files.corpora.counts import Counts, append
from ergodica.files.scratch import scratch_file

BLOCK_SLOTS = 3072


class DocumentBatch(NamedTuple):
    """Any leading axes, then (row, slot), or (row) for `owners`. Padding has a count of 0."""

    words: ArrayLike
    counts: ArrayLike
    owners: ArrayLike
    """Each row's document, numbered within its block."""


class CorpusTotals(NamedTuple):
    """How many distinct words and tokens each document has, and how often each word occurs."""

    distinct: np.ndarray
    tokens: np.ndarray
    frequencies: np.ndarray

    @classmethod
    def of(cls, corpus: Counts) -> "CorpusTotals":
        distinct, tokens, frequencies = [], [], np.zeros(len(corpus.vocabulary), np.int64)
        for slab in corpus.slabs():
            distinct.append(np.diff(slab.indptr).astype(np.int32))
            tokens.append(slab.sum(axis=1))
            frequencies += slab.sum(axis=0)
        return cls(np.concatenate(distinct), np.concatenate(tokens), frequencies)


@dataclass(frozen=True)
class Blocks:
    """`size` blocks of `rows` × `width` slots, in a temporary file."""

    file: IO[bytes]
    size: int
    rows: int
    width: int

    @classmethod
    @contextmanager
    def of(
        cls, corpus: Counts, totals: CorpusTotals, rng: np.random.Generator, by_token: bool = False
    ) -> Iterator["Blocks"]:
        """The corpus in shuffled blocks. A slot holds a word's count, or if `by_token` a token."""
        lengths = totals.tokens if by_token else totals.distinct
        used = np.flatnonzero(lengths)
        typical = lengths.sum() / len(used)
        width = 1 if by_token else 2 ** int(np.clip(np.log2(typical / 3), 3, 6))
        heights = -(-lengths // width)
        rows = int(max(heights.max(), min(BLOCK_SLOTS // width, heights.sum() // 8)))
        with scratch_file() as file:
            for slab in corpus.slabs(rng.permutation(used)):
                append(file, _packed(_tokens(slab) if by_token else slab, rows, width))
            yield cls(file, file.tell() // _record(rows, width).itemsize, rows, width)

    def read(self, chosen: np.ndarray) -> DocumentBatch:
        """The blocks with these numbers, in the same layout. Those past the end are empty."""
        records = np.zeros(chosen.size, _record(self.rows, self.width))
        for buffer, block in zip(records[:, None].view(np.uint8), chosen.flat, strict=True):
            self.file.seek(int(block) * records.itemsize)
            self.file.readinto(buffer)  # type: ignore[attr-defined]
        return DocumentBatch(
            *(records.reshape(chosen.shape)[name] for name in DocumentBatch._fields)
        )

    def epochs(self, rng: np.random.Generator, batches: int) -> Iterator[np.ndarray]:
        """Each batch's block numbers, without end. A pass of `batches` holds each block once."""
        while True:
            yield from rng.permutation(-(-self.size // batches) * batches).reshape(batches, -1)


def _record(rows: int, width: int) -> np.dtype:
    slots = (rows, width)
    return np.dtype([("words", "i4", slots), ("counts", "f4", slots), ("owners", "i4", (rows,))])


def _tokens(slab: sparse.csr_array) -> sparse.csr_array:
    """The same matrix, with an entry of 1 for every token."""
    words, starts = np.repeat(slab.indices, slab.data), np.r_[0, slab.data.cumsum()][slab.indptr]
    return sparse.csr_array((np.ones(len(words), np.int8), words, starts), shape=slab.shape)


def _packed(slab: sparse.csr_array, rows: int, width: int) -> np.ndarray:
    lengths = np.diff(slab.indptr)
    heights = -(-lengths // width)
    block, top, owner = np.array(list(_best_fits(heights.tolist(), rows)), int).reshape(-1, 3).T
    top += block * rows
    records = np.zeros(block.max(initial=-1) + 1, _record(rows, width))
    records["owners"] = rows - 1  # padding comes last, so that owners are sorted
    slots = _runs(top * width, lengths)
    for name, places, values in [
        ("words", slots, slab.indices),
        ("counts", slots, slab.data),
        ("owners", _runs(top, heights), np.repeat(owner, heights)),
    ]:
        field = records[name].copy()
        field.reshape(-1)[places] = values
        records[name] = field
    return records


def _best_fits(heights: list[int], rows: int) -> Iterator[tuple[int, int, int]]:
    """Best-fit packing: each document's block, its first row there, and its number in the block."""
    spaces: list[tuple[int, int, int]] = []  # free rows, block and documents, in order
    blocks = count()
    for height in heights:
        place = bisect_left(spaces, (height,))
        free, block, documents = (
            spaces.pop(place) if spaces[place : place + 1] else (rows, next(blocks), 0)
        )
        yield block, rows - free, documents
        if free > height:
            insort(spaces, (free - height, block, documents + 1))


def _runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` for each pair, joined."""
    return np.repeat(starts + lengths - lengths.cumsum(), lengths) + np.arange(lengths.sum())
