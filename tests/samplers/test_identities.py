"""What holds exactly: stationarity, the papers' updates, and the speed limit."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from samplers.unadjusted import (
    FRICTION,
    LIMIT,
    MASS,
    TABLE,
    bump,
    cases,
    dense,
    matrix,
    names,
    ramp,
    step_with_noise,
)

import ergodica as eg

SIZE, STEP, TEMPERATURE = 3, 0.1, 1.7
KEY = jax.random.key(0)


def log_density(theta):
    return -jnp.sum(theta**4) / 4 - jnp.sum(theta) ** 2 / 2 + theta[0]


def points(width):
    return np.random.default_rng(0).normal(size=(20, width))


@pytest.mark.parametrize("name", names(TABLE))
def test_the_fokker_planck_residual_is_zero(name):
    sampler = TABLE[name].build(SIZE)(temperature=TEMPERATURE)
    width = sum(int(np.prod(shape)) for shape in sampler.recipe.shapes(SIZE).values())
    residuals = eg.check_stationary(*eg.flat_dynamics(sampler, log_density), points(width))
    np.testing.assert_allclose(residuals, 0, atol=1e-10)


# Each update returns the drift of every variable and the noise's D, as the papers write them.


def divergence_of(field):
    def divergence(x):
        moves = 1e-5 * np.eye(SIZE)
        return sum((field(x + move) - field(x - move)) @ move for move in moves) / 2e-10

    return divergence


def langevin(metric):
    def inverse(theta):
        return np.linalg.inv(metric(theta))

    def update(g, theta):
        correction = TEMPERATURE * divergence_of(inverse)(theta)
        return {"theta": -inverse(theta) @ g + correction}, inverse(theta)

    return update


def hamiltonian(velocity, friction):
    def update(g, theta, r):
        return {"theta": velocity(r), "r": -g - friction * velocity(r)}, friction * np.eye(SIZE)

    return update


def riemannian_hamiltonian(g, theta, r):
    def root(theta):
        return np.diag(np.asarray(bump(theta)) ** -0.5)

    friction = FRICTION * root(theta) ** 2
    force = -root(theta) @ g + TEMPERATURE * divergence_of(root)(theta) - friction @ r
    return {"theta": root(theta) @ r, "r": force}, friction


def thermostat(moving_mass, limit):
    def update(g, theta, r, xi):
        mass = moving_mass(r)
        heat = np.mean(r**2 * (mass**-2 + TEMPERATURE * mass**-3 / limit**2) - TEMPERATURE / mass)
        return {"theta": r / mass, "r": -g - xi * r / mass, "xi": heat}, FRICTION * np.eye(SIZE)

    return update


def separable(r):
    return np.sqrt(MASS**2 + (r / LIMIT) ** 2)


def joint(r):
    return np.sqrt(MASS**2 + r @ r / (2 * LIMIT) ** 2)


UPDATES = {
    "sgld": langevin(lambda theta: np.eye(SIZE)),
    "sgld-dense": langevin(lambda theta: matrix(SIZE)),
    "sgrld": langevin(lambda theta: np.diag(bump(theta))),
    "sgrld-dense": langevin(dense),
    "sghmc": hamiltonian(lambda r: r / ramp(MASS, SIZE)[::-1], ramp(FRICTION, SIZE)),
    "sgnht": thermostat(lambda r: MASS, np.inf),
    "sgrhmc": riemannian_hamiltonian,
    "relativistic_sghmc": hamiltonian(lambda r: r / separable(r), FRICTION),
    "relativistic_sghmc-joint": hamiltonian(lambda r: r / joint(r), FRICTION),
    "relativistic_sgnht": thermostat(separable, LIMIT),
    "relativistic_sgnht-joint": thermostat(joint, 2 * LIMIT),
}


@pytest.mark.parametrize("name", names(UPDATES))
def test_an_euler_step_is_the_papers_update(name):
    sampler = TABLE[name].build(SIZE)(STEP, temperature=TEMPERATURE, integrator="euler")
    rng = np.random.default_rng(0)
    z = {name: rng.normal(size=shape) for name, shape in sampler.recipe.shapes(SIZE).items()}
    g = rng.normal(size=SIZE)

    def moved(noise):
        state = sampler.init(KEY, noise)._replace(position=z["theta"])
        state = state._replace(auxiliary={name: jnp.asarray(z[name]) for name in state.auxiliary})
        state, _ = step_with_noise(sampler, state, -g, noise)
        return ({"theta": state.position} | state.auxiliary,) * 2

    with jax.enable_x64():
        factors, new = jax.device_get(jax.jit(jax.jacfwd(moved, has_aux=True))(np.zeros(SIZE)))
        drift, diffusion = UPDATES[name](g, **z)
    for variable in z:
        np.testing.assert_allclose(new[variable], z[variable] + STEP * drift[variable], atol=1e-8)
    factor = factors.get("r", factors["theta"])
    np.testing.assert_allclose(factor @ factor.T, 2 * STEP * TEMPERATURE * diffusion, atol=1e-8)


@pytest.mark.usefixtures("float64")
def test_a_symplectic_step_moves_theta_and_the_thermostat_with_the_new_momentum():
    sampler, gradient = eg.sgnht(STEP, friction=0.0, mass=MASS), np.array([1.0, -2.0, 3.0])
    state, info = jax.jit(sampler.step)(KEY, sampler.init(KEY, jnp.zeros(SIZE)), gradient)
    velocity = STEP * gradient / MASS
    np.testing.assert_allclose(state.position, STEP * velocity, rtol=1e-5)
    assert state.auxiliary["xi"] == pytest.approx(STEP * (np.mean(velocity**2) - 1 / MASS))
    assert info["kinetic_temperature"] == pytest.approx(MASS * np.mean(velocity**2))


@pytest.mark.parametrize(
    ("name", "integrator"),
    [
        case
        for case in cases(
            lambda name, integrator: (
                (integrator == "splitting") == ("joint" in name) and integrator != "euler"
            )
        )
        if "relativistic" in case.values[0]
    ],
)
def test_no_relativistic_move_exceeds_step_times_speed_limit(name, integrator):
    sampler = TABLE[name].build(SIZE)(STEP, integrator=integrator)
    order, bound = (2, STEP * 2 * LIMIT) if "joint" in name else (np.inf, STEP * LIMIT)

    def move(state, given):
        state, _ = sampler.step(given[0], state._replace(position=jnp.zeros(SIZE)), given[1])
        return state, state.position

    gradients = points(SIZE) * np.logspace(0, 12, 20)[:, None]
    inputs = (jax.random.split(KEY, 40), np.concatenate([gradients, gradients[::-1]]))
    _, moves = jax.lax.scan(move, jax.jit(partial(sampler.init, KEY))(jnp.zeros(SIZE)), inputs)
    assert np.linalg.norm(moves, order, axis=1).max() == pytest.approx(bound, rel=1e-6)
