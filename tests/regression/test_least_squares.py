"""Sums of squares stand for a Gaussian response's rows."""

import numpy as np
import pytest
from posed import model_of

import ergodica as eg
from ergodica.backend.resources import Backend
from ergodica.regression.problem import pose

ROWS = 20_000
rng = np.random.default_rng(0)
TABLE = {name: rng.normal(size=ROWS) for name in "xz"} | {"w": rng.integers(3, size=ROWS)}
TABLE |= {"g": rng.integers(40, size=ROWS), "h": rng.integers(300, size=ROWS)}
TABLE["y"] = 5 + TABLE["x"] + rng.normal(size=40)[TABLE["g"]] + rng.normal(size=ROWS)


@pytest.mark.parametrize(
    "formula",
    ["y | weights(w) ~ x + offset(z)", "y ~ 0 + C(h)", "y | weights(w) ~ z + (x|g) + (1|h)"],
)
def test_values_and_gradients_are_those_of_the_rows(formula):
    problem = pose(formula, TABLE)
    posterior = model_of(problem)._posterior(problem.data, Backend())
    assert posterior.pass_cost < problem.rows / 2
    points = np.random.default_rng(1).normal(0, 0.1, (5, posterior.dimension)).astype("f4")
    with posterior.in_precision(np.float64) as by_rows:
        assert by_rows.pass_cost == problem.rows
        values, gradients = by_rows.evaluate(points)
    found = posterior.evaluate(points)
    np.testing.assert_allclose(found[0], values, rtol=1e-6)
    np.testing.assert_allclose(found[1], gradients, atol=1e-5 * abs(gradients).max())


def test_a_fit_reads_the_rows_only_a_few_times():
    fit = eg.regression("y ~ x + z", TABLE)
    assert fit.verdict.ok and fit.cost.full_gradients < 20


@pytest.mark.parametrize("noise", [1e-2, 1e-4, 1e-6])
def test_a_nearly_perfect_fit_is_not_lost_to_cancellation(noise):
    errors = np.random.default_rng(2).normal(0, noise, ROWS)
    sigma = eg.regression("y ~ x", {"y": TABLE["x"] + errors, "x": TABLE["x"]}).draws["sigma"]
    assert abs(sigma.mean() - errors.std()) < sigma.std() < 0.006 * noise
