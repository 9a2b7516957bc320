import gc
import sys
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

import ergodica as eg
from ergodica.backend.compiling import compiled
from ergodica.target import team as teams
from ergodica.target.cores import MOST_PROGRAMS, allowed_cores, own_devices, quiet_numpy, usable
from ergodica.target.team import Member, Team, divided


@pytest.fixture(scope="module")
def three():
    """However many cores there are."""
    return Team([Member(d, allowed_cores()) for d in own_devices(3 * [allowed_cores()], 1)])


def together(team, work):
    """`work` once on each member, which all have begun before any goes on."""
    barrier = threading.Barrier(len(team), timeout=60)
    return team.spread(lambda part: (barrier.wait(), work(part.start))[1], len(team))


@given(count=st.integers(0, 99), most=st.integers(1, 20))
def test_parts_are_even_and_hold_everything_once_in_order(count, most):
    parts = divided(count, most)
    assert [number for part in parts for number in part] == list(range(count))
    assert len(parts) <= most and np.ptp([len(part) for part in parts]) <= 1


def test_a_function_compiles_once_for_all_cores_and_runs_on_each(three, compilations):
    @compiled
    def scaled(factor, x):
        return factor * x

    results = together(three, lambda k: scaled(2, jnp.asarray(np.full(3, k, np.float32))))
    np.testing.assert_array_equal([result[0].item() for result in results], [0, 2, 4])
    assert len({result.device for result in results}) == 3
    assert compilations.count("scaled") == 1


def test_a_cores_copies_of_code_do_not_pile_up(three):
    scaled = compiled(lambda factor, x: factor * x)
    for factor in range(MOST_PROGRAMS + 8):
        three.by_one(lambda factor=factor: scaled(factor, np.ones(1)))
        *_, last = together(three, lambda _, factor=factor: scaled(factor, np.ones(1)))
    gc.collect()
    assert len(last.device.client.live_executables()) < MOST_PROGRAMS + 8


def test_the_callers_settings_hold_on_every_core(three):
    third = compiled(lambda _, x: x / 3)
    together(three, lambda k: third(None, np.ones(2)))
    with jax.enable_x64(True):
        thirds = together(three, lambda k: np.asarray(third(None, np.ones(2))))
    assert (np.array(thirds) == 1 / 3).all()
    with jax.numpy_rank_promotion("warn"):
        assert together(three, lambda k: jax.numpy_rank_promotion.value) == ["warn"] * 3


def test_a_model_may_call_back_into_python(three):
    roots = compiled(lambda _, x: jax.pure_callback(np.sqrt, x, x))
    assert together(three, lambda k: float(roots(None, np.float32(k * k)))) == [0, 1, 2]


def test_an_error_on_any_core_is_raised_and_the_caller_is_unpinned(three):
    before = allowed_cores()
    with pytest.raises(ZeroDivisionError):
        together(three, lambda k: 1 / (k - 2))
    assert allowed_cores() == before and together(three, lambda k: k) == [0, 1, 2]


def test_xlas_own_limit_on_threads_is_kept(monkeypatch):
    monkeypatch.setenv("PJRT_NPROC", "1")
    assert usable((0, 1, 2, 3)) == 1


def test_the_others_stop_when_the_caller_is_interrupted(three):
    same, begun, calls = compiled(lambda _, x: x), threading.Barrier(3, timeout=60), []

    def work(part):
        begun.wait()
        if part.start == 0:
            raise KeyboardInterrupt
        calls.extend(same(None, np.ones(1)) for _ in range(10**5))

    with pytest.raises(KeyboardInterrupt):
        three.spread(work, 3)
    assert len(calls) < 10**5


def test_a_callback_that_cannot_be_copied_is_compiled_again(three):
    seen = []
    noted = compiled(lambda _, x: jax.debug.callback(lambda x: seen.append(int(x)), x))
    together(three, lambda k: noted(None, np.int32(k)))
    jax.effects_barrier()
    assert sorted(seen) == [0, 1, 2]


@pytest.mark.parametrize("module", ["jaxlib.xla_client", "jax.experimental.serialize_executable"])
def test_a_jax_without_its_internals_leaves_one_member(monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(teams, "_of_cores", teams._of_cores.__wrapped__)
    fit = eg.sample(eg.Density(lambda x: -0.5 * x**2, eg.real()), sampler=eg.sgld(0.5), draws=9)
    assert len(teams.team()) == 1 and fit.draws.shape == (4, 9) and np.ptp(fit.draws) > 1


def test_numpy_gets_its_threads_back_when_the_last_fit_ends():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before = threads()
    with quiet_numpy:
        with quiet_numpy:
            pass
        assert threads() == {1}
    assert threads() == before
