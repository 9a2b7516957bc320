import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import ergodica as eg
from ergodica.diagnostics.loo import psis_loo


def normal_mean(y, draws=1000, seed=0):
    """Log likelihoods at exact draws of the mean of N(mean, 1), under a flat prior."""
    means = np.random.default_rng(seed).normal(y.mean(), len(y) ** -0.5, (4, draws, 1))
    return stats.norm.logpdf(y, means)


@pytest.mark.parametrize(
    ("draws", "dtype", "efficiency"),
    [(1000, float, 1), (30, float, 1), (1000, np.float32, 1), (1000, float, 0.2)],
)
def test_blocks_of_a_thousand_rows_give_arvizs_dense_result(draws, dtype, efficiency):
    arviz = pytest.importorskip("arviz")
    if not hasattr(arviz, "psislw"):
        pytest.skip("ArviZ 1 rounds the tail's length down")
    rng = np.random.default_rng(0)
    values = -rng.gamma(2, rng.uniform(0.01, 1.5, 1000), (4, draws, 1000)).astype(dtype)
    dense = values.reshape(-1, 1000).T.astype(float)
    weights, shapes = arviz.psislw(-dense, efficiency)
    expected = special.logsumexp(weights + dense, axis=1)
    loo = psis_loo(np.split(values, [1, 300, 300], axis=2), efficiency)
    # In float32 a few draws tie with the cutoff, and ArviZ then shortens the tail.
    untied = np.array(
        [len(set(np.sort(row)[189:191])) == 2 for row in dense] if draws > 99 else True
    )
    tolerance = 1e-9 if dtype is float else 1e-5
    np.testing.assert_allclose(loo.pointwise[untied], expected[untied], atol=tolerance)
    np.testing.assert_allclose(loo.pareto_k[untied], shapes[untied], atol=tolerance)
    left_in = special.logsumexp(dense, axis=1, b=1 / dense.shape[1])
    assert loo.p_loo == pytest.approx(left_in.sum() - loo.elpd)
    assert loo.se == pytest.approx(np.sqrt(1000 * expected.var()), rel=1e-4)
    assert shapes.min() < 0.2 < 1 < shapes.max()


def test_loo_is_near_the_exact_value_for_a_normal_mean():
    y = np.random.default_rng(1).normal(size=20)
    exact = stats.norm.logpdf(y, (y.sum() - y) / 19, np.sqrt(1 + 1 / 19))
    values = normal_mean(y)
    ratios = np.exp(-values.reshape(-1, 20))
    errors = ratios.std(0) / ratios.mean(0) / np.sqrt(4000)
    loo = psis_loo([values])
    assert (abs(loo.pointwise - exact) < 4 * errors).all()
    assert "reliable" in repr(loo) and not len(loo.unreliable)


def test_an_outlier_is_named():
    loo = psis_loo([normal_mean(np.array([0.1, -0.3, 0.2, 40, 0.5, 0, 0.3, -1] + [0] * 92))])
    assert list(loo.unreliable) == [3]
    assert "in 1 of the rows" in repr(loo) and "position 3" in repr(loo)


def test_rows_whose_tail_cannot_be_fitted_stay_finite():
    values = np.full((1, 400, 3), -2.0)
    values[0, 0, 1], values[0, :, 2] = -9, -1e4 * np.arange(400)
    loo = psis_loo([values])
    assert list(loo.pareto_k) == [-np.inf, np.inf, np.inf]
    raw = np.log(400) - special.logsumexp(-values[0], axis=0)
    np.testing.assert_allclose(loo.pointwise, raw)


@given(st.floats(-1e3, 1e3), st.integers(1, 5), st.integers(0, 99))
def test_a_constant_shifts_elpd_and_the_order_of_draws_changes_nothing(shift, cut, seed):
    values = normal_mean(np.arange(6.0), draws=50)
    shuffled = np.random.default_rng(seed).permuted(values, axis=1) + shift
    loo, other = psis_loo([values]), psis_loo(np.split(shuffled, [cut], axis=2))
    np.testing.assert_allclose(other.pointwise, loo.pointwise + shift, atol=1e-8)
    np.testing.assert_allclose(other.pareto_k, loo.pareto_k, atol=1e-8)


def test_memory_does_not_grow_with_rows_times_draws():
    block = normal_mean(np.linspace(-2, 2, 100))
    psis_loo([block])
    tracemalloc.start()
    loo = psis_loo(block for _ in range(40))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(loo.pointwise) == 4000 and peak < 5 * block.nbytes


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        ([], "at least one row"),
        ([np.zeros((100, 3))], r"shape \(100, 3\)"),
        ([np.zeros((1, 100, 3)), np.zeros((1, 99, 3))], "same draws"),
        ([np.zeros((2, 5, 3))], "25 draws"),
        ([np.zeros((1, 99, 3)), np.zeros((1, 99, 2)) + np.array([0, np.nan])], "position 4"),
    ],
)
def test_unusable_log_likelihoods_are_refused(blocks, message):
    with pytest.raises(eg.ErgodicaError, match=message):
        psis_loo(blocks)


def constant(*values, fingerprint=None):
    return replace(psis_loo([np.tile(values, (1, 100, 1))]), _fingerprint=fingerprint)


def test_compare_ranks_fits_and_pairs_their_rows():
    fit = SimpleNamespace(formula="y ~ x", loo=lambda: constant(-1, -11, -21, -31))
    table = eg.compare([constant(-2, -12, -24, -34), fit])
    assert list(table.index) == ["y ~ x", "model"]
    np.testing.assert_allclose(table["elpd"], [-64, -72])
    np.testing.assert_allclose(table[["elpd_diff", "se_diff"]], [[0, 0], [-8, 2]], atol=1e-12)
    assert list(eg.compare([fit, fit]).index) == ["y ~ x (0)", "y ~ x (1)"]


def test_compare_warns_of_unreliable_rows():
    with pytest.warns(UserWarning, match="rows of wild"):
        table = eg.compare({"wild": psis_loo([normal_mean(np.array([0, 0, 30.0]))])})
    assert table.loc["wild", "high_k"] > 0


@pytest.mark.parametrize(
    ("fits", "message"),
    [
        ({"a": constant(-1, -2), "b": constant(-1)}, "`a` 2 and `b` 1"),
        ({"a": constant(-1, fingerprint=1), "b": constant(-1, fingerprint=2)}, "observations"),
        ({"a": constant(-1), "b": 3}, "`b`, of type int"),
        (constant(-1), "by name"),
    ],
)
def test_compare_refuses_what_cannot_be_compared(fits, message):
    with pytest.raises(eg.ErgodicaError, match=message):
        eg.compare(fits)
