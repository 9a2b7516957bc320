import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ergodica.diagnostics import columns
from ergodica.diagnostics.ranks import quantiles, ranked


@given(widths=st.lists(st.integers(1, 9), min_size=1, max_size=12), most=st.integers(1, 100))
def test_each_column_is_seen_once_and_in_order(widths, most):
    values = np.random.default_rng(0).normal(size=(2, 3, sum(widths)))
    parts = np.split(values, np.cumsum(widths)[:-1], axis=-1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "JOINED_NUMBERS", most)
        np.testing.assert_array_equal(columns.Columns.of(parts).each(np.copy), values)


@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=40), st.floats(0, 1e-13))
def test_ranks_follow_the_order_however_close_or_large_the_draws(numbers, gap):
    draws = np.array([*numbers, 1 + gap, 1.0])
    scores, ascending = (x[0] for x in ranked(draws[None]))
    np.testing.assert_array_equal(ascending, np.sort(draws))
    np.testing.assert_array_equal(scores[:, None] < scores, draws[:, None] < draws)


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=40))
def test_quantiles_are_numpys(numbers):
    rows, levels = np.array([numbers], float), [0.05, 0.5, 0.95]
    np.testing.assert_allclose(quantiles(rows, levels), np.quantile(rows, levels, 1), atol=1e-12)
