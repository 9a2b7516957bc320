"""Any model gets float64 if float32 would blur its rows, and only then."""

import jax.numpy as jnp
import numpy as np
import pytest
from known import LIMIT, LINEAR, linear_data, moment_errors

import ergodica as eg
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.posterior.rounding import data_needs_float64

ROWS = 400
rng = np.random.default_rng(0)
SENT, DELAYS = rng.uniform(0, 1e7, ROWS), rng.normal(2, 0.1, ROWS)
DELAY = eg.Model(
    lambda mean: 0.0, lambda mean, row: -0.5 * ((row[1] - row[0] - mean) / 0.1) ** 2, eg.real()
)


@pytest.mark.parametrize(
    "sampler", [None, pytest.param(eg.hmc(0.002, steps=4), marks=pytest.mark.slow)]
)
def test_a_small_difference_of_large_columns_is_not_lost(sampler):
    fit = eg.sample(DELAY, (SENT, SENT + DELAYS), sampler=sampler, init=2.0)
    assert fit.verdict.ok and fit.settings.precision == "float64"
    assert moment_errors(fit.draws, DELAYS.mean(), 0.1 / ROWS**0.5) < LIMIT


def test_whole_numbers_count_once_float32_cannot_hold_them():
    model = eg.Model(lambda b: 0.0, lambda b, row: -0.5 * (row[1] - b * row[0]) ** 2, eg.real())
    for size, is_blurred in [(10**5, False), (10**9, True)]:
        x = np.random.default_rng(1).integers(size, size=ROWS)
        posterior = AutodiffPosterior(model, (x, x + np.arange(ROWS) % 3 - 1))
        assert data_needs_float64(posterior, np.ones(1)) == is_blurred


def test_ordinary_rows_codes_and_halves_stay_in_float32():
    data, mean, _ = linear_data(50_000)
    assert not data_needs_float64(AutodiffPosterior(LINEAR, data), mean)
    model = eg.Model(
        lambda b: 0.0, lambda b, row: jnp.where((row == 0.5) | (row == 70_001), b, -b), eg.real()
    )
    assert not data_needs_float64(AutodiffPosterior(model, [0.5, 70_001.0, 0.3]), np.ones(1))
