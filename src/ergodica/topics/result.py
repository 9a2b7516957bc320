"""What `eg.topics` returns."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from ergodica.diagnostics.columns import Columns
from ergodica.diagnostics.summary import summarise
from ergodica.files.corpus import read_new_documents
from ergodica.recipe.arguments import require_count
from ergodica.run.fit import Fit
from ergodica.run.packing import printable
from ergodica.target.labelled import LabelledArray
from ergodica.topics import completion

if TYPE_CHECKING:
    import pandas as pd

SHOWN_WORDS = 10
MOST_ENTRIES = 5000  # topics × words, up to which the summary has them all


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TopicFit(Fit):
    """Topics from the largest to the smallest. `draws["topics"]` is (1, draw, topic, word).

    Attributes:
        topics: the posterior mean of each topic's word probabilities, K × W.
        vocabulary: the word of each column.
        shares: the part of the corpus's tokens that each topic accounts for.
        documents: how many were trained on.
        tokens: how many words those hold in all.
        perplexity: that of the held-out documents, or None if there were none.
    """

    topics: np.ndarray
    vocabulary: list[str]
    shares: np.ndarray
    documents: int
    tokens: int
    word_prior: float
    document_prior: float
    perplexity: float | None
    _has_pieces: bool = True
    """Whether text is split at every punctuation mark, as for fits stored without this field."""

    def top_words(self, count: int = SHOWN_WORDS) -> "pd.DataFrame":
        """Each topic's likeliest words, with their probability, its sd and a 90% interval.

        The interval is that of a Beta law with this mean and the draws' sd, since a large model
        keeps too few draws for quantiles.
        """
        import pandas as pd
        from scipy.special import betaincinv

        require_count("count", count)
        topic, column = self._top(count)
        mean = self.topics[topic, column]
        sd = self._draws["topics"][0][:, topic, column].std(0, dtype=float)
        size = np.maximum(mean * (1 - mean) / np.maximum(sd, 1e-12) ** 2 - 1, 1e-3)
        low, high = betaincinv(size * mean, size * (1 - mean) + 1e-12, [[0.05], [0.95]])
        rank = np.arange(len(topic)) % (len(topic) // len(self.topics)) + 1
        words = [self.vocabulary[i] for i in column]
        table = {"topic": topic, "rank": rank, "word": words, "mean": mean, "sd": sd}
        return pd.DataFrame(table | {"q5": low, "q95": high})

    def topic_weights(self, documents: Any) -> np.ndarray:
        """Each document's shares of the topics, with axes (document, topic).

        `documents` takes any form that a corpus does. Unknown words are ignored, and a document
        with no others gets equal shares.
        """
        with read_new_documents(documents, self.vocabulary, self._has_pieces) as corpus:
            return completion.topic_weights(self.topics, corpus, self.document_prior)

    def score(self, documents: Any) -> float:
        """The perplexity of these documents, by document completion. Lower is better."""
        with read_new_documents(documents, self.vocabulary, self._has_pieces) as corpus:
            completion.require_scorable(corpus)
            return completion.perplexity(self.topics, corpus, self.document_prior)

    @cached_property
    def _summary(self) -> "pd.DataFrame":
        """The summary of every entry, or for a large model only of the top words."""
        topic, column = self._top(SHOWN_WORDS if self.topics.size > MOST_ENTRIES else MOST_ENTRIES)
        names = [f"topics[{k}, {w}]" for k, w in zip(topic, column, strict=True)]
        shown = LabelledArray("topics", self._draws["topics"][:, :, topic, column], names, "named")
        table = summarise(Columns(names, [shown]), None)
        return table.assign(word=[self.vocabulary[i] for i in column])

    def _top(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        columns = np.argsort(-self.topics, axis=1, kind="stable")[:, :count]
        return np.arange(len(columns)).repeat(columns.shape[1]), columns.ravel()

    def _word_lists(self, count: int = SHOWN_WORDS) -> list[list[str]]:
        columns = self._top(count)[1].reshape(len(self.topics), -1)
        return [[self.vocabulary[i] for i in row] for row in columns]

    def _lines(self, count: int = SHOWN_WORDS) -> list[str]:
        rows = enumerate(zip(self.shares, self._word_lists(count), strict=True))
        score = [] if self.perplexity is None else [f"Held-out perplexity: {self.perplexity:.1f}"]
        return [
            f"Corpus: {self.documents:,} documents, {self.tokens:,} tokens, "
            f"{len(self.vocabulary):,} distinct words",
            "topic   share  top words",
            *(f"{k:5}  {share:6.1%}  {' '.join(words)}" for k, (share, words) in rows),
            *score,
        ]

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{escape(repr(self))}</pre>'

    def __repr__(self) -> str:
        return "\n".join([*map(printable, self._lines()), super().__repr__()])
