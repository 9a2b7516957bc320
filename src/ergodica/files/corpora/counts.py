"""Word counts by document, kept in a temporary file so that memory does not grow with them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import IO, Self

import numpy as np
from scipy import sparse

from ergodica.files.scratch import explaining_the_disk, reserve, scratch_file

MOST_DOCUMENTS = 50_000_000
MOST_COUNT = 10_000_000
SLAB_ENTRIES = 2**18
_ENTRY_BYTES = 8


@dataclass(frozen=True)
class Counts:
    """A documents × words matrix on the disk, which is gone once it is closed.

    Attributes:
        file: each document's (word, count) pairs in turn.
        starts: where each document begins among the pairs, and where the last one ends.
        columns: if given, the column of each stored word, or −1 for one that is left out.
    """

    file: IO[bytes]
    starts: np.ndarray
    vocabulary: Sequence[str] = ()
    columns: np.ndarray | None = None

    @classmethod
    def collect(cls, chunks: Iterable[np.ndarray]) -> "Counts":
        """The counts in arrays of rows (document, word, count), numbered from 0, in any order."""
        lengths, size, last, ordered = np.zeros(0, np.int32), 0, 0, True
        with ExitStack() as on_failure, scratch_file() as owners:
            pairs = on_failure.enter_context(scratch_file())
            for chunk in filter(len, chunks):
                document = chunk[:, 0].astype(np.int32)
                append(owners, document)
                append(pairs, chunk[:, 1:].astype(np.int32))
                ordered = ordered and bool((np.diff(document, prepend=last) >= 0).all())
                last, size = document[-1], max(size, int(document.max()) + 1)
                if size > len(lengths):
                    lengths = np.pad(lengths, (0, 2 * size - len(lengths)))
                np.add.at(lengths, document, np.int32(1))
            starts = np.concatenate([[0], lengths[:size].cumsum(dtype=np.int64)])
            if not ordered:
                return cls(_sorted(pairs, owners, starts), starts)
            on_failure.pop_all()
        return cls(pairs, starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    def named(self, vocabulary: Sequence[str], columns: np.ndarray | None = None) -> "Counts":
        return replace(self, vocabulary=vocabulary, columns=columns)

    def translated(self, vocabulary: Sequence[str]) -> "Counts":
        """The counts in the columns of another vocabulary, without the words that it lacks."""
        if list(vocabulary) == list(self.vocabulary):
            return self
        places = {word: place for place, word in enumerate(vocabulary)}
        columns = np.array([places.get(word, -1) for word in self.vocabulary], np.int32)
        return self.named(vocabulary, columns)

    def part(self, start: int, stop: int) -> "Counts":
        """Documents `start` up to `stop`. Those past the end are empty."""
        starts = self.starts[start : stop + 1]
        return replace(self, starts=np.pad(starts, (0, stop + 1 - start - len(starts)), "edge"))

    def slabs(self, order: np.ndarray | None = None) -> Iterator[sparse.csr_array]:
        """The documents, or those in `order`, as sparse matrices of a few at a time."""
        order = np.arange(len(self)) if order is None else order
        ends = (np.diff(self.starts)[order] + 1).cumsum()
        for documents in np.split(order, np.flatnonzero(np.diff(ends // SLAB_ENTRIES)) + 1):
            yield self._read(documents)

    def _read(self, documents: np.ndarray) -> sparse.csr_array:
        starts = self.starts[documents]
        lengths = self.starts[documents + 1] - starts
        parts = []
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
            self.file.seek(start * _ENTRY_BYTES)
            parts.append(self.file.read(length * _ENTRY_BYTES))
        words, counts = np.frombuffer(b"".join(parts), np.int32).reshape(-1, 2).T
        if self.columns is not None:
            words = self.columns[words]
        matrix = sparse.csr_array(
            (np.where(words < 0, np.int64(0), counts), words.clip(0), np.r_[0, lengths.cumsum()]),
            shape=(len(documents), len(self.vocabulary)),
        )
        matrix.eliminate_zeros()
        matrix.sum_duplicates()
        return matrix


def append(file: IO[bytes], array: np.ndarray) -> None:
    with explaining_the_disk():
        file.write(array.tobytes())
        file.flush()


def _sorted(pairs: IO[bytes], owners: IO[bytes], starts: np.ndarray) -> IO[bytes]:
    """The pairs by document: a counting sort from one file to another."""
    output, free = scratch_file(), starts[:-1].copy()
    pairs.seek(0)
    owners.seek(0)
    mapped = reserve(output, int(starts[-1]) * _ENTRY_BYTES)
    while chunk := pairs.read(SLAB_ENTRIES * _ENTRY_BYTES):
        document = np.frombuffer(owners.read(len(chunk) // 2), np.int32)
        order = document.argsort(kind="stable")
        document = document[order]
        rank = np.arange(len(document)) - document.searchsorted(document)
        mapped.view(np.int64)[free[document] + rank] = np.frombuffer(chunk, np.int64)[order]
        np.add.at(free, document, 1)
    mapped.flush()
    return output
