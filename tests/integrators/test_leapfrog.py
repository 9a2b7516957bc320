"""The leapfrog's exact properties, and the paths built from it."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ergodica as eg
from ergodica.integrators.leapfrog import Leapfrog, fixed_path
from ergodica.integrators.nuts import no_u_turn_path

KINETIC = {
    "gaussian": eg.gaussian(np.array([0.5, 1.0, 3.0])),
    "separable": eg.relativistic(np.array([0.5, 1.0, 3.0]), 0.8),
    "joint": eg.relativistic(1.7, 0.8, separable=False),
}
POSITION, MOMENTUM = np.array([0.9, -0.4, 0.3]), np.array([0.2, 1.1, -0.7])

# These runs are short, so compiling them takes most of the time.
jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
each_kinetic = pytest.mark.parametrize("kinetic", KINETIC.values(), ids=KINETIC)


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


def quartic(x):
    return -jnp.sum(x**4) / 4 - jnp.sum(x**2) / 2 - 0.4 * x[0] * x[1]


def after(leapfrog, point, steps):
    return jax.lax.fori_loop(0, steps, lambda _, point: leapfrog.step(point), point)


@each_kinetic
def test_the_reversed_path_returns_to_its_start(kinetic):
    leapfrog = Leapfrog(jax.value_and_grad(quartic), kinetic, 0.3, 1.0)

    @jit
    def there_and_back():
        end = after(leapfrog, leapfrog.start(POSITION, jnp.array(MOMENTUM)), 7)
        return end, after(leapfrog, end.reversed(), 7)

    end, back = there_and_back()
    assert abs(end.position - POSITION).max() > 0.5
    np.testing.assert_allclose([back.position, -back.momentum], [POSITION, MOMENTUM], atol=1e-12)


@each_kinetic
def test_a_step_keeps_volume(kinetic):
    leapfrog = Leapfrog(jax.value_and_grad(quartic), kinetic, 0.7, 1.0)

    def moved(z):
        return jnp.concatenate(leapfrog.step(leapfrog.start(z[:3], z[3:]))[:2])

    jacobian = jit(jax.jacfwd(moved))(np.concatenate([POSITION, MOMENTUM]))
    assert np.linalg.det(jacobian) == pytest.approx(1, abs=1e-12)


@each_kinetic
def test_the_energy_error_is_of_second_order(kinetic):
    @jit
    def error(steps):
        leapfrog = Leapfrog(jax.value_and_grad(quartic), kinetic, 1 / steps, 1.0)
        start = leapfrog.start(POSITION, jnp.array(MOMENTUM))
        return after(leapfrog, start, steps).energy - start.energy

    assert np.log2(error(32) / error(64)) == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("separable", "norm"), [(True, np.inf), (False, 2)])
def test_no_move_passes_the_speed_limit(separable, norm, dtype):
    kinetic = eg.relativistic(0.5, 3.0, separable=separable)
    leapfrog = Leapfrog(jax.value_and_grad(lambda x: 1e12 * (x[0] - 2 * x[1])), kinetic, 0.1, 1.0)
    moved = jit(lambda x, p: leapfrog.step(leapfrog.start(x, p)).position)
    length = np.linalg.norm(moved(np.zeros(3, dtype), MOMENTUM.astype(dtype)), norm)
    assert length == pytest.approx(0.1 * 3.0, rel=4 * float(np.finfo(dtype).eps))


@pytest.mark.parametrize("hole", [np.nan, -np.inf, np.inf])
def test_a_path_that_crosses_a_hole_fails_though_its_end_is_sound(hole):
    def flat(x):
        return jnp.where(abs(x[0] - 3) < 0.5, hole, 0.0)

    leapfrog = Leapfrog(jax.value_and_grad(flat), eg.gaussian(), 1.0, 1.0)
    start = leapfrog.start(jnp.zeros(1), jnp.ones(1))
    end, info = jit(lambda: fixed_path(jax.random.key(0), leapfrog, start, 10))()
    assert (end.position, info["diverging"], info["acceptance_rate"]) == (0, True, 0)
    assert info["passes"] == 4


def turned(momenta, kinetic):
    """The U-turn rule by its definition, on a path stored whole."""

    def ends_turn(run):
        return min(run.sum(0) @ np.asarray(kinetic.velocity(end)) for end in run[[0, -1]]) <= 0

    half = len(momenta) // 2
    return half > 0 and (
        any(map(ends_turn, [momenta, momenta[: half + 1], momenta[half - 1 :]]))
        or turned(momenta[:half], kinetic)
        or turned(momenta[half:], kinetic)
    )


@pytest.mark.slow
@each_kinetic
def test_a_path_stops_where_the_recursive_rule_says(kinetic):
    """The density notes where it is evaluated, which shows the sides that the path grew on."""
    visited, reach = [], 64

    def watched(x):
        jax.debug.callback(visited.append, x, ordered=True)
        return quartic(x)

    leapfrog = Leapfrog(jax.value_and_grad(quartic), kinetic, 0.2, 1.0)

    @jit
    def run(key):
        start = leapfrog.start(POSITION, kinetic.draw(key, jnp.zeros(3)))
        first = after(leapfrog, start.reversed(), reach).reversed()
        _, orbit = jax.lax.scan(lambda at, _: (leapfrog.step(at), at), first, length=2 * reach)
        return orbit, no_u_turn_path(
            key, leapfrog._replace(log_density=jax.value_and_grad(watched)), start, 6
        )[1]

    for key in jax.random.split(jax.random.key(0), 40):
        visited.clear()
        orbit, info = jax.device_get(run(key))
        jax.effects_barrier()
        places = [reach] + [abs(orbit.position - np.asarray(x)).sum(1).argmin() for x in visited]
        kept = 2 ** (info["tree_depth"] - 1)
        added = places[kept:]
        last_run = added[-(len(added) & -len(added)) :]
        whole = places if len(added) == kept else last_run
        assert info["passes"] == len(set(places))
        assert not turned(orbit.momentum[sorted(places[:kept])], kinetic)
        assert turned(orbit.momentum[sorted(whole)], kinetic)
        for begin in range(0, len(added) - len(last_run), len(last_run)):
            assert not turned(orbit.momentum[added[begin : begin + len(last_run)]], kinetic)


@pytest.mark.slow
def test_a_path_of_about_one_period_does_not_go_on_doubling():
    def depth(key, size):
        position, momentum = jax.random.normal(key, (2, 200))
        leapfrog = Leapfrog(lambda x: (-jnp.sum(x**2) / 2, -x), eg.gaussian(), size, 1.0)
        _, info = no_u_turn_path(key, leapfrog, leapfrog.start(position, momentum), 10)
        return info["tree_depth"]

    sizes = np.linspace(0.38, 0.46, 100)  # 15 steps of 0.42 are one period
    assert jit(jax.vmap(depth))(jax.random.split(jax.random.key(0), 100), sizes).max() == 4
