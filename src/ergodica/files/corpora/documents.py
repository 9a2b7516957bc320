"""Texts, from a file with one a line or a folder with one a file, and their counts of words."""

import mimetypes
import os
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ergodica.errors import DataError
from ergodica.files.corpora.counts import MOST_DOCUMENTS, SLAB_ENTRIES, Counts
from ergodica.files.corpora.words import Tokeniser, is_unspaced
from ergodica.files.text import read_text

MOST_TEXT_WORDS = 20_000
PRUNED_FROM = 100
"""From this many documents, a word must occur in two."""


def files_of(folder: Path) -> Iterator[str]:
    """The texts in and below a folder, in the order of their paths."""
    texts: list[Path] = []
    others: list[Path] = []
    for path in sorted(_visible_files(folder)):
        kind, _ = mimetypes.guess_type(path.name)
        numbered = path.suffix[1:].isdigit()
        is_text = kind is None or numbered or kind.startswith(("text/", "message/"))
        (texts if is_text else others).append(path)
    if not texts:
        raise DataError(f"There are no text files in {folder}. Save the documents as plain text.")
    if others:
        warnings.warn(
            f"Left out {len(others):,} of the files in {folder} that are not plain text, such as "
            f"{others[0].name}.",
            stacklevel=2,
        )
    yield from map(read_text, texts)


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise DataError(f"Cannot read {error.filename}: {error.strerror}.") from error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def count_words(documents: Iterable[Any], tokeniser: Tokeniser) -> Counts:
    """The word counts of the documents. Each is a string, or a list of words taken as they are."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    seen = unspaced = 0

    def chunks() -> Iterator[np.ndarray]:
        nonlocal seen, unspaced
        owners: list[int] = []
        words: list[int] = []
        counts: list[int] = []
        for document in documents:
            tally = _tally(document, seen, tokeniser)
            unspaced += isinstance(document, str) and is_unspaced(document)
            owners += [seen] * len(tally)
            words += map(numbers.__getitem__, tally)
            counts += tally.values()
            seen += 1
            if seen > MOST_DOCUMENTS:
                raise DataError(f"The limit is {MOST_DOCUMENTS:,} documents. Use a sample of them.")
            if len(words) >= SLAB_ENTRIES:
                yield np.array([owners, words, counts]).T
                owners, words, counts = [], [], []
        yield np.array([owners, words, counts]).T

    corpus = Counts.collect(chunks()).part(0, seen).named(list(numbers))
    if unspaced > seen / 10:
        warnings.warn(
            f"{unspaced:,} of the {seen:,} documents have text with no spaces between its words, "
            "as Chinese, Japanese and Thai do, which is counted a character at a time. For words, "
            "split it with a segmenter for its language, and give lists of words.",
            stacklevel=2,
        )
    return corpus


def common_words(corpus: Counts, most: int) -> list[str]:
    """The words that are in most documents, in alphabetical order."""
    spread = np.zeros(len(corpus.vocabulary), np.int64)
    for slab in corpus.slabs():
        np.add.at(spread, slab.indices, 1)
    least = 2 if np.count_nonzero(np.diff(corpus.starts)) >= PRUNED_FROM else 1
    pairs = zip(spread.tolist(), corpus.vocabulary, strict=True)
    ranked = sorted((-documents, word) for documents, word in pairs if documents >= least)
    return sorted(word for _, word in ranked[: min(most, MOST_TEXT_WORDS)])


def _tally(document: Any, number: int, tokeniser: Tokeniser) -> Mapping[str, int]:
    if isinstance(document, str):
        return tokeniser(document)
    if isinstance(document, list | tuple | np.ndarray) and all(
        isinstance(word, str) for word in document
    ):
        return Counter(map(str, document))
    raise DataError(
        f"The document at index {number} is {repr(document)[:60]}, but a document is a string or "
        'a list of words. Write "" for a missing one, and give counts as a SciPy or NumPy matrix.'
    )
