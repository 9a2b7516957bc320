"""Past a million rows, where passes are few and the bias check works from a sample."""

import numpy as np
import pytest
from known import LINEAR, linear_data, moment_errors

import ergodica as eg
from ergodica.diagnostics.bias import gradients_of_draws
from ergodica.posterior.autodiff import AutodiffPosterior

ROWS = 2**20 + 12_345


@pytest.fixture(scope="module")
def vast(tmp_path_factory):
    data, mean, covariance = linear_data(ROWS)
    folder = tmp_path_factory.mktemp("vast")
    for name, column in data.items():
        np.save(folder / name, column.astype(np.float32))
    return {name: np.load(folder / f"{name}.npy", "r") for name in data}, mean, covariance


def test_the_sample_holds_the_three_rows_that_decide_a_parameter(vast):
    data, mean, covariance = vast
    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, (4, 1000))
    posterior, root = AutodiffPosterior(LINEAR, data), np.linalg.cholesky(covariance)
    exact = (mean - draws[0, :200]) @ np.linalg.inv(covariance)
    errors = (gradients_of_draws(posterior, draws[0, :200]) - exact) @ root
    assert posterior.is_vast and posterior.passes < 60 and errors.std(0).max() < 0.02

    assert eg.diagnose(draws.astype(np.float32), LINEAR, data).ok
    draws[..., 3] = mean[3] + 1.35 * (draws[..., 3] - mean[3])
    assert "sd of theta[3]" in eg.diagnose(draws.astype(np.float32), LINEAR, data).reasons[0]


@pytest.mark.slow
def test_draws_from_a_mapped_table_have_the_exact_moments(vast):
    data, mean, covariance = vast
    fit = eg.sample(LINEAR, data)
    assert fit.verdict.ok and fit.cost.full_gradients < 250
    assert moment_errors(fit.draws, mean, np.sqrt(np.diag(covariance)), bias=0.02) < 4.5
