"""Each scheme's own stationary law, worked out from `step` with no Monte Carlo error."""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss, hermevander
from samplers.unadjusted import TABLE, bump, by_coordinate, matrix, ramp, step_with_noise
from scipy.linalg import solve_discrete_lyapunov
from scipy.special import factorial

import ergodica as eg

KEY = jax.random.key(0)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def flat_step(sampler, z, gradient, noise):
    """A step of z = (theta, r), or of theta alone."""
    state = sampler.init(KEY, z[: noise.size])
    state = state._replace(auxiliary=dict.fromkeys(state.auxiliary, z[noise.size :]))
    state, _ = step_with_noise(sampler, state, gradient, noise)
    return jnp.concatenate([state.position, *state.auxiliary.values()])


@partial(jax.jit, static_argnames="size")
def linearised(sampler, size):
    zeros = jnp.zeros(size), jnp.zeros(size * (1 + len(sampler.recipe.auxiliaries)))
    return jax.jacfwd(partial(flat_step, sampler), (0, 1, 2))(zeros[1], zeros[0], zeros[0])


def stationary_covariance(sampler, precision=1.0, gradient_noise=0.0):
    """Theta's covariance on a normal target, from the discrete Lyapunov equation."""
    precision = np.atleast_2d(precision)
    size = len(precision)
    by_state, by_gradient, by_noise = map(np.array, linearised(sampler, size))
    by_state[:, :size] -= by_gradient @ precision
    injected = by_noise @ by_noise.T + np.dot(by_gradient, gradient_noise) @ by_gradient.T
    return solve_discrete_lyapunov(by_state, injected)[:size, :size].squeeze()


# On N(0, 1), at (h, V) = (0.1, 0), (0.4, 0), (0.1, 4) and (0.4, 4).
VARIANCES = [
    (eg.sgld, "euler", False, [1.05263, 1.25, 1.26316, 2.25]),
    (eg.sgld, "euler", True, [1.05263, 1.25, 1.05263, 1.25]),
    (eg.sghmc, "euler", False, [1.11403, 1.74603, 1.33683, 3.14286]),
    (eg.sghmc, "euler", True, [1.11403, 1.74603, 1.11403, 1.74603]),
    (eg.sghmc, "symplectic", False, [1.00264, 1.05263, 1.20317, 1.89474]),
    (eg.sghmc, "symplectic", True, [1.00264, 1.05263, 1.00264, 1.05263]),
    (eg.sghmc, "splitting", False, [1, 1, 1.20067, 1.84441]),
]


@pytest.mark.parametrize(("build", "integrator", "corrected", "expected"), VARIANCES)
def test_exact_variances(build, integrator, corrected, expected):
    found = []
    for step, noise in [(0.1, 0.0), (0.4, 0.0), (0.1, 4.0), (0.4, 4.0)]:
        sampler = build(step, integrator=integrator, noise_estimate=noise if corrected else None)
        found.append(stationary_covariance(sampler, gradient_noise=noise))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("integrator", ["euler", "symplectic", "splitting"])
@pytest.mark.parametrize("friction", [0.1, 1.0, 10.0])
def test_variance_tends_to_one_at_any_friction(friction, integrator):
    sampler = eg.sghmc(1e-5, friction=friction, integrator=integrator)
    assert stationary_covariance(sampler) == pytest.approx(1, abs=2e-4)  # Euler adds h/friction


@pytest.mark.parametrize(
    "friction", [matrix(3), np.outer([1, 0, 2], [1, 0, 2]) + np.diag([1, 0, 0])]
)
def test_splitting_is_exact_on_any_normal(friction):
    recipe = eg.Recipe(
        kinetic={"r": eg.gaussian(ramp(0.7, 3))},
        diffusion=lambda z: {"r": friction},
        curl=lambda z: {("r", "theta"): np.triu(matrix(3))},
    )
    sampler = eg.from_recipe(recipe, 0.4, temperature=1.7, integrator="splitting")
    precision = np.diag([1.0, 2.0, 0.5]) + 0.4
    expected = 1.7 * np.linalg.inv(precision)
    np.testing.assert_allclose(stationary_covariance(sampler, precision), expected, atol=1e-9)


NOISY = {
    "sgld": partial(eg.sgld, metric=matrix(3)),
    "sghmc": partial(eg.sghmc, friction=ramp(1.4, 3), mass=0.7),
    "sgrhmc": partial(eg.sgrhmc, metric=matrix(3)),
}
NOISE = np.array([[2.0, 1.0, 0.0], [1.0, 3.0, -1.0], [0.0, -1.0, 1.0]])


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "sghmc")) for name in NOISY]
)
def test_a_dense_noise_estimate_cancels_the_noise(name):
    plain, corrected = NOISY[name](0.1), NOISY[name](0.1, noise_estimate=NOISE)
    expected = stationary_covariance(plain, np.eye(3))
    assert abs(stationary_covariance(plain, np.eye(3), NOISE) - expected).max() > 0.05
    found = stationary_covariance(corrected, np.eye(3), NOISE)
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_noise_estimate_makes_the_splitting_second_order_or_better():
    def bias(step):
        sampler = NOISY["sghmc"](step, noise_estimate=NOISE, integrator="splitting")
        return abs(stationary_covariance(sampler, np.eye(3), NOISE) - np.eye(3)).max()

    assert np.log2(bias(0.1) / bias(0.05)) > 1.9


def test_a_fixed_metric_recovers_very_different_variances():
    variances = np.array([0.01, 100.0])
    sampler = eg.sgld(0.1, metric=1 / variances)
    found = stationary_covariance(sampler, np.diag(1 / variances))
    np.testing.assert_allclose(found, np.diag(variances) * 2 / (2 - 0.1), atol=1e-9)


def log_density(theta):
    return -0.5 * theta**2 + 0.4 * jnp.sin(theta + 1)


@jax.jit
def moved(sampler, nodes):
    def move(node):
        return flat_step(sampler, node[:-1], jax.grad(log_density)(node[0])[None], node[-1:])

    return jax.vmap(move)(nodes)


def normal_quadrature(*orders):
    rules = [hermegauss(order) for order in orders]
    nodes = np.stack(np.meshgrid(*(x for x, _ in rules)), -1).reshape(-1, len(orders))
    weights = np.prod(np.meshgrid(*(w / w.sum() for _, w in rules)), axis=0)
    return nodes, weights.ravel()


def hermite_basis(z, degree=24):
    """Orthonormal polynomials of each row, of which the third is (z₀² − 1)/√2."""
    first, *rest = (hermevander(x, degree) / np.sqrt(factorial(range(degree + 1))) for x in z.T)
    return (rest[0][:, :, None] * first[:, None]).reshape(len(z), -1) if rest else first


def bias_of_second_moment(sampler):
    """The chain's law is a Hermite series times a normal: solve for the one that a step keeps."""
    nodes, weights = normal_quadrature(*[40] * (1 + len(sampler.recipe.auxiliaries)), 6)
    before, after = hermite_basis(nodes[:, :-1]), hermite_basis(np.asarray(moved(sampler, nodes)))
    change = (after - before).T @ (weights[:, None] * before)
    series = np.linalg.solve(change[1:, 1:], -change[1:, 0])
    grid = np.linspace(-10, 10, 401)
    density = np.exp(np.asarray(log_density(grid)))
    return 1 + np.sqrt(2) * series[1] - np.average(grid**2, weights=density)


CURL_OF_MOMENTUM = eg.Recipe(
    kinetic={"r": eg.gaussian()},
    diffusion=lambda z: {"r": 1.4},
    curl=lambda z: {("r", "theta"): bump(z["theta"] / 2) * bump(z["r"] / 2)},
)
SCHEMES = {
    "sgld": eg.sgld,
    "sgrld": partial(eg.sgrld, metric=lambda theta: by_coordinate(theta / 2)),
    "sghmc": partial(eg.sghmc, friction=1.4),
    "sgrhmc": partial(eg.sgrhmc, metric=lambda theta: by_coordinate(theta / 2)),
    "curl-of-momentum": partial(eg.from_recipe, CURL_OF_MOMENTUM),
}


@pytest.mark.parametrize(
    ("name", "integrator", "order"),
    [
        ("sgld", "euler", 1),
        ("sgrld", "euler", 1),
        ("sghmc", "euler", 1),
        ("sghmc", "splitting", 2),
        ("sgrhmc", "euler", 1),
        ("sgrhmc", "symplectic", 1),
        ("sgrhmc", "splitting", 2),
        ("curl-of-momentum", "splitting", 2),
    ],
)
def test_the_order_of_the_bias(name, integrator, order):
    sampler = SCHEMES[name](0.01, integrator=integrator)
    coarse, fine = (bias_of_second_moment(replace(sampler, step_size=h)) for h in (0.02, 0.01))
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.1)


@pytest.mark.parametrize(
    "name", ["sgnht", pytest.param("relativistic_sgnht-joint", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(("integrator", "order"), [("symplectic", 1), ("splitting", 2)])
def test_the_order_of_a_thermostats_path(name, integrator, order):
    """With no friction there is no noise. From the mode, the opening half kick is zero."""
    sampler = TABLE[name].build(3)(0.1, friction=0.0, temperature=1.7, integrator=integrator)

    @jax.jit
    def end(steps):
        def move(_, state):
            return replace(sampler, step_size=1 / steps).step(KEY, state, -(state.position**3))[0]

        state = sampler.init(KEY, jnp.zeros(3))
        state = state._replace(auxiliary=state.auxiliary | {"r": jnp.array([1.0, -2.0, 0.5])})
        return jax.lax.fori_loop(0, steps, move, state).position

    coarse, fine = np.linalg.norm(np.diff([end(2000 * 2**k) for k in range(3)], axis=0), axis=1)
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.1)
