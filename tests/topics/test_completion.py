import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from planted import planted

from ergodica.files.corpus import read_corpus
from ergodica.topics.completion import perplexity, topic_weights


def stored(matrix):
    return read_corpus(matrix, None, None, 10**6)


def plain_weights(topics, tokens):
    mix = np.ones(len(topics))
    for _ in range(50):
        shares = mix[:, None] * topics[:, tokens]
        mix = 0.1 + (shares / shares.sum(0)).sum(1)
    return mix / mix.sum()


@pytest.mark.parametrize("topics", [1, 10, 300])
def test_uniform_topics_over_100_words_have_a_perplexity_of_100(topics):
    with stored(planted(30, 100, 3, 40)[0]) as corpus:
        assert perplexity(np.full((topics, 100), 0.01), corpus, 0.1) == pytest.approx(100, 1e-12)


@given(st.integers(0, 1000), st.integers(1, 6))
def test_weights_and_perplexity_equal_those_worked_token_by_token(seed, size):
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.ones(12), size)
    matrix = rng.poisson(np.array([[0], [0.1], [3], [0.5], [1]]), (5, 12))
    documents = [np.repeat(np.arange(12), row) for row in matrix]
    legacy, probabilities = np.random.RandomState(0), []
    for tokens in map(legacy.permutation, documents):
        scored, observed = np.split(tokens, [round(0.2 * len(tokens))])
        probabilities += list(plain_weights(topics, observed) @ topics[:, scored])
    with stored(matrix) as corpus:
        assert perplexity(topics, corpus, 0.1) == pytest.approx(
            np.exp(-np.log(probabilities).mean()), 1e-10
        )
        expected = [plain_weights(topics, tokens) for tokens in documents]
        np.testing.assert_allclose(topic_weights(topics, corpus, 0.1), expected, 1e-10)
