"""Fits over several CPU devices, and over real processes on loopback."""

import os
import signal
import socket
import subprocess
import sys
import zlib
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known import LIMIT, LINEAR, linear_data, moment_errors

import ergodica as eg
from ergodica.posterior.batches import Scores, Weighted
from ergodica.target.checksums import concatenated

pytestmark = pytest.mark.cpu

PROGRAM = Path(__file__).with_name("on_a_mesh.py")
DATA, MEAN, COVARIANCE = linear_data(9001)
SD = np.sqrt(np.diag(COVARIANCE))


@pytest.fixture(scope="module")
def launch(tmp_path_factory):
    """Starts processes of PROGRAM, which are killed at the end if they have not finished."""
    environment = {key: value for key, value in os.environ.items() if "proxy" not in key.lower()}
    environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "JAX_PLATFORMS": "cpu"}
    with ExitStack() as stack:

        def start(task, folder, processes=1, devices=1):
            with socket.socket() as free:
                free.bind(("127.0.0.1", 0))
                port = free.getsockname()[1]
            started = []
            for index in range(processes):
                place = [port, index, processes] if processes > 1 else []
                command = map(str, [sys.executable, PROGRAM, task, folder, *place])
                log = stack.enter_context((folder / f"{task}-{index}.log").open("w"))
                own = environment | {"JAX_NUM_CPU_DEVICES": str(devices)}
                started.append(subprocess.Popen(list(command), env=own, stderr=log))
                stack.callback(started[-1].wait)
                stack.callback(started[-1].kill)
            return started

        yield start


def results(launch, task, folder, **sizes):
    """Which are the same in every process."""
    codes = [process.wait(240) for process in launch(task, folder, **sizes)]
    assert not any(codes), "\n".join(log.read_text() for log in folder.glob(f"{task}-*.log"))
    first, *others = (dict(np.load(folder / f"{task}-{k}.npz")) for k in range(len(codes)))
    np.testing.assert_equal(others, len(others) * [first])
    return first


def assert_the_posterior_and_its_sums(found):
    """Not one process's path: processes add and stratify their own rows, and even a score that is
    rounded otherwise puts a row's neighbour in its batch."""
    assert moment_errors(found["draws"], MEAN, SD, bias=0.03) < LIMIT
    rows, residuals = np.arange(len(DATA["y"])), DATA["y"] - DATA["x"].sum(1)
    terms = np.column_stack([-0.5 * residuals**2, residuals[:, None] * DATA["x"]])
    weights, prior = np.array([rows**0, (rows % 7 == 0) * rows / 1000]), [-2, -1, -1, -1, -1]
    # One row too few, or a prior counted twice, is off by over ten times as much.
    np.testing.assert_allclose(found["sums"], weights @ terms + prior, rtol=1e-5)


def test_three_devices_give_the_draws_of_one(launch, tmp_path):
    found = results(launch, "fit", tmp_path, devices=3)
    assert_the_posterior_and_its_sums(found)
    np.testing.assert_array_equal(found["draws"], eg.sample(LINEAR, DATA).draws)
    assert found["devices"] == 3


def test_two_processes_read_their_own_rows_and_resume_after_one_is_killed(launch, tmp_path):
    first, second = launch("die", tmp_path, processes=2)
    assert second.wait(240) == -signal.SIGKILL, (tmp_path / "die-1.log").read_text()
    first.kill()  # as a scheduler would
    first.wait()
    with np.load(tmp_path / "run") as stored:
        saved = stored["draws/theta"]
        assert 200 < saved.shape[1] < 1000 and "tuned/scores" not in stored
    draws = (found := results(launch, "fit", tmp_path, processes=2))["draws"]
    np.testing.assert_array_equal(draws[:, : saved.shape[1]], saved)
    assert_the_posterior_and_its_sums(found)
    logs = [(tmp_path / f"fit-{index}.log").read_text() for index in (0, 1)]
    assert "ergodica: sampling" in logs[0] and "pilot" not in logs[0] and "ergodica" not in logs[1]
    np.testing.assert_array_equal(eg.sample(LINEAR, DATA, checkpoint=tmp_path / "run").draws, draws)


@pytest.mark.slow
def test_processes_with_two_devices_each_go_on_from_one_process(launch, tmp_path):
    eg.sample(LINEAR, DATA, checkpoint=tmp_path / "run", draws=300)
    found = results(launch, "fit", tmp_path, processes=2, devices=2)
    assert_the_posterior_and_its_sums(found)
    assert found["devices"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("sizes", [{"devices": 2}, {"processes": 2}], ids=str)
@pytest.mark.usefixtures("float64")
def test_other_samplers_and_checks_work_on_a_mesh(launch, tmp_path, sizes):
    """In float64, so that whole paths can be compared."""
    found = results(launch, "others", tmp_path, **sizes)
    assert moment_errors(found["exact"], MEAN, SD) < LIMIT
    assert moment_errors(found["density"], 0, 1) < LIMIT
    assert found["verdicts"].tolist() == [True, False]
    published = eg.sgrhmc(0.2, metric=np.linalg.inv(COVARIANCE), batch_size=500)
    draws = eg.sample(LINEAR, DATA, sampler=published, init=MEAN, chains=1).draws
    assert (abs(found["published"] - draws) / SD).max() < 1e-4
    exact = np.random.default_rng(0).multivariate_normal(MEAN, COVARIANCE, (4, 500))
    assert found["stein"] == pytest.approx(eg.stein_discrepancy(exact[:, :20], LINEAR, DATA), 1e-3)
    slope = eg.regression("y ~ z", {"y": DATA["y"], "z": DATA["x"][:, 2]}).draws["z"]
    assert moment_errors(found["regression"], slope.mean(), slope.std()) / 2**0.5 < LIMIT


@pytest.mark.slow
def test_three_processes_draw_the_batches_of_one(launch, tmp_path):
    found = results(launch, "batches", tmp_path, processes=3)
    scores = np.exp(4 * np.random.default_rng(0).normal(size=3 * 2**20 + 7))
    rows, weights = Weighted(Scores(scores), 500).draw(np.random.default_rng(1), 3)
    np.testing.assert_array_equal(found["rows"], rows)
    np.testing.assert_allclose(found["weights"], weights)


@pytest.mark.slow
def test_what_one_process_refuses_is_raised_in_all(launch, tmp_path):
    assert results(launch, "refusals", tmp_path, processes=2) == {}


@given(first=st.binary(), second=st.binary(max_size=3000))
def test_a_checksum_can_be_put_together_from_its_parts(first, second):
    parts = zlib.crc32(first), zlib.crc32(second), len(second)
    assert concatenated(*parts) == zlib.crc32(first + second)
