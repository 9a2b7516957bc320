import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from ergodica.backend.resources import Backend
from ergodica.chains.interleaving import Interleaving
from ergodica.diagnostics.mixing import bulk_mixing, effective_size, walker_mixing


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    chains=st.integers(2, 5),
    draws=st.integers(8, 400),
    memory=st.sampled_from([-0.9, 0, 0.5, 0.99]),
    decimals=st.sampled_from([1, 9]),
)
def test_ess_and_r_hat_are_those_of_arviz(seed, chains, draws, memory, decimals):
    noise = np.random.default_rng(seed).standard_t(3, size=(chains, draws, 3))
    values = lfilter([1], [1, -memory], noise, axis=1).round(decimals)
    axes = {"chain_axis": 1, "draw_axis": 2}
    by_column = np.moveaxis(values, -1, 0)
    size, r_hat = bulk_mixing(values)
    np.testing.assert_array_equal(size, effective_size(values))
    np.testing.assert_allclose(r_hat, array_stats.rhat(by_column, **axes), rtol=1e-9)
    for method, options in {"bulk": {}, "mean": {}, "tail": {"prob": (0.05, 0.95)}}.items():
        expected = array_stats.ess(by_column, method=method, **options, **axes)
        np.testing.assert_allclose(effective_size(values, method=method), expected, rtol=1e-9)


def test_a_frozen_chain_or_a_missing_draw_spoils_only_its_own_column():
    values = np.random.default_rng(0).normal(size=(4, 1000, 70))
    values[2, :, 40], values[0, 5, 69] = 1, np.nan
    assert list(np.flatnonzero(np.isnan(effective_size(values)))) == [40, 69]


def interleaved(series):
    """The ESS and R-hat of 32 walkers' series of 125 draws, laid out as four chains."""
    walkers, places = Interleaving(8).sources(np.arange(1000))
    chains = series[8 * np.arange(4)[:, None] + walkers, places]
    return walker_mixing(chains, walkers, None, Backend())


def test_the_ess_of_walkers_is_that_of_their_own_series():
    noise = np.random.default_rng(0).normal(size=(32, 325, 100))
    size, _ = interleaved(lfilter([1], [1, -0.6], noise, axis=1)[:, 200:])
    assert size.mean() == pytest.approx(4000 * (1 - 0.6) / (1 + 0.6), rel=0.1)
    assert interleaved(noise)[1].max() < 1.01


def test_walkers_that_disagree_within_every_chain_are_seen():
    series = np.random.default_rng(0).normal(size=(32, 125, 1))
    series[::2] += 1.5
    assert interleaved(series)[1] > 1.01
