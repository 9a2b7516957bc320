import doctest

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree

import ergodica as eg
from ergodica.optim import relativistic_sgd
from ergodica.samplers import optim

SETTINGS = {"mass": 0.7, "speed_limit": 1.5, "friction": 2.0}
START = {"bias": jnp.array(-1.0), "weights": jnp.array([[3.0, -2.0], [0.5, 0.0]])}
ROUNDING = 1 + 4 * np.finfo(np.float32).eps


def loss(params):
    """Coupled and not quadratic, with its minimum at all ones."""
    offset = ravel_pytree(params)[0] - 1
    return jnp.sum(offset**2 + 0.1 * offset**4) + 0.5 * offset.sum() ** 2


def descend(optimiser, steps=30, objective=loss):
    """The flat parameters after each step."""

    def step(carry, _):
        params, state = carry
        updates, state = optimiser.update(jax.grad(objective)(params), state, params)
        params = optax.apply_updates(params, updates)
        return (params, state), ravel_pytree(params)[0]

    return jax.lax.scan(step, (START, optimiser.init(START)), length=steps)[1]


def moves(optimiser, gradients):
    """The update for each row of `gradients`, in turn."""

    def step(state, gradient):
        return optimiser.update(gradient, state)[::-1]

    return jax.lax.scan(step, optimiser.init(gradients[0]), gradients)[1]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def test_the_public_name_and_its_example():
    assert eg.optim.relativistic_sgd is relativistic_sgd
    failed, attempted = doctest.testmod(optim)
    assert attempted and not failed


@pytest.mark.parametrize("step_size", [0.1, optax.linear_schedule(0.2, 0.01, 20)])
def test_is_relativistic_sghmc_at_temperature_zero(step_size):
    sampler = eg.relativistic_sghmc(step_size, temperature=0, **SETTINGS)
    key = jax.random.key(0)

    def step(state, _):
        state, _ = sampler.step(key, state, jax.grad(lambda p: -loss(p))(state.position))
        return state, ravel_pytree(state.position)[0]

    _, path = jax.lax.scan(step, sampler.init(key, START), length=30)
    assert_close(descend(relativistic_sgd(step_size, **SETTINGS)), path)


def test_follows_the_equation_with_defaults_of_one():
    gradients = np.array([3.0, -0.5, 8.0])
    momentum, velocity, expected = 0.0, 0.0, []
    for gradient in gradients:
        momentum -= 0.3 * (gradient + velocity)
        velocity = momentum / np.sqrt(1 + momentum**2)
        expected.append(0.3 * velocity)
    assert_close(moves(relativistic_sgd(0.3), jnp.asarray(gradients)), expected)


def test_is_the_heavy_ball_far_below_the_limit():
    heavy_ball = descend(optax.sgd(0.1**2 / 0.7, momentum=1 - 0.1 * 2.0 / 0.7))
    assert_close(descend(relativistic_sgd(0.1, 0.7, 1e6, 2.0)), heavy_ball)
    assert abs(descend(relativistic_sgd(0.1, 0.7, 1.5, 2.0)) - heavy_ball).max() > 0.1


def test_a_huge_gradient_moves_at_the_limit_and_no_faster():
    gradients = jnp.tile(jnp.array([[1e12, -1e12, 0.0]]), (50, 1))
    updates = moves(relativistic_sgd(0.1, **SETTINGS), gradients)
    assert abs(updates).max() <= 0.15 * ROUNDING
    assert_close(updates, -0.15 * np.sign(gradients))


positive = st.floats(-3, 3).map(lambda power: 10.0**power)
gradient = st.floats(-(2.0**40), 2.0**40, width=32)


@jax.jit
def moves_under(settings, gradients):
    return moves(relativistic_sgd(*settings), gradients)


@given(st.tuples(*[positive] * 4), st.lists(gradient, min_size=8, max_size=8))
def test_any_moves_are_bounded_odd_in_the_gradients_and_start_downhill(settings, gradients):
    step_size, _, speed_limit, _ = settings
    gradients = jnp.array(gradients)
    updates = moves_under(settings, gradients)
    assert (abs(updates) <= step_size * speed_limit * ROUNDING).all()
    assert updates[0] * gradients[0] <= 0
    np.testing.assert_array_equal(moves_under(settings, -gradients), -updates)


def test_injected_hyperparameters_follow_a_schedule_from_zero():
    schedule = optax.warmup_cosine_decay_schedule(0.0, 0.2, 5, 30)
    injected = optax.inject_hyperparams(relativistic_sgd)(schedule, **SETTINGS)
    assert_close(descend(injected), descend(relativistic_sgd(schedule, **SETTINGS)))


def test_an_injected_speed_limit_can_change_between_steps():
    optimiser = optax.inject_hyperparams(relativistic_sgd)(0.1)
    state = optax.tree.set(optimiser.init(jnp.zeros(())), speed_limit=jnp.array(3.0))
    assert_close(optimiser.update(jnp.array(1e6), state)[0], -0.3)


def test_clipping_comes_before_the_momentum():
    optimiser = relativistic_sgd(0.1, **SETTINGS)
    gradients = jnp.array([1e12, -0.3, -5.0])
    clipped = moves(optax.chain(optax.clip(1.0), optimiser), gradients)
    assert_close(clipped, moves(optimiser, gradients.clip(-1, 1)))


def test_weight_decay_is_a_penalty():
    optimiser = relativistic_sgd(0.1, **SETTINGS)
    decayed = descend(optax.chain(optax.add_decayed_weights(0.4), optimiser))
    penalised = descend(optimiser, objective=lambda p: loss(p) + 0.2 * optax.tree.vdot(p, p))
    assert_close(decayed, penalised)


def test_leaves_outside_a_mask_or_partition_are_left_alone():
    params = {"weights": jnp.ones(2), "count": jnp.array(7)}
    optimiser = relativistic_sgd(0.1)
    expected = moves(optimiser, jnp.ones((1, 2)))[0]
    masked = optax.masked(optimiser, {"weights": True, "count": False})
    parts = optax.partition(
        {"move": optimiser, "hold": optax.set_to_zero()}, {"weights": "move", "count": "hold"}
    )
    for wrapped, untouched in [(masked, 7), (parts, 0)]:
        updates, _ = wrapped.update(params, wrapped.init(params))
        assert_close(updates["weights"], expected)
        assert updates["count"] == untouched


def test_settings_swept_under_vmap_all_reach_the_minimum():
    def end(mass):
        return descend(relativistic_sgd(0.1, mass, 1.5, 2.0), steps=400)[-1]

    assert_close(jax.vmap(end)(jnp.array([0.3, 0.7, 2.0])), 1.0)


def test_each_leaf_keeps_its_dtype_and_its_limit():
    with jax.enable_x64():
        dtypes = [jnp.float16, jnp.bfloat16, jnp.float32, jnp.float64]
        params = (None, [jnp.full((2, 1), 1e4, dtype) for dtype in dtypes])
        optimiser = relativistic_sgd(lambda _: np.float64(0.5), speed_limit=2.0**-8)
        updates, state = jax.jit(optimiser.update)(params, optimiser.init(params))
    for tree in (updates, state.momentum):
        assert jax.tree.map(lambda x: x.dtype, tree) == (None, dtypes)
    np.testing.assert_allclose([np.asarray(x, float) for x in updates[1]], -(2.0**-9), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("step_size", -0.1),
        ("step_size", None),
        ("step_size", lambda _: -0.1),
        ("mass", 0),
        ("mass", np.ones(2)),
        ("speed_limit", np.inf),
        ("speed_limit", "fast"),
        ("friction", -1),
        ("friction", np.nan),
        ("learning_rate", 0.1),
    ],
)
def test_bad_settings_are_refused_by_name(name, value):
    with pytest.raises(eg.SettingError, match=name):
        relativistic_sgd(**{"step_size": 0.1} | {name: value}).init(START)


@pytest.mark.parametrize("leaf", [jnp.arange(3), jnp.ones(3, complex)])
def test_parameters_that_are_not_real_are_refused_by_name(leaf):
    with pytest.raises(eg.ModelError, match=r"params\['odd'\]"):
        relativistic_sgd(0.1).init({"fine": 1.0, "odd": leaf})
