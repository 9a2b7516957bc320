"""Predictive checks of zeros and of censored responses."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ergodica.display.panels import lay_out
from ergodica.display.predictive import predictive_panels
from ergodica.display.survival import kaplan_meier, turnbull
from ergodica.families.known import Known

AT = np.array([0.25, 0.5, 1, 1.5, 2])


def drawn(observed, replicated, *known):
    return lay_out(predictive_panels(pd.Series(observed), np.array(replicated), *known), 6).axes


@given(st.integers(0, 2**32))
def test_both_estimators_are_scipys_for_rows_censored_on_the_right(seed):
    rng = np.random.default_rng(seed)
    y, ended = rng.exponential(1, 40).round(1), rng.random(40) < 0.7
    expected = stats.ecdf(stats.CensoredData.right_censored(y, ~ended)).sf.evaluate(at := y[ended])
    np.testing.assert_allclose(
        kaplan_meier(at, y, ended, np.full(40, -np.inf)), expected, atol=1e-12
    )
    found = turnbull(at, np.where(ended, y - 1e-9, y), np.where(ended, y, np.inf))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_late_entry_and_intervals_leave_the_curve_as_it_is():
    rng = np.random.default_rng(0)
    y, entry = rng.exponential(1, 4000), rng.uniform(-1, 2, 4000)
    seen, visit = y > entry, rng.choice(AT, len(y))
    late = kaplan_meier(AT, y[seen], np.ones(seen.sum(), bool), entry[seen])
    once = turnbull(AT, np.where(y > visit, visit, 0), np.where(y > visit, np.inf, visit))
    np.testing.assert_allclose([late, once], [np.exp(-AT)] * 2, atol=4 * 0.5 / np.sqrt(800))


def test_censored_rows_get_survival_curves():
    y, low = np.array([1.0, 2, 3, 4]), np.array([-np.inf, 2, -np.inf, 4])
    (axes,) = drawn(y, [[0.5, 2.5, 9, 9]], Known(low=low, high=np.full(4, np.inf)))
    replicated, observed = (list(line.get_ydata()) for line in axes.lines)
    assert replicated == [0.75, 0.75, 0.5, 0.5] and observed == [0.75, 0.75, 0.375, 0.375]


def test_zeros_get_a_panel_of_their_own():
    amounts, zeros = drawn([0, 0, 0, 2.5], [[0, 1.5, 2, 3], [0, 0, 2, 3]])
    assert zeros.lines[0].get_xdata()[0] == 0.75 and amounts.get_xlim()[0] > 1
    assert sum(bar.get_height() for bar in zeros.patches) == 2
    assert len(drawn([1, 2, 2], [[1, 1, 3]])) == len(drawn([-1, 0, 2], [[-0.5, 1, 3]])) == 1
