"""Texts, from a file with one a line or a folder with one a file, and their counts of words."""

import mimetypes
import os
import unicodedata
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ergodica.errors import DataError
from ergodica.files.counts import MOST_DOCUMENTS, SLAB_ENTRIES, Counts
from ergodica.files.text import read_text

WORD = r"(?u)\b(?!\d+\b)\w\w+\b"
"""Two or more letters or digits, not all of them digits."""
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


def count_words(documents: Iterable[Any], stop_words: Collection[str] | None = ()) -> Counts:
    """Every word's counts. A document is a string or a list of words.

    Strings lose their `stop_words`, which for None are scikit-learn's English ones.
    """
    numbers: dict[str, int] = defaultdict(count().__next__)
    analyser, seen = cache(lambda: _analyser(stop_words)), 0

    def chunks() -> Iterator[np.ndarray]:
        nonlocal seen
        owners: list[int] = []
        words: list[int] = []
        counts: list[int] = []
        for document in documents:
            tally = Counter(_words(document, seen, analyser))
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

    return Counts.collect(chunks()).part(0, seen).named(list(numbers))


def common_words(corpus: Counts, most: int) -> list[str]:
    """The words that are in most documents, in alphabetical order."""
    spread = np.zeros(len(corpus.vocabulary), np.int64)
    for slab in corpus.slabs():
        np.add.at(spread, slab.indices, 1)
    least = 2 if np.count_nonzero(np.diff(corpus.starts)) >= PRUNED_FROM else 1
    pairs = zip(spread.tolist(), corpus.vocabulary, strict=True)
    ranked = sorted((-documents, word) for documents, word in pairs if documents >= least)
    return sorted(word for _, word in ranked[: min(most, MOST_TEXT_WORDS)])


def _words(document: Any, number: int, analyser: Callable[[], Callable]) -> list[str]:
    if isinstance(document, str):
        return analyser()(document)
    if isinstance(document, list | tuple | np.ndarray) and all(
        isinstance(word, str) for word in document
    ):
        return list(map(str, document))
    raise DataError(
        f"The document at index {number} is {repr(document)[:60]}, but a document is a string or "
        'a list of words. Write "" for a missing one, and give counts as a SciPy or NumPy matrix.'
    )


def _analyser(stop_words: Collection[str] | None) -> Callable[[str], list[str]]:
    from sklearn.feature_extraction.text import CountVectorizer

    def folded(text: str) -> str:
        return unicodedata.normalize("NFKC", text).lower()

    listed = "english" if stop_words is None else [*map(folded, stop_words)]
    with warnings.catch_warnings(action="ignore"):  # of stop words such as "don't", never tokens
        vectoriser = CountVectorizer(preprocessor=folded, token_pattern=WORD, stop_words=listed)
        return vectoriser.build_analyzer()
