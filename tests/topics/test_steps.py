"""The pieces of a step, each against an exact answer."""

from contextlib import contextmanager
from itertools import islice, product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln, softmax

from ergodica.files.corpus import read_corpus
from ergodica.topics import local
from ergodica.topics.blocks import Blocks, CorpusTotals
from ergodica.topics.chain import TopicPosterior, _for_corpus
from ergodica.topics.draws import TopicDraws, _matched, _roots
from ergodica.topics.dynamics import METHODS, Priors, expanded_mean, gammas, positive
from ergodica.topics.verdict import judge

KEY = jax.random.key(0)


@contextmanager
def blocks_of(matrix, by_token=False):
    with (
        read_corpus(np.array(matrix), None, None, 10**6) as corpus,
        Blocks.of(corpus, CorpusTotals.of(corpus), np.random.default_rng(0), by_token) as blocks,
    ):
        yield blocks


def whole(matrix, by_token=False):
    with blocks_of(matrix, by_token) as blocks:
        return blocks.read(np.arange(blocks.size + 1))  # and one empty block


@given(st.integers(0, 1000), st.integers(1, 5), st.booleans())
def test_a_pass_holds_each_document_once_and_whole(seed, batches, by_token):
    rng = np.random.default_rng(seed)
    matrix = rng.poisson(rng.gamma(0.5, size=(40, 1)), (40, 30))
    found = []
    with blocks_of(matrix, by_token) as blocks:
        chosen = np.concatenate(list(islice(blocks.epochs(rng, batches), batches)))
        for words, counts, owners in zip(*blocks.read(chosen), strict=True):
            rows = np.zeros((len(owners), 30), int)
            np.add.at(rows, (owners[:, None], words), counts.astype(int))
            found += rows[rows.any(1)].tolist()
    assert sorted(found) == sorted(matrix[matrix.any(1)].tolist())


def test_smoothed_em_equals_the_dense_iteration():
    rng = np.random.default_rng(0)
    matrix = rng.poisson(rng.gamma(1, size=(25, 1)), (25, 30))
    topics, mix = rng.dirichlet(np.ones(30), 3), np.ones((25, 3))
    for reach in [1, *[1.75] * (local.EM_SWEEPS - 2), 1]:
        mix *= (0.4 / mix + matrix / (mix @ topics) @ topics.T) ** reach
    mix /= mix.sum(1, keepdims=True)
    counts, fit = jax.jit(local.smoothed_em)(KEY, topics.T, whole(matrix), 0.4)
    np.testing.assert_allclose(counts.T, topics * (mix.T @ (matrix / (mix @ topics))), 1e-4)
    assert fit == pytest.approx((matrix * np.log(mix @ topics)).sum(), 1e-5)


def test_gibbs_counts_equal_the_sum_over_all_assignments():
    topics, prior = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]), 0.5
    matrix, exact = np.array([[2, 1, 1], [0, 1, 2], [0, 1, 0]]), np.zeros((3, 2))
    for row in matrix:
        tokens = np.repeat(np.arange(3), row)
        ways = np.array(list(product(range(2), repeat=len(tokens))))
        tallies = np.eye(2)[ways].sum(1)
        odds = softmax(gammaln(prior + tallies).sum(1) + np.log(topics[ways, tokens]).sum(1))
        np.add.at(exact, (tokens[None], ways), odds[:, None])
    batch = whole(np.tile(matrix, (20, 1)), by_token=True)
    step = jax.jit(jax.vmap(lambda key: local.gibbs(key, jnp.array(topics.T), batch, prior)[0]))
    counts = np.asarray(step(jax.random.split(KEY, 400))) / 20
    assert (abs(counts.mean(0) - exact) < 4 * counts.std(0) / 20).all()


def test_the_control_variate_keeps_the_mean_and_knows_each_words_total():
    rng = np.random.default_rng(0)
    parts, theta = rng.gamma(1, size=(4, 6, 3)), jnp.array(rng.gamma(5, size=(6, 3)))
    target = TopicPosterior(Priors(0.1, 0.1), 4, parts.sum((0, 2)))
    estimates = np.array([_for_corpus(jnp.array(part), theta, target, 0.1) for part in parts])
    np.testing.assert_allclose(estimates.mean(0), parts.sum(0), 1e-5)
    np.testing.assert_allclose(estimates.sum(2), [target.frequencies] * 4, 1e-5)


def test_the_expanded_means_gradient_is_that_of_its_density():
    rng = np.random.default_rng(0)
    theta, counts = jnp.array(rng.gamma(2, size=(2, 5, 3)))
    priors = Priors(0.3, 0.1, jnp.array([0.5, 1, 2]))

    def log_density(theta):
        prior = (priors.word - 1) * jnp.log(theta) - priors.rates[None] * theta
        return (prior + counts * jnp.log(theta / theta.sum(0, keepdims=True))).sum()

    found = expanded_mean(theta, counts, priors, 1.0)
    np.testing.assert_allclose(found, jax.grad(log_density)(theta), atol=1e-5)


@pytest.mark.parametrize("name", METHODS)
def test_with_known_counts_each_sampler_draws_from_their_dirichlet(name):
    method, chains, prior = METHODS[name], 2000, 2.0
    counts = jnp.tile(jnp.array([[30.0], [10.0], [3.0], [1.0]]), (1, chains))
    priors = Priors(prior, 0.1, jnp.full(chains, 4 * prior / (44 + 4 * prior)))
    scales = jnp.sqrt(prior + counts) if method.euclidean else 1.0

    def step(state, key):
        gradient = method.gradient(positive(state.position) * scales, counts, priors, 1.0) * scales
        return method.step(key, state, gradient, 0.02, 1.0), None

    @jax.jit
    def run():
        start = method.sampler.init(KEY, jnp.full_like(counts, 13) / scales)
        return jax.lax.scan(step, start, jax.random.split(KEY, 2000))[0].position * scales

    theta = np.asarray(run())
    topics, mean = theta / theta.sum(0), (prior + np.array([30, 10, 3, 1])) / 52
    squares = (topics - mean[:, None]) ** 2
    assert (abs(topics.mean(1) - mean) < 4 * topics.std(1) / chains**0.5).all()
    assert (abs(squares.mean(1) - mean * (1 - mean) / 53) < 4 * squares.std(1) / chains**0.5).all()


def test_truncation_keeps_the_mean_of_a_word_that_never_occurs():
    method, priors = METHODS["cir"], Priors(0.05, 0.1)

    def step(state, key):
        gradient = gammas(positive(state.position), 0, priors, 1.0)
        return method.step(key, state, gradient, 0.1, 1.0), None

    start = method.sampler.init(KEY, jnp.full(20_000, 0.05))
    theta = positive(jax.lax.scan(step, start, jax.random.split(KEY, 400))[0].position)
    assert abs(theta.mean() - 0.05) < 4 * theta.std() / theta.size**0.5


def test_a_reflection_flips_the_momentum():
    method = METHODS["sghmc"]
    state = method.sampler.init(KEY, jnp.array([0.1, 5.0]))._replace(
        auxiliary={"r": -jnp.ones(2) * 5}
    )
    moved = method.step(KEY, state, jnp.zeros(2), 0.1, 0.0)
    np.testing.assert_allclose(moved.position, [0.7, 4.2], 1e-6)
    np.testing.assert_allclose(moved.auxiliary["r"], [4, -4], 1e-6)


def test_swapped_labels_are_put_back():
    rng = np.random.default_rng(0)
    theta, swap = rng.gamma(0.3, 100, size=(50, 5)), np.array([2, 0, 1, 4, 3])
    order = _matched(_roots(theta), _roots(rng.gamma(theta + 0.1)[:, swap]))
    assert swap[order].tolist() == [0, 1, 2, 3, 4]


def test_the_verdict_flags_narrow_drifting_and_broken_draws():
    rng = np.random.default_rng(0)
    counts = 1000 * rng.dirichlet(np.full(40, 0.2), 3)
    exact = np.stack([rng.dirichlet(0.1 + row, 100) for row in counts], axis=1)

    def reasons(topics, later):
        return " ".join(
            judge(TopicDraws(topics, np.stack([counts, later])), 0.1, 100, True).reasons
        )

    assert not reasons(exact, counts)
    assert "too narrow" in reasons(0.3 * exact + 0.7 * exact.mean(0), counts)
    assert "Topic 1 did not settle" in reasons(exact, [counts[0], counts[1, ::-1], counts[2]])
    assert "not finite" in reasons(exact * np.nan, counts)
