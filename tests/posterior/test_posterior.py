import jax
import numpy as np
import pytest
from known import LINEAR, NORMAL_MEAN, linear_data, normal_mean_data

from ergodica.chains.compiled_oracle import CompiledOracle
from ergodica.geometry.transforms import Identity
from ergodica.posterior.autodiff import AutodiffPosterior

ROWS = 5000  # some blocks and a padded one


def test_sums_over_blocks_match_the_closed_forms_and_are_counted():
    data, mean, covariance = linear_data(ROWS)
    posterior, root = AutodiffPosterior(LINEAR, data), np.linalg.cholesky(covariance)
    z = np.random.default_rng(0).normal(size=(48, 4))
    np.testing.assert_allclose(posterior.gradients(mean + z @ root.T) @ root, -z, atol=0.01)
    assert posterior.passes == 48
    np.testing.assert_allclose(
        root.T @ posterior.hessian_times(mean, root, None), np.eye(4), atol=1e-3
    )
    assert posterior.passes == 48 + 2 * 4
    expected = np.sqrt(np.mean((data["x"] @ root @ z.T) ** 4, axis=1))
    np.testing.assert_allclose(posterior.influence(mean, z @ root.T).values, expected, rtol=0.02)


def test_a_difference_of_log_densities_survives_float32_on_two_million_rows():
    data, mean, sd = normal_mean_data(2_000_000)
    posterior = AutodiffPosterior(NORMAL_MEAN, data)
    top, below = np.float32([[mean], [mean + sd]])
    exact = 0.5 * ((float(top[0]) - mean) ** 2 - (float(below[0]) - mean) ** 2) / sd**2
    on_the_host = posterior.evaluate(below)[0] - posterior.evaluate(top)[0]
    oracle = CompiledOracle(NORMAL_MEAN, 2_000_000, Identity(), table=posterior.table.whole())
    in_the_loop = jax.jit(lambda o: o.exact(top)[0](below)[0] - o.exact(top)[0](top)[0])
    assert on_the_host == pytest.approx(exact, abs=0.005)
    assert float(in_the_loop(oracle)) == pytest.approx(exact, abs=0.005)
