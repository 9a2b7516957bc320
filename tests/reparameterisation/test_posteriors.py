import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hierarchies import (
    CENTRED,
    FUNNEL,
    NON_CENTRED,
    PARAMS,
    SCHOOLS,
    WHOLE,
    as_normal_scores,
    centred_prior,
    normal,
    scale_posterior,
    school,
    school_scores,
)
from known import LIMIT, moment_errors

import ergodica as eg
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.reparameterisation.choice import reparameterised
from ergodica.target.density import log_density
from ergodica.warmup.strategy import Request

slow = pytest.mark.slow
BATCH_BIAS = 0.04  # of an unadjusted sampler, in a normal score's mean and variance


def mapped(model, data):
    posterior = AutodiffPosterior(model, data)
    request, start = reparameterised(Request(posterior), np.zeros(posterior.dimension))
    return request.posterior, start


def groups(sd, count, each):
    rng, group = np.random.default_rng(0), np.arange(count).repeat(each)
    y = rng.normal(rng.normal(1, sd, count)[group])
    return {"y": y, "se": np.ones(len(y)), "school": group}


def with_groups(model, count):
    return eg.Model(model.log_prior, model.log_likelihood, PARAMS | {"theta": eg.real(count)})


def test_neals_funnel_is_right():
    fit = eg.sample(FUNNEL)
    v, x = fit.draws[..., :1], fit.draws[..., 1:]
    assert fit.verdict.ok and len(fit.settings.reparameterised) == 1
    assert moment_errors(np.concatenate([v / 3, x / np.exp(v / 2)], -1), 0, 1) < LIMIT


@pytest.mark.parametrize("model", [pytest.param(CENTRED, marks=slow), NON_CENTRED])
def test_the_density_is_the_written_one_times_the_maps_jacobian(model):
    with jax.enable_x64(True):
        posterior, start = mapped(model, SCHOOLS)
        z, steps = start + np.random.default_rng(0).normal(size=10), 1e-6 * np.eye(10)
        theta = posterior.target.theta
        jacobian = (theta(z + steps) - theta(z - steps)) / 2e-6
        expected = posterior.written.evaluate(theta(z))[0] + np.linalg.slogdet(jacobian)[1]
        value, gradient = posterior.evaluate(z)
        ahead, behind = posterior.evaluate(np.stack([z + steps, z - steps]))[0]
    assert len(posterior.tails.places) == 1
    assert value == pytest.approx(expected, abs=1e-6)
    np.testing.assert_allclose(gradient, (ahead - behind) / 2e-6, atol=1e-6)


@slow
def test_the_compiled_loop_has_the_same_density():
    with jax.enable_x64(True):
        posterior, start = mapped(CENTRED, SCHOOLS)
        z, rows = start + np.random.default_rng(0).normal(size=10), posterior.table.block(0)
        traced = jax.jit(jax.value_and_grad(lambda z: log_density(posterior.target, z, rows)))(z)
        for found, expected in zip(traced, posterior.evaluate(z), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-8)


def in_numpyro():
    import numpyro
    from numpyro import distributions as dist

    def schools(y, se):
        mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", dist.HalfCauchy(5))
        with numpyro.plate("school", 8):
            theta = numpyro.sample("theta", dist.Normal(mu, tau))
            numpyro.sample("y", dist.Normal(theta, se), obs=y)

    return eg.from_numpyro(schools, SCHOOLS["y"], SCHOOLS["se"])


def in_pymc():
    import pymc as pm

    with pm.Model():
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, SCHOOLS["se"], observed=SCHOOLS["y"])
        return eg.from_pymc()


@pytest.mark.parametrize(
    "build",
    [
        in_numpyro,
        pytest.param(in_pymc, marks=slow),
        pytest.param(lambda: (CENTRED, SCHOOLS), marks=slow),
        pytest.param(lambda: (NON_CENTRED, SCHOOLS), marks=slow),
        pytest.param(lambda: (WHOLE, None), marks=slow),
    ],
)
def test_eight_schools_are_right_however_they_are_written(build):
    fit = eg.sample(*build())
    scores = school_scores(fit.draws["tau"])
    assert fit.verdict.ok and "theta" in fit.settings.reparameterised
    assert moment_errors(scores, 0, 1) < LIMIT
    assert moment_errors(scores < -2.326, 0.01, (0.01 * 0.99) ** 0.5) < LIMIT


@slow
@pytest.mark.parametrize("model, sd, each", [(CENTRED, 0.06, 60), (NON_CENTRED, 1, 600)])
def test_many_groups_in_their_worse_form_are_right_on_small_batches(model, sd, each):
    data, tau = groups(sd, 100, each), np.geomspace(1e-6, 10, 8000)
    fit, means = eg.sample(with_groups(model, 100), data), data["y"].reshape(100, -1).mean(1)
    mass = scale_posterior(means, np.full(100, 1 / each), lambda t: -np.log1p(t**2 / 25), tau)
    assert fit.verdict.ok and fit.settings.batch_size <= 1024
    assert moment_errors(as_normal_scores(fit.draws["tau"], mass, tau), 0, 1, BATCH_BIAS) < LIMIT


def test_a_shallow_funnel_is_left_as_it_was_written():
    posterior, _ = mapped(with_groups(CENTRED, 20), groups(1, 20, 50))
    assert isinstance(posterior, AutodiffPosterior)


@slow
def test_a_model_that_cannot_be_widened_is_left_as_it_was_written():
    def prior(p):
        total, _ = jax.lax.scan(lambda a, b: (a + b, None), jnp.float32(0), p["theta"])
        return centred_prior(p) + 0 * total

    posterior, _ = mapped(eg.Model(prior, school, PARAMS), SCHOOLS)
    assert isinstance(posterior, AutodiffPosterior) and posterior.dtype == np.float32


@slow
def test_a_random_walk_with_small_steps_is_right():
    rng, tau = np.random.default_rng(0), np.geomspace(1e-6, 3, 600)
    y, times = rng.normal(5 + rng.normal(0, 0.03, 100).cumsum()), np.arange(100)

    def prior(p):
        return normal(p["x"][0], 0, 10) + normal(jnp.diff(p["x"]), 0, p["tau"]) + normal(p["tau"])

    params = {"x": eg.real(100), "tau": eg.positive()}
    model = eg.Model(prior, lambda p, row: normal(row["y"], p["x"][row["t"]]), params)
    fit = eg.sample(model, {"y": y, "t": times})
    covariances = 100 + np.eye(100) + tau[:, None, None] ** 2 * np.minimum.outer(times, times)
    misfit = np.linalg.slogdet(covariances)[1] + np.linalg.solve(covariances, y) @ y + tau**2
    mass = tau * np.exp((misfit.min() - misfit) / 2)
    assert fit.verdict.ok
    assert moment_errors(as_normal_scores(fit.draws["tau"], mass / mass.sum(), tau), 0, 1) < LIMIT


@slow
@pytest.mark.cpu
def test_a_run_resumes_in_its_own_coordinates(tmp_path):
    whole = eg.sample(FUNNEL, draws=300)
    eg.sample(FUNNEL, draws=250, checkpoint=tmp_path / "run.npz")
    resumed = eg.sample(FUNNEL, draws=300, checkpoint=tmp_path / "run.npz")
    np.testing.assert_array_equal(resumed.draws, whole.draws)
    resumed.save(tmp_path / "fit.nc")
    assert eg.load(tmp_path / "fit.nc").settings == whole.settings


def test_a_stored_run_resumes_in_its_own_coordinates(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "run/formats/checkpoint-5-mapped.npz", tmp_path)
    fit = eg.sample(FUNNEL, draws=400, checkpoint=path)
    v, x = fit.draws[..., :1], fit.draws[..., 1:]
    assert fit.settings.reparameterised
    assert moment_errors(np.concatenate([v / 3, x / np.exp(v / 2)], -1), 0, 1) < LIMIT


@slow
def test_smooth_curves_whose_coefficients_are_products_are_right():
    """The basis is far from orthogonal, and the data fix only its first few coefficients."""
    rng, waves = np.random.default_rng(0), np.arange(1, 21)
    x, length = rng.uniform(-1, 1, 20_000), np.geomspace(0.05, 2, 1000)
    basis, y = np.sin(waves * (x[:, None] + 1.5)), rng.normal(np.sin(4 * x))

    def likelihood(p, row):
        return normal(row["y"], row["basis"] @ (p["z"] * jnp.exp(-((p["length"] * waves) ** 2))))

    params = {"length": eg.positive(), "z": eg.real(20)}
    model = eg.Model(lambda p: normal(p["z"]) + normal(p["length"]), likelihood, params)
    fit, scales = (
        eg.sample(model, {"basis": basis, "y": y}),
        np.exp(-(np.outer(length, waves) ** 2)),
    )
    precisions = np.eye(20) + scales[:, None] * (basis.T @ basis) * scales[..., None]
    pulls = scales * (y @ basis)
    fits = np.vecdot(np.linalg.solve(precisions, pulls[..., None])[..., 0], pulls)
    fits -= np.linalg.slogdet(precisions)[1] + length**2
    mass = length * np.exp((fits - fits.max()) / 2)
    scores = as_normal_scores(fit.draws["length"], mass / mass.sum(), length)
    assert fit.verdict.ok and fit.settings.batch_size <= 1024
    assert moment_errors(scores, 0, 1, BATCH_BIAS) < LIMIT
