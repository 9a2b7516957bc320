"""NumPyro models with an ODE solver, and with a gradient that is not finite at the usual start."""

import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from jax.experimental.ode import odeint
from known import LIMIT, moment_errors
from numpyro import distributions as dist
from numpyro.contrib.hsgp.approximation import hsgp_squared_exponential
from scipy import special, stats

import ergodica as eg

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This NumPyro model cannot")]


def assert_matches(fit, log_density, **grids):
    """The moments of each parameter against quadrature, on grids that are even in its logarithm."""
    assert fit.verdict.ok
    mass = special.softmax(log_density)
    for name, grid in grids.items():
        mean = np.sum(mass * grid)
        sd = np.sum(mass * (grid - mean) ** 2) ** 0.5
        assert moment_errors(np.log(fit.draws[name]), mean, sd) < LIMIT


def test_logistic_growth_by_odeint():
    def model(times, y):
        rate = numpyro.sample("rate", dist.LogNormal(0, 1))
        room = numpyro.sample("room", dist.LogNormal(2, 1))

        def growth(x, t, rate, room):
            return rate * x * (1 - x / room)

        path = odeint(growth, jnp.ones(()), times, rate, room, rtol=1e-5, atol=1e-5)
        numpyro.sample("y", dist.Normal(path, 0.5), obs=y)

    def solved(rate, room):
        return room / (1 + (room - 1) * np.exp(-rate * times))

    times = np.linspace(0, 10, 20)
    y = np.random.default_rng(0).normal(solved(0.8, 10), 0.5)
    rate, room = np.meshgrid(np.linspace(-0.7, 0.3, 200), np.linspace(2, 2.6, 200))
    residuals = y - solved(np.exp(rate)[..., None], np.exp(room)[..., None])
    log_density = -0.5 * (rate**2 + (room - 2) ** 2 + np.sum((residuals / 0.5) ** 2, -1))
    assert_matches(eg.sample(*eg.from_numpyro(model, times, y)), log_density, rate=rate, room=room)


def test_a_hilbert_space_gaussian_process_whose_spectrum_underflows_at_the_start():
    def model(x, y):
        alpha = numpyro.sample("alpha", dist.LogNormal(0, 0.5))
        length = numpyro.sample("length", dist.LogNormal(-1.5, 0.3))
        f = hsgp_squared_exponential(x, alpha, length, ell=1.3, m=15)
        numpyro.sample("y", dist.Normal(f, 0.5), obs=y)

    x = np.linspace(-1, 1, 40)
    y = np.random.default_rng(0).normal(np.sin(5 * x), 0.5)
    frequencies = np.pi * np.arange(1, 16) / 2.6
    basis = np.sin(frequencies * (x[:, None] + 1.3)) / 1.3**0.5

    @np.vectorize
    def log_density(alpha, length):
        decay = np.exp(-0.5 * (np.exp(length) * frequencies) ** 2)
        spectrum = np.exp(alpha + length) * (2 * np.pi) ** 0.5 * decay
        marginal = stats.multivariate_normal(cov=basis * spectrum @ basis.T + 0.25 * np.eye(40))
        return marginal.logpdf(y) - 0.5 * ((alpha / 0.5) ** 2 + ((length + 1.5) / 0.3) ** 2)

    alpha, length = np.meshgrid(np.linspace(-2.5, 2.5, 30), np.linspace(-3, 0, 30))
    fit = eg.sample(*eg.from_numpyro(model, x, y))
    assert_matches(fit, log_density(alpha, length), alpha=alpha, length=length)
