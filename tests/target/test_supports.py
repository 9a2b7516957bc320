import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree

import ergodica as eg
from ergodica.target.space import Space

SUPPORTS = [
    eg.real(2, 3),
    eg.positive(),
    eg.interval(-1, 3, 2),
    eg.simplex(2, 4),
    eg.ordered(2, 3),
]


@pytest.mark.parametrize("support", SUPPORTS, ids=lambda support: type(support).__name__)
@given(seed=st.integers(0, 2**32))
def test_a_support_is_a_bijection_with_the_right_jacobian(support, seed):
    free = 2 * np.random.default_rng(seed).normal(size=support.free_shape)
    with jax.enable_x64():
        value, log_jacobian, slopes = _mapped(support, free)
    np.testing.assert_allclose(support.unconstrain(np.asarray(value)), free, atol=1e-8)
    assert float(log_jacobian) == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-8)


@jax.jit(static_argnums=0)
def _mapped(support, free):
    def independent_entries(free):
        value = support.constrain(free)[0]
        return value if value.shape == free.shape else value[..., :-1]

    slopes = jax.jacobian(independent_entries)(free).reshape(free.size, free.size)
    return *support.constrain(free), slopes


def test_a_tiny_share_of_a_simplex_is_not_clipped():
    value, _ = eg.simplex(3).constrain(jnp.array([0.0, 40.0]))
    assert float(value[2]) == pytest.approx(np.exp(-40) * 2 / 3, rel=1e-4)


def test_theta_is_in_ravel_pytree_order_and_arrays_are_starts():
    params = {"layer": {"w": np.arange(4.0).reshape(2, 2), "b": np.array([7])}, "a": 5.0}
    space = Space.of(params)
    theta = space.start(params)
    np.testing.assert_array_equal(theta, [5, 7, 0, 1, 2, 3])
    np.testing.assert_array_equal(ravel_pytree(space.constrain(jnp.asarray(theta))[0])[0], theta)
    assert space.coordinate_names()[:3] == ["a", "layer.b[0]", "layer.w[0, 0]"]


@pytest.mark.parametrize(
    ("support", "value", "message"),
    [
        (eg.positive(), -1.0, "`p` must be positive"),
        (eg.interval(0, 1), 1.0, "`p` must be strictly between 0 and 1"),
        (eg.simplex(3), [0.5, 0.4, 0.3], "`p` must be positive, summing to 1"),
        (eg.ordered(2), [1.0, 0.0], "`p` must be strictly increasing"),
        (eg.real(2), [0.0, np.nan], "`p` must be finite"),
        (eg.real(2), [0.0], r"`p` must have shape \(2,\)"),
    ],
)
def test_a_start_outside_the_support_is_refused_by_name(support, value, message):
    with pytest.raises(eg.ErgodicaError, match=message):
        eg.sample(eg.Density(lambda p: 0.0, {"p": support}), init={"p": value})


@pytest.mark.parametrize(
    "build",
    [
        lambda: eg.real((2, 3)),
        lambda: eg.real(0),
        lambda: eg.interval(1, 0),
        lambda: eg.simplex(1),
        lambda: eg.ordered(),
        lambda: eg.Density(lambda p: 0.0, {}),
        lambda: eg.Density(lambda p: 0.0, {"a": eg.real}),
        lambda: eg.Density(0.0, eg.real()),
        lambda: eg.Density(lambda p: 0.0, eg.real(2), gradient_noise=[[1, 2], [2, 1]]),
        lambda: eg.Density(lambda p: 0.0, eg.real(2), gradient_noise=[1, 2, 3]),
    ],
)
def test_a_malformed_model_is_refused(build):
    with pytest.raises(eg.ModelError):
        build()
