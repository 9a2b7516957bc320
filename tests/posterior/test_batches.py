from dataclasses import replace
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known import LIMIT, LINEAR, linear_data

import ergodica as eg
from ergodica.chains.compiled_oracle import CompiledOracle
from ergodica.geometry.metrics import Dense
from ergodica.geometry.transforms import Identity
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.posterior.batches import PART, Epochs, Scores, Uniform, Weighted
from ergodica.posterior.oracle import Anchor


def total_weights(batches, rows, count, rng):
    index, weights = batches.draw(rng, count)
    return np.bincount(index.ravel(), weights.ravel(), rows) / count


@pytest.mark.parametrize(("rows", "size"), [(7, 2), (50, 5), (7, 6)])
def test_uniform_batches_favour_no_row_and_repeat_none(rows, size):
    batches, count, rng = Uniform(rows, size), 20_000, np.random.default_rng(0)
    error = np.sqrt((rows / size - 1) / count)
    assert abs(total_weights(batches, rows, count, rng) - 1).max() < LIMIT * error
    assert np.diff(np.sort(batches.draw(rng, count).rows)).min() > 0


@given(
    rows=st.integers(2, 30), size=st.integers(1, 30), cut=st.integers(1, 3), seed=st.integers(0, 99)
)
def test_epochs_hold_each_row_once_however_they_are_cut(rows, size, cut, seed):
    batches, steps = Epochs(rows, min(size, rows)), 2 * rows
    index, weights = batches.sweep(seed, 2, 0, steps)
    parts = [batches.sweep(seed, 2, 0, cut).rows, batches.sweep(seed, 2, cut, steps - cut).rows]
    np.testing.assert_array_equal(np.vstack(parts), index)
    epochs = np.vstack([index[chain::2].reshape(-1, rows) for chain in range(2)])
    assert (np.sort(epochs) == np.arange(rows)).all() and (weights == rows / batches.size).all()
    assert rows < 12 or len(np.unique(epochs, axis=0)) == len(epochs)


@given(used=st.integers(5, 30), held_out=st.integers(1, 300), seed=st.integers(0, 99))
def test_an_epoch_and_its_held_out_rows_make_up_the_table(used, held_out, seed):
    batches = Epochs(used + held_out, 5, held_out)
    for epoch in batches.sweep(seed, 1, 0, used).rows.reshape(5, used):
        assert sorted([*epoch, *batches.held_out_rows]) == list(range(used + held_out))


@given(seed=st.integers(0, 2**32), size=st.integers(1, 39), skew=st.floats(0, 8))
def test_weighted_batches_give_every_row_a_weight_of_one(seed, size, skew):
    rng, count = np.random.default_rng(seed), 2000
    batches = Weighted(Scores(np.exp(skew * rng.normal(size=40)), order=rng.permutation(40)), size)
    assert batches.chances(slice(None)).sum() == pytest.approx(size)
    assert batches.chances(slice(None)).min() >= 0.0999 * size / 40
    # In a stratified sample a row's count is off by less than one at each end of its interval.
    assert (
        abs(total_weights(batches, 40, count, rng) - 1) < 2 / (count * batches.chances(slice(None)))
    ).all()


@pytest.mark.parametrize("score", [1e9, np.inf, np.nan])
def test_a_decisive_row_is_in_every_batch_with_weight_one(score):
    scores = np.ones(1000)
    scores[[3, 17]] = 1e9, score
    index, weights = Weighted(Scores(scores), 10).draw(np.random.default_rng(0), 50)
    np.testing.assert_array_equal((weights * (index == 17)).sum(1), 1)


def test_each_batch_spans_a_sorted_table_and_misses_no_phase_of_a_periodic_one():
    index, _ = Weighted(Scores(np.ones(10_000)), 1000).draw(np.random.default_rng(0), 8)
    for batch in index:
        np.testing.assert_array_equal(np.bincount(batch // 1000), 100)
        assert np.bincount(batch % 10, minlength=10).min() > 100 - LIMIT * 10


@pytest.mark.parametrize("control_variate", [False, True])
def test_all_pairs_of_seven_rows_average_to_the_full_gradient_and_its_noise(control_variate):
    data, mean, covariance = linear_data(7)
    posterior, theta = AutodiffPosterior(LINEAR, data), jnp.array([0.5, 0.1, -1, 1])
    pairs = np.array(list(combinations(range(7), 2)))
    pool = posterior.table.take(pairs, np.full(pairs.shape, 3.5))
    anchor = Anchor(jnp.zeros(4), posterior.evaluate(np.zeros(4))[1]) if control_variate else None
    oracle = CompiledOracle(LINEAR, 7, Identity(), anchor, pool=pool)

    @jax.jit
    @jax.vmap
    def estimate(picks):
        picked = replace(oracle, picks=picks)
        return picked.gradient(jax.random.key(0), theta), picked.batch_noise(theta)

    gradients, noises = map(np.asarray, estimate(jnp.arange(len(pairs))[:, None]))
    exact = np.linalg.solve(covariance, mean - np.asarray(theta))
    np.testing.assert_allclose(gradients.mean(0), exact, rtol=1e-3)
    np.testing.assert_allclose(noises.mean(0), np.cov(gradients.T, bias=True), rtol=1e-3)


def test_each_level_of_a_shuffled_factor_gets_nearly_its_due_in_every_batch():
    rng, levels = np.random.default_rng(0), 50
    codes = rng.integers(levels, size=PART + 5000)
    model = eg.Model(lambda b: 0.0, lambda b, code: -0.5 * (b[code] - 1) ** 2, eg.real(levels))
    posterior, counts = AutodiffPosterior(model, codes), np.bincount(codes)
    offsets = posterior.probes(Dense.of_diagonal(counts**-0.5), rng)
    scores = posterior.influence(np.zeros(levels), offsets)

    def errors(scores):
        batches = zip(*Weighted(scores, 20 * levels).draw(rng, 50), strict=True)
        return np.array(
            [np.bincount(codes[rows], weights) / counts - 1 for rows, weights in batches]
        )

    assert errors(Scores(scores.values)).std() == pytest.approx(20**-0.5, rel=0.1)  # as Poisson's
    assert errors(scores).std() < 20**-0.5 / 4 and abs(errors(scores).mean(0)).max() < 0.01
