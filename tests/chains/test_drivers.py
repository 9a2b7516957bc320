"""The NumPy loop and the compiled loop, and what the first asks of a model."""

from contextlib import nullcontext
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.ode import odeint
from jax.scipy.stats import norm
from known import LIMIT, LINEAR, LOGISTIC, linear_data, moment_errors, rare_level_data

import ergodica as eg
from ergodica.backend import random
from ergodica.backend.resources import Backend
from ergodica.chains.chains import Chains
from ergodica.chains.compiled_driver import CompiledDriver
from ergodica.chains.numpy_driver import NumpyDriver
from ergodica.chains.setup import Setup
from ergodica.geometry.metrics import Dense
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.posterior.batches import Scores, Weighted
from ergodica.posterior.oracle import Anchor
from ergodica.posterior.protocol import Posterior
from ergodica.run.job import Job
from ergodica.target.table import Table
from ergodica.warmup.defaults import EXACT, MINIBATCH
from ergodica.warmup.general import GeneralWarmup
from ergodica.warmup.strategy import Request

TUNED_BIAS = 0.04


@pytest.fixture
def same_noise(monkeypatch):
    """For every walker and step, in NumPy and in JAX."""

    def fixed(values):
        def draw(key, shape, dtype):
            xp = np if isinstance(key, np.random.Generator) else jnp
            return xp.asarray(
                np.resize(values, shape) if shape[-1:] == (2,) else xp.full(shape, 0.9)
            )

        return draw

    monkeypatch.setattr(random, "normal", fixed([0.7, -1.3]))
    monkeypatch.setattr(random, "uniform", fixed([0.2, 0.8]))
    monkeypatch.setattr("ergodica.samplers.dynamics.normal", random.normal)


@pytest.mark.usefixtures("float64", "same_noise")
@pytest.mark.parametrize(
    "sampler",
    [
        replace(MINIBATCH, step_size=0.7, integrator="splitting", noise_estimate=np.r_[0.1, 0.3]),
        replace(eg.sghmc(0.4, friction=2.0, mass=3.0, temperature=0.5), integrator="splitting"),
        replace(EXACT, step_size=1.2),
    ],
    ids=lambda sampler: sampler.name,
)
def test_both_drivers_take_the_same_steps(sampler):
    data, mean, sd = rare_level_data(3000)
    model = eg.Model(LOGISTIC.log_prior, LOGISTIC.log_likelihood, LOGISTIC.params)  # traced anew
    posterior, rng = AutodiffPosterior(model, data), np.random.default_rng(0)
    transform = Preconditioner(mean, Dense(sd[:, None] * [[1, 0], [0.4, 1]]))
    setup = Setup(sampler, NumpyDriver, transform)
    if not sampler.exact:
        batches = Weighted(Scores(rng.random(3000)), 200)
        setup = replace(setup, batches=batches, anchor=Anchor(mean, posterior.evaluate(mean)[1]))
    start = transform.theta(2 * rng.normal(size=(5, 2)))

    def path(driver):
        chunks = Chains(posterior, replace(setup, driver=driver), 0, start).run(np.r_[1, 2, 5, 9])
        return jax.tree.map(lambda *x: np.concatenate(x, 1), *chunks)

    plain, compiled = path(NumpyDriver), path(CompiledDriver)
    assert (abs(plain.theta[:, -1] - start) / sd).mean() > 0.5
    np.testing.assert_allclose(plain.theta, compiled.theta, rtol=1e-9)
    assert plain.stats.keys() == compiled.stats.keys()
    for name, values in plain.stats.items():
        np.testing.assert_allclose(values, compiled.stats[name], rtol=1e-7, err_msg=name)


def hierarchy(rows):
    rng = np.random.default_rng(0)
    model = eg.Model(
        lambda p: norm.logpdf(p["effects"], 0, p["tau"]).sum() + norm.logpdf(p["tau"]),
        lambda p, row: norm.logpdf(row["y"], p["effects"][row["g"]]),
        {"effects": eg.real(20), "tau": eg.positive()},
    )
    groups = rng.integers(20, size=rows)
    return model, {"g": groups, "y": rng.normal(size=20)[groups] + rng.normal(size=rows)}


@pytest.mark.parametrize(
    "make",
    [
        lambda: [
            eg.Density(lambda x: -0.5 * x["a"] ** 2 - x["b"], {"a": eg.real(), "b": eg.positive()})
        ],
        lambda: hierarchy(1000),
        lambda: hierarchy(70_000),
    ],
    ids=["density", "small table", "long table"],
)
@pytest.mark.cpu
def test_a_default_run_compiles_at_most_three_programs(make, compilations):
    jax.clear_caches()
    assert eg.sample(*make()).verdict.ok
    assert 1 <= len(compilations) <= 3, compilations


@pytest.mark.parametrize("rows", [500, 5000])
def test_a_model_needs_only_reverse_mode(rows):
    @jax.custom_vjp
    def square(x):
        return x**2

    square.defvjp(lambda x: (x**2, x), lambda x, cotangent: (2 * x * cotangent,))
    model = eg.Model(
        lambda b: -0.5 * square(b).sum(),
        lambda b, row: -0.5 * square(row["y"] - row["x"] @ b),
        eg.real(4),
    )
    data, mean, covariance = linear_data(rows)
    fit = eg.sample(model, data)
    assert fit.verdict.ok
    assert moment_errors(fit.draws, mean, covariance.diagonal() ** 0.5, TUNED_BIAS) < LIMIT


@pytest.mark.slow
def test_an_ode_is_fitted_without_straying_where_its_solver_never_returns():
    times = np.linspace(0, 5, 20, dtype=np.float32)
    y = 2 * np.exp(-0.7 * times) + 0.05 * np.random.default_rng(0).normal(size=20)

    def density(solve):
        def log_density(p):
            prior = -p["rate"] - p["sd"] - p["first"] ** 2 / 50
            return prior + norm.logpdf(y, solve(p["first"], p["rate"]), p["sd"]).sum()

        params = {"rate": eg.positive(), "first": eg.real(), "sd": eg.positive()}
        return eg.Density(log_density, params)

    fit = eg.sample(density(lambda y, k: odeint(lambda y, _, k: -k * y, y, times, k, rtol=1e-5)))
    solved = density(lambda y, k: y * jnp.exp(-k * times))
    assert fit.verdict.ok
    for name, exact in eg.sample(solved, sampler=eg.nuts(), draws=20_000).draws.items():
        assert moment_errors(fit.draws[name], exact.mean(), exact.std()) < LIMIT


def test_a_model_with_large_intermediates_is_given_one_point_at_a_time():
    def model(size):
        return eg.Density(lambda x: -jnp.exp(x * jnp.ones((size, size))).mean(), eg.real())

    assert [AutodiffPosterior(model(size)).lanes for size in (10, 3000)] == [32, 1]


class ClosedForm(Posterior):
    """LINEAR, in NumPy."""

    def __init__(self, data):
        self.target, self.table, self.backend = LINEAR, Table(data), Backend()
        self.dtype = np.dtype(float)

    def log_likelihoods(self, thetas, rows):
        return -0.5 * (rows.values["y"][None] - thetas @ rows.values["x"].T) ** 2

    def log_density(self, thetas, rows, with_prior):
        pulls = rows.weights * (rows.values["y"] - thetas @ rows.values["x"].T)
        values = self.log_likelihoods(thetas, rows) @ rows.weights
        prior = -0.5 * np.vecdot(thetas, thetas)
        return values + with_prior * prior, pulls @ rows.values["x"] - with_prior * thetas

    def in_precision(self, dtype):
        return nullcontext(self)


@pytest.mark.parametrize("rows", [500, 20_000])
@pytest.mark.cpu
def test_a_posterior_in_closed_form_is_sampled_with_nothing_compiled(rows, compilations):
    data, mean, covariance = linear_data(rows)
    fit = Job(GeneralWarmup(Request(ClosedForm(data)))).start(np.zeros(4))
    assert fit.verdict.ok and not compilations
    assert moment_errors(fit.draws, mean, covariance.diagonal() ** 0.5, TUNED_BIAS) < LIMIT
