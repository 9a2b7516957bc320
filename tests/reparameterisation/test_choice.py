"""Which models are mapped, and how the map meets starts, modes and the rest of a run."""

from unittest.mock import Mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hierarchies import FUNNEL, NON_CENTRED, PARAMS, SCHOOLS, centred_prior, normal, school
from jax.scipy import stats
from known import LIMIT, moment_errors

import ergodica as eg
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.posterior.protocol import ClosedFormModel
from ergodica.reparameterisation import choice
from ergodica.reparameterisation.choice import reparameterised
from ergodica.warmup.newton import NeedsFloat64
from ergodica.warmup.strategy import Request

slow = pytest.mark.slow


def is_left_alone(model, data=None):
    posterior = AutodiffPosterior(model, data)
    try:
        request, _ = reparameterised(Request(posterior), np.zeros(posterior.dimension))
    except NeedsFloat64:  # as a centred hierarchy does before it is mapped
        return False
    return request.posterior is posterior


def by_callback(x):
    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.pure_callback(np.array, shape, x, vmap_method="expand_dims")


def by_loop(x):
    return jax.lax.while_loop(lambda y: (y != x).any(), lambda y: x, 0 * x)


@pytest.mark.parametrize("copied", [by_callback, pytest.param(by_loop, marks=slow)])
def test_a_funnel_with_only_a_first_derivative_is_left_as_it_was_written(copied):
    @jax.custom_vjp
    def energy(x):
        return copied(x) ** 2 / 2

    energy.defvjp(lambda x: (energy(x), x), lambda x, weight: (weight * copied(x),))

    def funnel(x):
        return normal(x[0], 0, 2) - energy(x[1:] / jnp.exp(x[0])).sum() - 3 * x[0]

    assert is_left_alone(eg.Density(funnel, eg.real(4)))


def test_a_ready_made_model_keeps_its_own_coordinates():
    """Off a CPU, a regression is differentiated like any other model."""

    class ReadyMade(ClosedFormModel):
        _posterior = None

    model = ReadyMade(NON_CENTRED.log_prior, NON_CENTRED.log_likelihood, PARAMS)
    assert is_left_alone(model, SCHOOLS)


@pytest.mark.parametrize("has_rows", [True, pytest.param(False, marks=slow)])
def test_a_mode_in_the_neck_does_not_hide_a_funnel(has_rows):
    """As BUGS's manual writes it, with a vague gamma prior on the precision."""
    rng, params = np.random.default_rng(0), PARAMS | {"theta": eg.real(100)}
    data = {"y": rng.normal(1, 1.1, 100), "se": np.ones(100), "school": np.arange(100)}

    def prior(p):
        top = normal(p["mu"], 0, 5) + stats.gamma.logpdf(p["tau"], 0.001, scale=1000.0)
        return top + normal(p["theta"], p["mu"], p["tau"] ** -0.5)

    if has_rows:
        assert not is_left_alone(eg.Model(prior, school, params), data)
    else:
        assert not is_left_alone(eg.Density(lambda p: prior(p) + school(p, data), params))


def test_a_centred_model_with_a_numpy_constant_changes_to_float64_after_one_search(monkeypatch):
    halves, search = np.array([0.5, 0.5]), Mock(wraps=choice.find_mode)
    monkeypatch.setattr(choice, "find_mode", search)

    def likelihood(p, row):
        return normal(row["y"], (p["theta"][row["school"]] * halves).sum(), row["se"])

    model = eg.Model(centred_prior, likelihood, PARAMS)
    settings = eg.sample(model, SCHOOLS, draws=10, warmup=0).settings
    assert settings.precision == "float64" and "theta" in settings.reparameterised
    assert search.call_count == 1


def test_each_chains_start_is_carried_into_the_new_coordinates():
    starts = np.random.default_rng(0).normal(0, 2, (40, 10))
    request = Request(AutodiffPosterior(NON_CENTRED, SCHOOLS), chains=40, starts=starts)
    request, _ = reparameterised(request, np.zeros(10))
    assert len(request.posterior.tails.places) and abs(request.starts - starts).max() > 1
    np.testing.assert_allclose(request.posterior.target.theta(request.starts), starts, atol=1e-3)


@slow
def test_a_second_mode_of_a_latent_coordinate_is_found_a_hundred_sd_away():
    def density(p):
        wells = jnp.logaddexp(normal(p["u"][0], 0, 0.05), 4 + normal(p["u"][0], 5, 0.05))
        return normal(p["v"]) + normal(p["u"], 0, jnp.exp(p["v"])) + wells

    v = np.linspace(-8, 8, 2000)
    variance = np.exp(2 * v) + 0.05**2
    near, far = (np.sum(np.exp(-(v**2 + u**2 / variance) / 2) / variance**0.5) for u in (0, 5))
    share = 1 / (1 + near / (far * np.exp(4)))
    fit = eg.sample(eg.Density(density, {"v": eg.real(), "u": eg.real(4)}))
    assert fit.verdict.ok and fit.settings.reparameterised
    is_far = fit.draws["u"][..., 0] > 2.5
    assert moment_errors(is_far, share, (share * (1 - share)) ** 0.5) < LIMIT


@slow
def test_the_evidence_of_a_funnel():
    value, se = eg.log_evidence(eg.sample(FUNNEL), FUNNEL)
    assert abs(value) < LIMIT * se < 1
