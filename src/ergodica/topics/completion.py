"""Documents' topic weights under fixed topics, and perplexity by document completion."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ergodica.errors import DataError, SettingError
from ergodica.files.corpora.counts import MOST_COUNT, Counts

EM_STEPS = 50
SCORED_SHARE = 0.2
GROUP_NUMBERS = 2**16  # of the topics' probabilities, for the documents that are swept together


def topic_weights(topics: np.ndarray, corpus: Counts, prior: float) -> np.ndarray:
    """Each document's shares of the K × W `topics`, by smoothed EM from equal shares."""
    by_word = _by_word(topics)
    return np.concatenate([_weights(by_word, slab, prior) for slab in corpus.slabs()])


def perplexity(topics: np.ndarray, corpus: Counts, prior: float) -> float:
    """exp(−mean log probability) of a fifth of each document, with weights from the rest."""
    by_word, log_probability, tokens = _by_word(topics), 0.0, 0
    for observed, scored in split(corpus):
        weights = _weights(by_word, observed, prior)
        for shares, words in zip(weights, scored, strict=True):
            distinct, counts = np.unique(words, return_counts=True)
            log_probability += counts @ np.log(by_word[distinct] @ shares)
            tokens += len(words)
    return float(np.exp(-log_probability / tokens))


def hold_out(corpus: Counts, holdout: int) -> tuple[Counts, Counts]:
    """The documents to train on, and the last `holdout`, which are scored."""
    if not (len(corpus) and corpus.vocabulary):
        raise DataError(
            "The corpus has no words to count. In text, a word has two or more letters, is not a "
            "stop word and, among 100 documents or more, occurs in two of them."
        )
    if holdout >= len(corpus):
        raise SettingError(
            f"A holdout of {holdout:,} leaves none of the {len(corpus):,} documents to train on. "
            "Hold out fewer."
        )
    cut = len(corpus) - holdout
    if holdout:
        require_scorable(corpus.part(cut, len(corpus)))
    return corpus.part(0, cut), corpus.part(cut, len(corpus))


def require_scorable(corpus: Counts) -> None:
    longest = max(slab.sum(axis=1).max(initial=0) for slab in corpus.slabs())
    if not 3 <= longest <= MOST_COUNT:
        raise DataError(
            f"The longest document to score has {longest:,} known words, but perplexity needs one "
            f"with 3 or more, and none above {MOST_COUNT:,}. Hold out other documents."
        )


def split(corpus: Counts) -> Iterator[tuple[sparse.csr_array, list[np.ndarray]]]:
    """Observed counts and scored tokens. The split is the same in every run and release."""
    rng = np.random.RandomState(0)  # NumPy keeps only the legacy stream frozen
    for observed in corpus.slabs():
        scored = []
        for start, stop in zip(observed.indptr, observed.indptr[1:], strict=False):
            words, counts = observed.indices[start:stop], observed.data[start:stop]
            tokens = rng.permutation(np.repeat(np.arange(len(words)), counts))
            hidden = tokens[: round(SCORED_SHARE * len(tokens))]
            counts -= np.bincount(hidden, minlength=len(words))
            scored.append(words[hidden])
        observed.eliminate_zeros()
        yield observed, scored


def _by_word(topics: np.ndarray) -> np.ndarray:
    by_word = np.array(topics.T, float, order="C")
    by_word /= by_word.sum(axis=0)
    return np.maximum(by_word, 1e-30, out=by_word)


def _weights(by_word: np.ndarray, slab: sparse.csr_array, prior: float) -> np.ndarray:
    lengths, topics = np.diff(slab.indptr), by_word.shape[1]
    weights, waiting = np.ones((len(lengths), topics)), np.argsort(-lengths)
    while len(waiting) and (longest := lengths[waiting[0]]):
        group, waiting = np.split(waiting, [max(1, GROUP_NUMBERS // (longest * topics))])
        real = np.arange(longest) < lengths[group, None]
        places = np.where(real, slab.indptr[group, None] + np.arange(longest), 0)
        rows, counts = by_word[slab.indices[places]], np.where(real, slab.data[places], 0.0)
        mix, counts = weights[group, :, None], counts[..., None]
        for _ in range(EM_STEPS):
            mix = prior + mix * (rows.mT @ (counts / (rows @ mix)))
        weights[group] = mix[..., 0]
    return weights / weights.sum(axis=1, keepdims=True)
