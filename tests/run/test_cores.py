"""Whole fits on one core and on several, however many this machine has."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from known import LINEAR, linear_data
from nets import CURVE, curve_data

import ergodica as eg
from ergodica.backend import resources

DATA, MEAN, COVARIANCE = linear_data(5000)
PUBLISHED = eg.sgrhmc(0.2, metric=np.linalg.inv(COVARIANCE), batch_size=500)

pytestmark = pytest.mark.cpu


def on_cores(count, model=LINEAR, data=DATA, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resources, "usable_cores", lambda: count)
        return eg.sample(model, data, **options)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, id="minibatch"),
        pytest.param({"data": linear_data(1500)[0]}, id="hmc"),
        pytest.param({"sampler": PUBLISHED, "init": MEAN, "chains": 5, "draws": 50}, id="named"),
        pytest.param(
            {"model": CURVE, "data": curve_data(1000), "draws": 8, "warmup": 200, "thin": 20},
            id="network",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_draws_do_not_depend_on_the_number_of_cores(options):
    one, three = on_cores(1, **options), on_cores(3, **options)
    np.testing.assert_equal((one.draws, one.stats), (three.draws, three.stats))


def test_a_checkpoint_resumes_on_another_number_of_cores(tmp_path):
    on_cores(3, draws=400, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(on_cores(1, checkpoint=tmp_path / "run").draws, on_cores(2).draws)


@pytest.mark.slow
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it needs two cores")
def test_a_process_that_is_given_one_core_differs_only_by_rounding():
    """XLA splits a wide product between threads of its own, so this compares in float64."""
    code = """
import os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(sys.argv[1])])
import jax, numpy as np, ergodica as eg
jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
data = rng.normal(size=(140_000, 60)), rng.normal(size=140_000)
model = eg.Model(lambda b: -b @ b, lambda b, row: -((row[0] @ b - row[1]) ** 2), eg.real(60))
sys.stdout.buffer.write(eg.sample(model, data).draws.tobytes())
"""
    one, two = (
        np.frombuffer(subprocess.check_output([sys.executable, "-c", code, n])) for n in "12"
    )
    assert abs(one - two).max() < 1e-4 * (2 * 140_000) ** -0.5  # of a posterior sd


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
