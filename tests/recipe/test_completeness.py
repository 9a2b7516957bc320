"""`recover_curl` gives back the Q that a drift was made from."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import solve_continuous_lyapunov

import ergodica as eg

TURN = np.array([[0.0, 1.0], [-1.0, 0.0]])


def normal(z):
    return -0.5 * z @ z


def from_curl(log_density, curl, diffusion=lambda z: jnp.eye(z.size)):
    def drift(z):
        def whole(z):
            return diffusion(z) + curl(z)

        return whole(z) @ jax.grad(log_density)(z) + jnp.einsum("ijj->i", jax.jacfwd(whole)(z))

    return log_density, drift, diffusion


@settings(max_examples=3)
@given(size=st.integers(1, 12), seed=st.integers(0, 2**16))
def test_a_linear_drift_gives_a_sigma_minus_d(size, seed):
    rng = np.random.default_rng(seed)
    rates, noise = rng.normal(size=(2, size, size))
    rates += (0.3 - np.linalg.eigvals(rates).real.min()) * np.eye(size)
    diffusion, centre = noise @ noise.T, 10 * rng.normal(size=size)
    covariance = solve_continuous_lyapunov(rates, 2 * diffusion)
    precision = np.linalg.inv(covariance)
    found = eg.recover_curl(
        lambda z: -0.5 * (z - centre) @ precision @ (z - centre),
        lambda z: -rates @ (z - centre),
        lambda z: diffusion,
        centre[None],
    )
    np.testing.assert_allclose(found, [rates @ covariance - diffusion], atol=1e-8)


def test_float32_constants_and_unequal_scales_still_give_a_constant():
    scales = np.array([0.01, 1.0, 100.0])
    precision = np.linalg.inv((np.eye(3) + 2) * np.outer(scales, scales))
    curl = np.array([[0, 1, 0], [-1, 0, 2], [0, -2, 0]]) * np.outer(scales, scales)
    rates, precision = jnp.asarray((np.diag(scales**2) + curl) @ precision), jnp.asarray(precision)
    dynamics = (lambda z: -0.5 * z @ precision @ z, lambda z: -rates @ z, lambda z: scales**2)
    found = eg.recover_curl(*dynamics, [np.zeros(3), scales])
    np.testing.assert_allclose((found - curl) / np.outer(scales, scales), 0, atol=1e-5)


def test_sghmc_gives_its_own_curl_on_any_target():
    dynamics = eg.flat_dynamics(eg.sghmc(mass=0.7), lambda x: -jnp.sum(x**4) + x[0] * x[1])
    found = eg.recover_curl(*dynamics, np.random.default_rng(0).normal(size=(3, 4)))
    np.testing.assert_allclose(found, 3 * [np.kron(-TURN, np.eye(2))], atol=1e-10)


TARGETS = {
    "normal": normal,
    "banana": lambda z: -(z[0] ** 4) / 10 - (4 * (z[1] + 1.2) - z[0] ** 2) ** 2 / 2,
    "two modes": lambda z: jnp.logaddexp(normal(z - 6), normal(z + 6)),
    "heavy tails": lambda z: -3 * jnp.log1p(z @ z),
    "narrow and far": lambda z: normal((z - 100) / 0.01),
}


@pytest.mark.parametrize(
    "target",
    [pytest.param(name, marks=[pytest.mark.slow] * (name != "banana")) for name in TARGETS],
)
def test_any_drift_in_two_dimensions_far_into_the_tails(target):
    def strength(z):
        return 1 + z[0] / 2 + jnp.tanh(z[0] - z[1])

    points = np.stack(np.meshgrid([-12, -2, 0, 1.5], [-3, 0, 0.5, 10]), -1).reshape(-1, 2)
    points = 100 + points / 100 if target == "narrow and far" else points
    dynamics = from_curl(
        TARGETS[target], lambda z: strength(z) * TURN, lambda z: jnp.diag(2 + jnp.tanh(z))
    )
    expected = [float(strength(point)) * TURN for point in points]
    np.testing.assert_allclose(eg.recover_curl(*dynamics, points), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.slow
def test_in_more_dimensions_the_curl_reproduces_the_drift():
    """The thermostat's own Q is one of many, so check the equation, by finite differences."""
    log_density, drift, diffusion = eg.flat_dynamics(eg.sgnht(), normal)
    point, moves = np.array([0.8, -1.1, 1.7]), 1e-4 * np.eye(3)
    curls = eg.recover_curl(
        log_density, drift, diffusion, [point, *(point + moves), *(point - moves)]
    )
    divergence = np.einsum("jij->i", curls[1:4] - curls[4:]) / 2e-4
    rebuilt = (diffusion(point) + curls[0]) @ jax.grad(log_density)(point) + divergence
    np.testing.assert_allclose(curls, -curls.mT)
    np.testing.assert_allclose(rebuilt, drift(point), atol=1e-5)


@pytest.mark.slow
def test_in_more_dimensions_the_origin_is_refused():
    with pytest.raises(eg.SettingError, match="origin"):
        eg.recover_curl(*eg.flat_dynamics(eg.sgnht(), normal), np.zeros((1, 3)))


@pytest.mark.parametrize(
    ("drift", "point", "message"),
    [
        (lambda z: -1.01 * z, [1.0, 1.0], "not leave this density stationary"),  # R = 0 just there
        (lambda z: -z + jnp.exp(z**2 / 2), [0.5], "carries a current"),
        (lambda z: -z + jnp.exp(z @ z / 2), [0.5, 0.0], "vanish at infinity"),
        (lambda z: jnp.sqrt(z), [-1.0], r"not finite at \[-1"),
    ],
)
def test_dynamics_with_no_curl_are_refused(drift, point, message):
    with pytest.raises(eg.SettingError, match=message):
        eg.recover_curl(normal, drift, lambda z: 1.0, [point])
