import os
import subprocess
import sys

import jax
import numpy as np
import pytest

import ergodica as eg
from ergodica.interop.pymc import from_pymc

pm = pytest.importorskip("pymc", reason="PyMC is not installed")

from interop import pymc_models as models  # noqa: E402
from interop.bridged import ROWS, largest_gap, points, value_and_gradient  # noqa: E402
from known import LIMIT  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error:This PyMC model cannot be split")

QUICK = [models.bare_arrays, models.hierarchical, models.minibatched]


@pytest.fixture(autouse=True)
def no_compiler():
    """PyMC's own functions run in NumPy: on tables this small, compiling them takes longer."""
    import pytensor

    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        yield


def on_all_rows(make, rows):
    return make(rows, batch=None) if make is models.minibatched else make(rows)


def assert_density_is_pymcs(make, model, data):
    original = on_all_rows(make, ROWS)
    names = {rv.name: original.rvs_to_values[rv].name for rv in original.free_RVs}
    ours, logp = value_and_gradient(model, data), original.compile_logp()

    def theirs(theta):
        return logp({names[name]: x for name, x in model._space.free(theta).items()})

    for theta, direction in zip(points(model), points(model)[::-1], strict=True):
        value, gradient = ours(theta)
        slope = (theirs(theta + 1e-6 * direction) - theirs(theta - 1e-6 * direction)) / 2e-6
        np.testing.assert_allclose(value, theirs(theta), rtol=1e-5)
        np.testing.assert_allclose(gradient @ direction, slope, atol=1e-4 * abs(gradient).max())
    back = model._space.unconstrain(jax.jit(model._space.constrain)(theta)[0])
    np.testing.assert_allclose(back, theta, atol=1e-4)


@pytest.mark.parametrize(
    "make", [m if m in QUICK else pytest.param(m, marks=pytest.mark.slow) for m in models.SPLIT]
)
def test_rows_add_up_to_pymcs_density(make):
    model, data = from_pymc(make(ROWS))
    assert isinstance(model, eg.Model)
    assert_density_is_pymcs(make, model, data)


@pytest.mark.slow
@pytest.mark.parametrize(("make", "advice"), models.WHOLE)
def test_a_model_that_cannot_be_split_says_why_and_is_still_right(make, advice):
    with pytest.warns(UserWarning, match=advice):
        model, data = from_pymc(make(ROWS))
    assert isinstance(model, eg.Density) and data is None
    assert_density_is_pymcs(make, model, data)


def test_a_parameter_out_of_bounds_rules_out_its_row_alone():
    with pm.Model():
        chance = pm.Normal("slope", 0.1) * pm.Data("x", [1.0, 2, 4]) + 0.01
        pm.Bernoulli("y", chance, observed=[0, 1, 1])
        model, data = from_pymc()
    values = jax.vmap(model.log_likelihood, (None, 0))({"slope": 0.3}, data)
    np.testing.assert_allclose(values, [np.log(0.69), np.log(0.61), -np.inf], rtol=1e-5)


@pytest.mark.slow
def test_correlations_must_be_positive_definite():
    with pm.Model() as original:
        pm.LKJCorr("r", n=3, eta=1)
    model, data = from_pymc(original)
    ours, theirs = value_and_gradient(model, data), original.compile_logp()
    for theta in np.array([[0.3, 0.2, 0.1], [3, 3, -3]]):  # PyMC 5 lets the second be no matrix
        expected, value = theirs({original.value_vars[0].name: theta}), ours(theta)[0]
        assert (value if np.isfinite(value) else -np.inf) == pytest.approx(expected, rel=1e-4)


def test_a_far_logit_has_a_gradient_and_a_long_deterministic_is_left_out(caplog):
    model, data = from_pymc(models.logistic(3000))
    assert np.isfinite(value_and_gradient(model, data)(np.full(3, 100.0))[1]).all()
    assert model._draws(np.zeros((1, 2, 3), np.float32)).keys() == {"b"}
    assert "`chance`" in caplog.text


def test_dims_and_coords_are_reported():
    draws = from_pymc(models.hierarchical(ROWS))[0]._draws(np.ones((1, 2, 8), np.float32))
    assert draws.axes.dims == {"z": ("county",), "effect": ("county",)}
    assert {dim: list(x) for dim, x in draws.axes.coords.items()} == {"county": models.COUNTIES}
    np.testing.assert_allclose(draws["effect"], np.full((1, 2, 5), 1 + np.e), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_refusals():
    with pm.Model() as discrete, pytest.warns(UserWarning, match="missing values"):
        pm.Poisson("y", pm.Exponential("rate", 1), observed=np.array([1, np.nan, 2]))
    with pytest.raises(eg.ModelError, match="discrete `y_unobserved`"):
        from_pymc(discrete)
    with pytest.raises(eg.ModelError, match=r"Expected a pm\.Model"):
        from_pymc("model")


SETTINGS_ARE_KEPT = """
import os, jax, pymc as pm
from ergodica.interop.pymc import from_pymc

with pm.Model() as model:
    pm.Normal("y", pm.Normal("mean"), observed=[1.0, 2.0])
before = dict(jax.config.values), dict(os.environ)
from_pymc(model), from_pymc(model)
assert (dict(jax.config.values), dict(os.environ)) == before
import pymc.sampling.jax
assert jax.config.jax_enable_x64, "PyMC's own JAX samplers would now run in float32"
assert from_pymc(model)[1] and jax.config.jax_enable_x64
"""


@pytest.mark.slow
def test_jax_and_the_environment_are_left_as_they_were():
    environment = {name: x for name, x in os.environ.items() if not name.startswith("JAX")}
    subprocess.run([sys.executable, "-c", SETTINGS_ARE_KEPT], check=True, env=environment)


def nuts(make, rows):
    with on_all_rows(make, rows):
        step = {"target_accept": 0.9, "compile_kwargs": {"mode": "NUMBA"}}
        trace = pm.sample(
            3000,
            tune=500,
            chains=1,
            random_seed=0,
            progressbar=False,
            nuts_sampler="pymc",
            compute_convergence_checks=False,
            **step,
        )
    return {name: x.to_numpy() for name, x in trace.posterior.data_vars.items()}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "rows"),
    [
        (models.minibatched, 10_000),
        (models.bare_arrays, 50),
        (models.hierarchical, 100),
        (models.mixture, 100),
        (models.dependent_bounds, 40),
    ],
)
def test_draws_match_nuts(make, rows):
    fit, theirs = eg.sample(*from_pymc(make(rows))), nuts(make, rows)
    assert fit.verdict.ok and fit.draws.keys() == theirs.keys()
    assert rows < 2048 or fit.settings.batch_size < rows
    assert largest_gap(fit.draws, theirs) < LIMIT


@pytest.mark.slow
def test_pymc_takes_the_export_for_its_own_trace():
    original = models.hierarchical(ROWS)
    model, data = from_pymc(original)
    fit, options = eg.sample(model, data, draws=20), {"model": original, "progressbar": False}
    ours = fit.to_arviz(log_likelihood=True, model=model, table=data).log_likelihood["rows"]
    theirs = pm.compute_log_likelihood(fit.to_arviz(), **options).log_likelihood["y"]
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    predicted = pm.sample_posterior_predictive(fit.to_arviz(), **options).posterior_predictive
    assert predicted["y"].shape == (4, 20, ROWS)
