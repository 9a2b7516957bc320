"""Whole fits on one core and on several, however many this machine has."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known import LINEAR, linear_data

import ergodica as eg
from ergodica.chains import relay
from ergodica.target import team
from ergodica.target.cores import allowed_cores, own_devices

DATA, MEAN, COVARIANCE = linear_data(5000)
SD = np.sqrt(np.diag(COVARIANCE))
PUBLISHED = eg.sgrhmc(0.2, metric=np.linalg.inv(COVARIANCE), batch_size=500)


@cache
def team_of(size):
    cores = allowed_cores()
    return team.Team([team.Member(device, cores) for device in own_devices(size * [cores], 1)])


def on_cores(count, model=LINEAR, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(team, "_usable", lambda cores: count)
        patch.setattr(team, "_of_cores", lambda *_: team_of(count))
        return eg.sample(model, DATA, **options)


@pytest.fixture(scope="module")
def alone():
    return on_cores(1)


@pytest.fixture
def meetings(monkeypatch):
    found, have_met = [], relay._have_met
    monkeypatch.setattr(relay, "_have_met", lambda *x: found.append(have_met(*x)) or found[-1])
    return found


@given(first=st.integers(0, 9999), more=st.integers(0, 1023), cores=st.integers(1, 20))
def test_a_handover_does_not_depend_on_where_a_run_was_cut(first, more, cores):
    origin = first - first % 1024
    last = min(first + more + 1, origin + 1024)
    everywhere = relay.handovers(origin, origin + 1024, 1024, cores)
    assert relay.handovers(first, last, 1024, cores) == [x for x in everywhere if first <= x < last]
    assert all(x - relay.RUN_UP >= origin for x in everywhere)


def test_a_relay_follows_the_path_of_one_core(alone, meetings):
    fit = on_cores(3)
    assert len(meetings) > 4 and all(meetings)
    assert (abs(fit.draws - alone.draws) / SD).max() < relay.NEAR / 10


def test_a_leg_that_began_elsewhere_is_run_again(alone, meetings, monkeypatch):
    monkeypatch.setattr(relay, "RUN_UP", 2)
    fit = on_cores(3)
    assert len(meetings) > 4 and not any(meetings)
    assert (abs(fit.draws - alone.draws) / SD).max() < relay.NEAR / 10


def test_a_checkpoint_resumes_on_another_number_of_cores(alone, tmp_path):
    short = on_cores(3, draws=400, checkpoint=tmp_path / "run")
    fit = on_cores(1, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(fit.draws[:, :400], short.draws)
    assert (abs(fit.draws - alone.draws) / SD).max() < relay.NEAR / 10


def test_chains_that_do_not_divide_evenly_keep_their_own_noise_and_batches():
    one, three = (on_cores(n, sampler=PUBLISHED, init=MEAN, chains=5, draws=50) for n in (1, 3))
    assert (abs(one.draws - three.draws) / SD).max() < 0.01


@pytest.mark.slow
def test_fits_in_several_threads_keep_their_own_precision_and_draws():
    def fit(wide):
        with jax.enable_x64(wide):
            return eg.sample(LINEAR, DATA, sampler=PUBLISHED, init=MEAN, draws=50).draws

    with ThreadPoolExecutor(3) as threads:
        narrow, wide, again = threads.map(fit, [False, True, False])
    assert (narrow.dtype, wide.dtype) == (np.float32, np.float64)
    np.testing.assert_equal((narrow, again, wide), (fit(False), narrow, fit(True)))


@pytest.mark.slow
def test_a_model_may_call_back_into_python_from_every_core():
    calls = []

    def log_prior(b):
        jax.debug.callback(lambda: calls.append(1))
        return LINEAR.log_prior(b)

    fit = on_cores(3, eg.Model(log_prior, LINEAR.log_likelihood, LINEAR.params))
    assert fit.verdict.ok and len(calls) > fit.settings.warmup


@pytest.mark.slow
def test_a_fit_outlives_the_main_thread():
    code = """
import threading, ergodica as eg
normal = eg.Density(lambda x: -0.5 * x**2, eg.real())
eg.sample(normal, draws=9)
def later():
    threading.main_thread().join()
    print(eg.sample(normal).verdict.ok)
threading.Thread(target=later).start()
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"


def test_a_single_chain_is_left_to_the_threads_of_jax(monkeypatch):
    monkeypatch.setattr(team, "_usable", lambda cores: 2)
    monkeypatch.setattr(team, "_of_cores", lambda *_: pytest.fail("the cores were split"))
    fit = eg.sample(LINEAR, DATA, sampler=PUBLISHED, init=MEAN, chains=1, draws=50)
    assert (abs(fit.draws.mean((0, 1)) - MEAN) < 5 * SD).all()
