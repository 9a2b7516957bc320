"""Gamma quantiles from a table, against SciPy's distribution function."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from ergodica.families.gamma_noise import gamma_noise


@given(seed=st.integers(0, 2**32))
def test_a_shape_in_each_row_gives_the_right_probabilities_far_into_both_tails(seed):
    rng = np.random.default_rng(seed)
    shape, uniform = np.exp(rng.uniform(-3, 11.5, (40, 1))), special.ndtr(rng.uniform(-5, 5, 50))
    found = special.gammainc(shape, shape * gamma_noise(uniform, shape))
    assert (abs(found - uniform) < np.minimum(1e-3, 0.02 * np.minimum(uniform, 1 - uniform))).all()
