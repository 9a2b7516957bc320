"""Corpora drawn from known topics, and collapsed Gibbs sampling as a reference."""

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment


def planted(documents, words, topics, length, seed=0, sparsity=0.05, mixing=0.1):
    """Counts, and the topics that they came from."""
    rng = np.random.default_rng(seed)
    truth = rng.dirichlet(np.full(words, sparsity), topics)
    weights = rng.dirichlet(np.full(topics, mixing), documents)
    return sparse.csr_array(rng.multinomial(length, weights @ truth)), truth


def distances(truth, found):
    """The total variation between each true topic and the one found for it."""
    between = abs(truth[:, None] - found[None]).sum(-1) / 2
    return between[linear_sum_assignment(between)]


def collapsed_gibbs(counts, start, word_prior, document_prior, chains, sweeps, seed=0):
    """Draws of the topics, (chain, sweep, K, W), from chains that start near the topics `start`.

    Written apart from the library: topics and weights are both integrated out, and every token is
    redrawn in turn. The first third of the sweeps is dropped.
    """
    import jax
    import jax.numpy as jnp

    rng, entries = np.random.default_rng(seed), counts.tocoo()
    owner, word = np.repeat(entries.row, entries.data), np.repeat(entries.col, entries.data)
    (size, width), dense = start.shape, counts.toarray()
    weights = np.ones((len(dense), size))
    for _ in range(30):
        weights = document_prior + weights * (dense / (weights @ start) @ start.T)
    first = np.log(weights[owner] * start.T[word]) + rng.gumbel(size=(chains, len(word), size))

    def token(tallies, given):
        (by_document, by_word, totals), (d, w, old, uniform) = tallies, given
        own = jax.nn.one_hot(old, size)
        odds = (by_document[d] - own + document_prior) * (by_word[w] - own + word_prior)
        below = (odds / (totals - own + width * word_prior)).cumsum()
        new = (below[:-1] < uniform * below[-1]).sum(dtype=old.dtype)
        change = jax.nn.one_hot(new, size) - own
        return (by_document.at[d].add(change), by_word.at[w].add(change), totals + change), new

    def sweep(assigned, key):
        hot = jax.nn.one_hot(assigned, size)
        by_word = jax.ops.segment_sum(hot, word, width)
        tallies = jax.ops.segment_sum(hot, owner, len(dense)), by_word, hot.sum(0)
        given = owner, word, assigned, jax.random.uniform(key, word.shape)
        return jax.lax.scan(token, tallies, given)[1], by_word.T

    run = jax.jit(jax.vmap(lambda assigned, keys: jax.lax.scan(sweep, assigned, keys)[1]))
    keys = jax.random.split(jax.random.key(seed), (chains, sweeps))
    tallies = np.asarray(run(jnp.asarray(first.argmax(-1)), keys), float)[:, sweeps // 3 :]
    gammas = rng.gamma(word_prior + tallies)
    return gammas / gammas.sum(-1, keepdims=True)
