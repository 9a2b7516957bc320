"""`init` and `step` as pure functions: JAX's transformations, pytrees and dtypes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from samplers.unadjusted import TABLE, best_integrator, cases

import ergodica as eg

KEY = jax.random.key(0)
TREE = {"bias": np.float32(0.5), "layer": [np.ones((2, 1), np.float32)]}


def run(sampler, key, position):
    def move(state, key):
        return sampler.step(key, state, jax.tree.map(jnp.negative, state.position))

    return jax.lax.scan(move, sampler.init(key, position), jax.random.split(key, 5))


@pytest.mark.parametrize(
    ("name", "integrator"),
    cases(lambda name, integrator: integrator == best_integrator(name) and "dense" not in name),
)
@pytest.mark.parametrize(
    ("x64", "dtype"),
    [
        (True, np.float32),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [(False, np.float32), (True, np.float64)]
        ),
    ],
)
def test_the_state_keeps_its_dtype_under_strict_promotion(name, integrator, x64, dtype):
    position = jax.tree.map(lambda leaf: leaf.astype(dtype), TREE)
    with jax.enable_x64(x64), jax.numpy_dtype_promotion("strict"):
        options = {"temperature": np.float64(1.7), "integrator": integrator}
        options |= {"redraw_every": 2} if TABLE[name].splits else {}
        sampler = TABLE[name].build(3)(eg.polynomial_schedule(0.1), **options)
        state, info = jax.eval_shape(run, sampler, KEY, position)  # scan refuses a changed carry
    leaves = jax.tree.leaves((state.position, state.auxiliary, info))
    assert {leaf.dtype for leaf in leaves} == {np.dtype(dtype)}


@pytest.mark.parametrize("build", [eg.sghmc, eg.sgrhmc, eg.relativistic_sgnht])
def test_float64_settings_leave_a_float32_chain_alone(build):
    with jax.enable_x64(), jax.numpy_dtype_promotion("strict"):
        sampler = build(np.float64(0.1), friction=jnp.float64(1.4), noise_estimate=np.eye(3))
        state, _ = jax.eval_shape(run, sampler, KEY, TREE)
    assert state.auxiliary["r"].dtype == np.float32


@pytest.mark.parametrize("x64", [False, True])
@pytest.mark.parametrize("position", [1, 1.0, np.arange(2)])
def test_integers_and_python_numbers_start_as_the_default_float(position, x64):
    with jax.enable_x64(x64), jax.numpy_dtype_promotion("strict"):
        state, _ = jax.eval_shape(lambda: run(eg.sgnht(0.1), KEY, position))
    assert state.position.dtype == (np.float64 if x64 else np.float32)
    assert not state.position.weak_type


@pytest.mark.usefixtures("float64")
def test_a_pytree_under_jit_vmap_and_scan_moves_as_its_flat_vector_does_eagerly():
    sampler, keys = TABLE["sghmc"].build(3)(0.1), jax.random.split(KEY, 2)
    tree = jax.tree.map(np.float64, TREE)
    states, _ = jax.jit(jax.vmap(run, (None, 0, None)))(sampler, keys, tree)
    flat, unravel = ravel_pytree(tree)
    state = sampler.init(keys[1], flat)
    for key in jax.random.split(keys[1], 5):
        state, _ = sampler.step(key, state, -state.position)
    assert state.steps == 5
    jax.tree.map(
        lambda chains, one: np.testing.assert_allclose(chains[1], one, rtol=1e-5),
        states.position,
        unravel(state.position),
    )


@pytest.mark.usefixtures("float64")
def test_settings_can_be_swept_under_vmap():
    def end(step_size, friction, mass):
        sampler = eg.relativistic_sgnht(step_size, friction=friction, mass=mass)
        return run(sampler, KEY, jnp.ones(2))[0].position

    swept = jax.jit(jax.vmap(end))(*np.array([[0.1, 0.2], [0.5, 1.4], [2.0, 0.7]]))
    np.testing.assert_allclose(swept[1], jax.jit(lambda: end(0.2, 1.4, 0.7))(), rtol=1e-5)


def test_auxiliaries_start_at_zero_or_where_the_recipe_says():
    recipe = eg.Recipe(
        auxiliary={"r": eg.like_theta, "xi": (), "pair": (2,)},
        initial=lambda key, theta: {"r": 2 * theta, "pair": 5},
    )
    auxiliary = eg.from_recipe(recipe, 0.1).init(KEY, TREE).auxiliary
    found = {name: value.tolist() for name, value in auxiliary.items()}
    assert found == {"r": [1, 2, 2], "xi": 0, "pair": [5, 5]}


@pytest.mark.parametrize("integrator", ["euler", "splitting"])
def test_momenta_are_redrawn_on_time(integrator):
    sampler = eg.sghmc(0.1, friction=0.0, integrator=integrator, redraw_every=3)

    def move(state, key):
        state, _ = sampler.step(key, state, 0.0)
        return state, state.auxiliary["r"][0]

    _, momenta = jax.lax.scan(move, sampler.init(KEY, 0.0), jax.random.split(KEY, 8))
    assert np.flatnonzero(np.diff(momenta, prepend=0)).tolist() == [0, 3, 6]


def test_a_gradient_of_another_shape_is_refused():
    sampler = eg.sgld(0.1)
    with pytest.raises(eg.SettingError, match="gradient has shapes"):
        sampler.step(KEY, sampler.init(KEY, TREE), jnp.zeros(3))
