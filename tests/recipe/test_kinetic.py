"""Kinetic energies: their derivatives, their exact draw and their exact partial refresh."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import ergodica as eg
from ergodica.recipe.variates import inverse_gaussian

COUNT = 20_000
FALSE_ALARM = 1e-4
KEYS = jax.random.split(jax.random.key(0), COUNT)

# Mass, speed limit and temperature: ordinary, nearly Newtonian, and nearly massless.
SETTINGS = [(0.7, 1.6, 0.3), (2.0, 0.5, 4.0), (1e3, 1e4, 0.5), (1e-4, 1e-3, 2.0), (1e-6, 1e3, 1.5)]


@pytest.mark.parametrize(
    "kinetic",
    [
        eg.gaussian(np.array([0.5, 1.0, 3.0])),
        eg.relativistic(np.array([0.5, 1.0, 3.0]), np.array([2.0, 0.3, 1.0])),
        eg.relativistic(0.7, 1.6, separable=False),
    ],
)
def test_velocity_and_laplacian_are_derivatives_of_the_energy(kinetic):
    @jax.jit
    def errors(p):
        velocity, laplacian = jax.grad(kinetic.energy)(p), jnp.trace(jax.hessian(kinetic.energy)(p))
        return jnp.append(kinetic.velocity(p) - velocity, kinetic.laplacian(p) - laplacian)

    for momentum in [[0.0, 0.0, 0.0], [1.0, -0.3, 40.0]]:  # the second has p = ±mc
        np.testing.assert_allclose(errors(jnp.array(momentum)), 0, atol=1e-5)


def test_a_high_speed_limit_gives_newtons_energy_without_cancelling():
    assert eg.relativistic(2.0, 1e6).energy(jnp.array([1.0, 3.0])) == pytest.approx(2.5)


def radius_fit(momenta, mass, limit, temperature):
    """The Kolmogorov-Smirnov p-value of |p| against the density r^(d − 1)·exp(−K(r)/T)."""
    radii, size = np.linalg.norm(np.asarray(momenta, float), axis=1), momenta.shape[1]
    grid = np.linspace(0, 3 * radii.max(), 20_001)
    energy = grid**2 / (np.hypot(mass, grid / limit) + mass)
    density = (grid / grid[-1]) ** (size - 1) * np.exp(-energy / temperature)
    mass_below = integrate.cumulative_trapezoid(density, initial=0)
    return stats.kstest(radii, partial(np.interp, xp=grid, fp=mass_below / mass_below[-1])).pvalue


@partial(jax.jit, static_argnames=["size", "separable"])
def drawn_and_refreshed(mass, limit, temperature, size, separable):
    """Exact draws, and the same after five steps in which nothing acts but friction and noise."""
    kinetic = eg.relativistic(mass, limit, separable=separable)
    friction = mass + temperature / limit**2  # about the moving mass, so a step forgets 40%
    recipe = eg.Recipe(kinetic={"r": kinetic}, diffusion=lambda z: {"r": friction})
    sampler = eg.from_recipe(recipe, 0.5, temperature=temperature, integrator="splitting")

    def chain(key):
        def move(count, state):
            return sampler.step(jax.random.fold_in(key, count), state, jnp.zeros(size))[0]

        drawn = kinetic.draw(jax.random.fold_in(key, 5), jnp.zeros(size), temperature)
        state = sampler.init(key, jnp.zeros(size))._replace(auxiliary={"r": drawn})
        return drawn, jax.lax.fori_loop(0, 5, move, state).auxiliary["r"]

    return jax.vmap(chain)(KEYS)


@pytest.mark.parametrize(
    ("size", "separable"),
    [
        (3, False),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [(1, False), (20, False), (3, True)]
        ),
    ],
)
def test_the_draw_and_the_refresh_have_the_exact_law(size, separable):
    for mass, limit, temperature in SETTINGS:
        drawn, refreshed = map(
            np.asarray, drawn_and_refreshed(mass, limit, temperature, size, separable)
        )
        assert 0.01 < stats.spearmanr(drawn[:, 0], refreshed[:, 0]).statistic < 0.9
        for momenta in (drawn, refreshed):
            momenta = momenta.reshape(-1, 1) if separable else momenta
            assert radius_fit(momenta, mass, limit, temperature) > FALSE_ALARM
            assert radius_fit(momenta, mass, limit, 1.15 * temperature) < FALSE_ALARM
            assert stats.binomtest((momenta > 0).sum(), momenta.size).pvalue > FALSE_ALARM


def test_a_joint_draw_has_a_uniform_direction():
    drawn = np.asarray(drawn_and_refreshed(*SETTINGS[0], 3, False)[0])
    heights = drawn.sum(1) / np.sqrt(3) / np.linalg.norm(drawn, axis=1)  # uniform, by Archimedes
    assert stats.kstest(heights, stats.uniform(-1, 2).cdf).pvalue > FALSE_ALARM


def test_at_zero_temperature_a_draw_is_at_rest():
    assert not np.any(drawn_and_refreshed(0.7, 1.6, 0.0, 3, False))


@pytest.mark.parametrize("variance", [1e-4, 1.0, 1e6])
def test_inverse_gaussian_draws_at_any_variance(variance):
    draws = jax.jit(inverse_gaussian)(
        jax.random.normal(KEYS[0], COUNT), jax.random.uniform(KEYS[1], COUNT), variance
    )
    law = stats.invgauss(variance, scale=1 / variance)
    assert stats.kstest(np.asarray(draws, float), law.cdf).pvalue > FALSE_ALARM
