"""A corpus in any of its forms, as counts on the disk."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from ergodica.errors import DataError, SettingError
from ergodica.files.corpora import bag_of_words
from ergodica.files.corpora.counts import MOST_COUNT, MOST_DOCUMENTS, SLAB_ENTRIES, Counts
from ergodica.files.corpora.documents import common_words, count_words, files_of
from ergodica.files.corpora.words import ENGLISH_STOP_WORDS, Tokeniser, distinct_words, is_one_word
from ergodica.files.text import lines_of

FORMS = (
    "the path of a UCI bag-of-words file, of a text file with a document a line, or of a folder "
    "of texts; a list of strings; or a documents × words matrix of counts"
)


def read_corpus(source: Any, vocabulary: Any, stop_words: Any, most_words: int) -> Counts:
    """A corpus to learn from. Counts of more than `most_words` words are refused unread."""
    if isinstance(stop_words, str) and stop_words == "english" and not Path(stop_words).exists():
        stop_words = ENGLISH_STOP_WORDS  # as scikit-learn spells it
    words, stop_words = _listed(vocabulary, "vocabulary"), _listed(stop_words, "stop_words")
    if words is not None:
        _require_few(len(words), most_words)
    if not _is_counts(source):
        return _of_texts(iter(_texts(source, keep_blank=False)), words, stop_words, most_words)
    if stop_words is not None:
        raise SettingError("Stop words apply to text. From counts, remove those words beforehand.")
    width = _width(source)
    _require_few(width, most_words)
    if words is None:
        words = _own_words(source)
    if words is None and isinstance(source, str | PathLike):
        raise DataError(
            f"Found no vocabulary for {source}. A file docword.X needs vocab.X beside it, with a "
            "word a line. Put it there, or name it with --vocabulary or vocabulary=."
        )
    return _counts(source, [str(column) for column in range(width)] if words is None else words)


def read_new_documents(source: Any, vocabulary: Sequence[str], has_pieces: bool = False) -> Counts:
    """Counts under a known vocabulary. Every line of a text file, even blank, is a document."""
    if not _is_counts(source):
        tokeniser = Tokeniser(vocabulary, has_pieces=has_pieces)
        return count_words(_texts(source, keep_blank=True), tokeniser).translated(vocabulary)
    if (words := _own_words(source)) is not None:
        return _counts(source, words).translated(vocabulary)
    return _counts(source, vocabulary)


def _of_texts(
    texts: Iterator[Any], words: list[str] | None, stop_words: list[str] | None, most_words: int
) -> Counts:
    if words is None:
        left_out = ENGLISH_STOP_WORDS if stop_words is None else stop_words
        corpus = count_words(texts, Tokeniser(None, left_out))
        return corpus.translated(common_words(corpus, most_words))
    opening = list(islice(texts, 1))
    if opening and isinstance(opening[0], str):
        words = distinct_words(words)
        if phrases := [word for word in words if not is_one_word(word)]:
            warnings.warn(
                f"The vocabulary has {len(phrases):,} entries that are not one word, such as "
                f"{phrases[0]!r}, and text never yields those. To count them, give each document "
                "as a list of words.",
                stacklevel=2,
            )
    return count_words(chain(opening, texts), Tokeniser(words, stop_words or ())).translated(words)


def _is_counts(source: Any) -> bool:
    if not isinstance(source, str | PathLike):
        return sparse.issparse(source) or len(getattr(source, "shape", ())) == 2
    path = Path(source)
    try:
        path.stat()
    except (OSError, ValueError) as error:
        raise DataError(
            f"There is no file or folder {str(source)[:200]!r}. To give the text of documents, "
            "put them in a list."
        ) from error
    if path.is_file():
        return bag_of_words.is_bag_of_words(path)
    if not path.is_dir():
        raise DataError(f"{path} is a pipe or a device. Save the corpus as a file.")
    if inside := sorted(path.glob("docword.*")):
        raise DataError(f"{path} holds counts, not texts. Give the file itself: {inside[0]}.")
    return False


def _texts(source: Any, keep_blank: bool) -> Iterable[Any]:
    if isinstance(source, str | PathLike):
        path = Path(source)
        if path.is_dir():
            return files_of(path)
        return (line for line in lines_of(path) if keep_blank or line.strip())
    if isinstance(source, bytes | Mapping) or not isinstance(source, Iterable):
        raise DataError(f"A corpus is {FORMS}. Got a {type(source).__name__}.")
    return source


def _width(source: Any) -> int:
    if isinstance(source, str | PathLike):
        return bag_of_words.read_header(Path(source)).words
    return source.shape[-1]


def _own_words(source: Any) -> list[str] | None:
    """The vocabulary beside a file, or a data frame's column names."""
    if isinstance(source, str | PathLike):
        return _listed(bag_of_words.vocabulary_beside(Path(source)), "vocabulary")
    return _listed(getattr(source, "columns", None), "vocabulary")


def _counts(source: Any, words: Sequence[str]) -> Counts:
    is_file = isinstance(source, str | PathLike)
    if (width := _width(source)) != len(words):
        what = f"The header of {source} gives" if is_file else "The matrix has columns for"
        raise DataError(
            f"{what} {width:,} words, but the vocabulary has {len(words):,}. They must agree: "
            "use the vocabulary that the counts were made with."
        )
    return (bag_of_words.read_entries(Path(source)) if is_file else _of_matrix(source)).named(words)


def _of_matrix(source: Any) -> Counts:
    matrix = source if sparse.issparse(source) else np.asarray(source)
    if matrix.dtype.kind not in "biuf":
        raise DataError(
            "A matrix or table must hold counts of words. For texts, give the one column that "
            "holds them."
        )
    matrix = sparse.csr_array(matrix.reshape(1, -1) if matrix.ndim == 1 else matrix)
    if matrix.shape[0] > MOST_DOCUMENTS:
        raise DataError(f"The limit is {MOST_DOCUMENTS:,} documents. Use a sample of them.")
    return Counts.collect(_entries(matrix)).part(0, matrix.shape[0])


def _entries(matrix: sparse.csr_array) -> Iterator[np.ndarray]:
    for first in range(0, matrix.nnz, SLAB_ENTRIES):
        places = np.arange(first, min(first + SLAB_ENTRIES, matrix.nnz), dtype=matrix.indptr.dtype)
        rows, columns = matrix.indptr.searchsorted(places, "right") - 1, matrix.indices[places]
        counts = matrix.data[places].astype(float)
        if (bad := ~((counts >= 0) & (counts <= MOST_COUNT) & (counts == counts.round()))).any():
            at = bad.argmax()
            raise DataError(
                f"Row {rows[at]}, column {columns[at]} of the matrix is {counts[at]:g}, but a "
                f"count is a whole number from 0 to {MOST_COUNT:,}. Give raw counts, not weights "
                "such as tf-idf."
            )
        yield np.stack([rows, columns, counts.astype(np.int64)], axis=1)


def _listed(words: Any, name: str) -> list[str] | None:
    """A list of words, from a file with one a line, a list, or scikit-learn's dict of columns."""
    if words is None:
        return None
    if isinstance(words, str | PathLike):
        return bag_of_words.read_words(Path(words))
    if isinstance(words, Mapping) and set(words.values()) == set(range(len(words))):
        return [str(word) for word in sorted(words, key=words.__getitem__)]
    if isinstance(words, Mapping) or not isinstance(words, Iterable):
        raise SettingError(
            f"{name} is a list of words, the path of a file with a word a line, or a dict from "
            "each word to its column."
        )
    return [str(word) for word in (sorted(words) if isinstance(words, set) else words)]


def _require_few(words: int, most: int) -> None:
    if words > most:
        raise DataError(
            f"The vocabulary has {words:,} words, and the limit with this many topics is {most:,}. "
            "Ask for fewer topics, or remove rare words."
        )
