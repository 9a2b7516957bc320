import threading

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info

from ergodica.backend.compiling import compiled
from ergodica.backend.processes import Processes
from ergodica.backend.resources import Backend
from ergodica.backend.threads import single_threaded_blas, usable_cores


def together(work):
    """`work(k)` in each of three threads, which have all begun before any goes on."""
    barrier = threading.Barrier(3, timeout=60)
    return list(Backend(3).map(lambda k: (barrier.wait(), work(k))[1], 3))


@given(items=st.integers(0, 99), count=st.integers(1, 20))
def test_the_processes_shares_are_even_and_hold_everything_once_in_order(items, count):
    processes, shares = Processes(), []
    processes.count = count
    for processes.index in range(count):
        shares.append(processes.share_of(items))
    assert [number for share in shares for number in share] == list(range(items))
    assert np.ptp([len(share) for share in shares]) <= 1


def test_a_function_compiles_once_for_all_threads(compilations):
    @compiled
    def scaled(factor, x):
        return factor * x

    assert together(lambda k: float(scaled(2, np.float32(k)))) == [0, 2, 4]
    assert compilations.count("scaled") == 1


def test_the_callers_settings_hold_in_every_thread():
    third = compiled(lambda _, x: x / 3)
    together(lambda k: third(None, np.ones(2)))
    with jax.enable_x64(True):
        thirds = together(lambda k: np.asarray(third(None, np.ones(2))))
    assert (np.array(thirds) == 1 / 3).all()
    with jax.numpy_rank_promotion("warn"), np.errstate(over="raise"):
        found = together(lambda k: (jax.numpy_rank_promotion.value, np.geterr()["over"]))
    assert found == [("warn", "raise")] * 3


def test_a_model_may_call_back_into_python():
    roots = compiled(lambda _, x: jax.pure_callback(np.sqrt, x, x))
    assert together(lambda k: float(roots(None, np.float32(k * k)))) == [0, 1, 2]


def test_an_error_in_any_thread_is_raised_and_the_pool_goes_on():
    with pytest.raises(ZeroDivisionError):
        together(lambda k: 1 / (k - 2))
    assert together(lambda k: k) == [0, 1, 2]


def test_an_interrupt_cancels_the_tasks_that_have_not_begun():
    begun, release = [], threading.Event()

    def work(number):
        begun.append(number)
        if number == 0:
            raise KeyboardInterrupt
        release.wait(60)

    with pytest.raises(KeyboardInterrupt):
        list(Backend(3).map(work, 100))
    release.set()
    together(lambda k: k)  # which queues behind whatever was left
    assert len(begun) <= 4


def test_xlas_own_limit_on_threads_is_kept(monkeypatch):
    monkeypatch.setenv("PJRT_NPROC", "1")
    assert usable_cores() == 1


def test_numpy_gets_its_threads_back_when_the_last_fit_ends():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    before = threads()
    with single_threaded_blas():
        with single_threaded_blas():
            pass
        assert threads() == {1}
    assert threads() == before
