"""Long runs of many independent chains, judged in Monte Carlo standard errors."""

from dataclasses import replace
from functools import cache

import jax.numpy as jnp
import numpy as np
import pytest
from samplers.unadjusted import TABLE, best_integrator, cases, chain_means, excess_error

import ergodica as eg

LIMIT = 4.5  # standard errors
CHAINS = 64
QUICK = ["sgrld", "sghmc", "sgnht", "relativistic_sghmc"]
STEPS = {"euler": 0.02, "symplectic": 0.02, "splitting": 0.1}


@cache
def correlated_normal(size):
    """Its score, and a statistic whose mean is (0, T·I), flattened."""
    whiten = np.linalg.cholesky(np.diag(np.linspace(0.6, 1.0, size)) + 0.8 / size).T

    def statistic(state):
        white = whiten @ state.position
        return jnp.concatenate([white, jnp.outer(white, white).ravel()])

    return {"score": lambda theta: -(whiten.T @ whiten) @ theta, "statistic": statistic}


def built(name, size, integrator, **options):
    return TABLE[name].build(size)(STEPS[integrator], integrator=integrator, **options)


def run_from_three(sampler, size, warmup, duration, chains):
    steps = [round(time / sampler.step_size) for time in (warmup, duration)]
    return chain_means(
        sampler, jnp.full(size, 3.0), *steps, chains=chains, **correlated_normal(size)
    )


def error_on_a_normal(sampler, size, temperature, chains=CHAINS):
    """Rates here are about 2, so a scheme of order p is biased by up to about (2h)ᵖ."""
    means = run_from_three(sampler, size, 50, 100, chains)
    expected = np.concatenate([np.zeros(size), temperature * np.eye(size).ravel()])
    bias = (2 * sampler.step_size) ** (2 if sampler.integrator == "splitting" else 1)
    return excess_error(means, expected, bias * temperature)


@pytest.mark.parametrize(
    ("name", "integrator"),
    cases(lambda name, integrator: integrator == best_integrator(name) and name in QUICK),
)
def test_moments_at_several_temperatures(name, integrator):
    sampler = built(name, 3, integrator)
    for temperature in (0.4, 1.7):
        assert error_on_a_normal(replace(sampler, temperature=temperature), 3, temperature) < LIMIT
    assert abs(run_from_three(replace(sampler, temperature=0.0), 3, 100, 1, CHAINS)).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "integrator"),
    cases(lambda name, integrator: (name, integrator) == ("sgnht", "symplectic")),
)
def test_chains_started_at_three_reach_a_ten_dimensional_normal(name, integrator):
    sampler = built(name, 10, integrator)
    assert error_on_a_normal(sampler, 10, 1.0, chains=CHAINS // 2) < LIMIT


def test_the_moments_test_sees_a_wrong_temperature():
    sampler = built("sghmc", 3, "splitting", temperature=1.2)
    assert error_on_a_normal(sampler, 3, 1.0) > LIMIT


@pytest.mark.parametrize(
    ("name", "chains"),
    [("sgrld", CHAINS), pytest.param("sgrhmc", 4 * CHAINS, marks=pytest.mark.slow)],
)
def test_the_moments_test_sees_a_missing_correction(name, chains):
    """Without Γ, SGRHMC is only half as wrong as SGRLD, so it takes four times the chains."""
    sampler = built(name, 3, "symplectic")
    naive = replace(sampler, recipe=replace(sampler.recipe, correction=lambda z: {}))
    assert error_on_a_normal(sampler, 3, 1.0, chains) < LIMIT
    assert error_on_a_normal(naive, 3, 1.0, chains) > LIMIT


def standard_score(theta):
    return -theta


def squares(state):
    return state.position**2


def second_moments(sampler, start, warmup, steps, score=standard_score, chains=2000):
    return chain_means(sampler, start, warmup, steps, score=score, statistic=squares, chains=chains)


def test_a_langevin_step_on_a_flat_density_has_variance_two_h_t():
    for step, temperature in [(0.01, 1.0), (0.3, 1.0), (0.3, 2.5)]:
        sampler = eg.sgld(step, temperature=temperature)
        moves = second_moments(sampler, jnp.zeros(2), 0, 1, jnp.zeros_like, chains=20_000)
        assert excess_error(moves, 2 * step * temperature) < LIMIT
        assert excess_error(moves, 2.2 * step * temperature) > LIMIT


@pytest.mark.parametrize(
    ("build", "power"), [pytest.param(eg.sgrld, 1.0, marks=pytest.mark.slow), (eg.sgrhmc, 0.5)]
)
def test_a_naive_sampler_lands_on_the_target_times_a_power_of_the_metric(build, power):
    def metric(theta):
        return 1 / (1.5 * (theta**2 / 2 + 0.5) ** 0.5)

    grid = np.linspace(-10, 10, 2001)
    wrong = np.average(grid**2, weights=np.exp(-(grid**2) / 2) * metric(grid) ** power)
    sampler = build(0.01, metric=metric)
    naive = replace(sampler, recipe=replace(sampler.recipe, correction=lambda z: {}))
    moments = second_moments(naive, jnp.zeros(1), 1000, 3000, chains=600)
    assert excess_error(moments, wrong, bias=0.02) < LIMIT < excess_error(moments, 1, bias=0.02)


def test_a_moving_metric_recovers_very_different_variances_only_with_the_correction():
    variances = np.array([0.01, 100.0])

    def error(sampler):
        moments = second_moments(sampler, jnp.zeros(2), 1000, 3000, lambda x: -x / variances, 500)
        return [excess_error(moments[:, i] / variances[i], 1, bias=0.02) for i in range(2)]

    sampler = eg.sgrld(0.01, metric=lambda x: eg.elementwise(1 / (variances + x**2 / 2)))
    naive = replace(sampler, recipe=replace(sampler.recipe, correction=lambda z: {}))
    assert max(error(sampler)) < LIMIT < min(error(naive))


@pytest.mark.parametrize(
    ("every", "integrator"),
    [
        (1, "symplectic"),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                (1, "euler"),
                (1, "splitting"),
                (4, "euler"),
                (4, "symplectic"),
                (4, "splitting"),
            ]
        ),
    ],
)
def test_redraws_alone_hold_the_temperature(every, integrator):
    """With no friction, a chain that starts at rest at the mode moves only by its redraws."""
    options = {"temperature": 1.7, "integrator": integrator, "redraw_every": every}
    sampler = eg.sghmc(0.1, friction=0.0, mass=0.7, **options)
    moments = second_moments(sampler, jnp.zeros(2), 1000, 2000, chains=100)
    bias = 1.7 * every * 0.1**2 / 0.7  # the energy that Euler's steps gain between redraws
    assert excess_error(moments, 1.7, bias * (1 + (integrator == "euler"))) < LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("integrator", ["symplectic", "splitting"])
def test_a_thermostat_absorbs_unknown_gradient_noise(integrator):
    def run(build):
        sampler = build(0.02, integrator=integrator)
        return chain_means(
            sampler,
            jnp.zeros(4),
            2000,
            3000,
            score=standard_score,
            statistic=squares,
            chains=CHAINS,
            gradient_noise=50.0,
        )

    assert excess_error(run(eg.sgnht), 1, bias=0.04) < LIMIT
    assert excess_error(run(eg.sghmc), 1 + 0.02 * 50 / 2, bias=0.04) < LIMIT
