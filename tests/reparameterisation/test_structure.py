import jax.numpy as jnp
import numpy as np
import pytest
from hierarchies import CENTRED, FUNNEL, PARAMS, SCHOOLS, WHOLE, normal, school, top
from jax.scipy import stats
from known import LINEAR, STANDARD_NORMAL, linear_data

import ergodica as eg
from ergodica.geometry.metrics import Dense
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.reparameterisation.hierarchy import find_hierarchy, noise_powers, prior_edges
from ergodica.reparameterisation.products import find_products, multiplier_function
from ergodica.warmup.typical_points import require_proper

ROW = {"g": np.int32(1), "x": np.ones(3, np.float32)}
THETA = np.log([2, 3, 5, 7, 1, 1, 1], dtype=np.float32)


def model_of(predictor):
    params = {"each": eg.positive(3), "s": eg.positive(), "z": eg.real(3)}
    return eg.Model(lambda p: 0.0, lambda p, row: jnp.sin(predictor(**p, **row)), params)


@pytest.mark.parametrize(
    "predictor, expected",
    [
        (lambda each, s, z, g, x: s * z[g], [7, 7, 7]),
        (lambda each, s, z, g, x: (1 + z * s)[g], [7, 7, 7]),
        (lambda each, s, z, g, x: (x @ z) / s, [1 / 7] * 3),
        (lambda each, s, z, g, x: x @ (z * each * s), [14, 21, 35]),
        (lambda each, s, z, g, x: x @ (jnp.sqrt(each * s) * z), np.sqrt([14, 21, 35])),
        (lambda each, s, z, g, x: z[0] + x[1:] @ (z[1:] * each[:2]), [1, 2, 3]),
    ],
)
def test_multipliers_are_found(predictor, expected):
    model = model_of(predictor)
    found, multipliers = find_products(model, ROW), multiplier_function(model, ROW)
    np.testing.assert_allclose(multipliers(THETA), [1, 1, 1, 1, *expected], rtol=1e-5)
    np.testing.assert_array_equal(found.scaled[4:], np.not_equal(expected, 1))
    assert found.scales[:4].any() and not found.scales[4:].any()


@pytest.mark.parametrize(
    "predictor",
    [
        lambda each, s, z, g, x: (1 - x @ z) / s,
        lambda each, s, z, g, x: s * jnp.exp(x @ z),
        lambda each, s, z, g, x: s * z[g] + x @ z,
        lambda each, s, z, g, x: each[g] * z[g],
        lambda each, s, z, g, x: abs(x @ (z * jnp.exp(1j * each))),
        lambda each, s, z, g, x: x @ (z / jnp.linalg.norm(z)),
    ],
)
def test_other_uses_of_a_scale_are_no_products(predictor):
    assert not find_products(model_of(predictor), ROW).scaled.any()


STUDENT = eg.Model(
    lambda p: top(p) + stats.t.logpdf(p["theta"], 3, p["mu"], p["tau"]).sum(), school, PARAMS
)


@pytest.mark.parametrize("model, data", [(CENTRED, SCHOOLS), (WHOLE, None), (STUDENT, SCHOOLS)])
def test_the_scale_of_eight_schools_and_its_children(model, data):
    posterior = AutodiffPosterior(model, data)
    narrowing, children = find_hierarchy(posterior, np.zeros(10), np.ones(10, bool))
    np.testing.assert_array_equal(narrowing, -1 * (np.arange(10) == 1))
    np.testing.assert_array_equal(children, [np.arange(10) != 1])
    edges = prior_edges(posterior, np.zeros(10), np.flatnonzero(children[0]))
    assert edges.tolist() == [[0, k] for k in range(1, 9)]


def test_a_funnel_inside_one_vector():
    narrowing, children = find_hierarchy(AutodiffPosterior(FUNNEL), np.zeros(10), np.ones(10, bool))
    assert narrowing.tolist() == [-1] + 9 * [0] and children.tolist() == [[False] + 9 * [True]]


def test_what_is_steep_in_both_directions_or_in_neither_has_no_scale():
    poisson = eg.Density(lambda b: normal(b) + b.sum() - jnp.exp(b.sum()), eg.real(4))
    for posterior in AutodiffPosterior(poisson), AutodiffPosterior(LINEAR, linear_data(50)[0]):
        assert not find_hierarchy(posterior, np.zeros(4), np.ones(4, bool)).narrowing.any()


def test_the_power_of_the_noises_scale():
    def likelihood(p, row):
        return normal(row["y"], p["mu"] + p["theta"][row["school"]], p["tau"])

    posterior = AutodiffPosterior(eg.Model(top, likelihood, PARAMS), SCHOOLS)
    powers = noise_powers(posterior, np.zeros(10), np.arange(2, 10), np.arange(10) < 2)
    np.testing.assert_allclose(powers, -2 * (np.arange(10) == 1), atol=1e-4)


def test_a_degenerate_metric_is_not_called_improper_where_the_density_falls():
    thin = Dense(np.array([[1, 0], [1, 1e-12]]))
    ridge = eg.Density(lambda x: -((x[0] - x[1]) ** 2), eg.real(2))
    with pytest.raises(eg.ModelError, match="improper"):
        require_proper(AutodiffPosterior(ridge), Preconditioner(np.zeros(2), thin))
    require_proper(AutodiffPosterior(STANDARD_NORMAL), Preconditioner(np.zeros(2), thin))
