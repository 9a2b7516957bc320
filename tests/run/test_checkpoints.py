import errno
import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from known import LINEAR, STANDARD_NORMAL, linear_data

import ergodica as eg
from ergodica.run import job

DATA, MEAN, COVARIANCE = linear_data(5000)
SCHEDULE = eg.polynomial_schedule(0.2, delay=300)
METRIC = np.linalg.inv(COVARIANCE)
PUBLISHED = {"sampler": eg.sgrhmc(SCHEDULE, metric=METRIC, batch_size=500), "init": MEAN}
SMALL = {"data": linear_data(300)[0]}


def run(path=None, options=PUBLISHED, **more):
    return eg.sample(checkpoint=path, **{"model": LINEAR, "data": DATA} | options | more)


def assert_same(fit, other):
    np.testing.assert_equal((fit.draws, fit.stats), (other.draws, other.stats))
    assert fit.settings == other.settings


def interrupt_at(monkeypatch, stop):
    """Press Ctrl-C, once, as soon as `stop(stage, record)` holds after a chunk."""
    position, pressed = job.Position, []

    def interrupted(stage, steps, walkers, record):
        if not pressed and stop(stage, record):
            pressed.append(steps)
            raise KeyboardInterrupt
        return position(stage, steps, walkers, record)

    monkeypatch.setattr(job, "Position", interrupted)


@pytest.mark.parametrize("options", [PUBLISHED, {}, SMALL], ids=["published", "tuned", "hmc"])
@pytest.mark.cpu
def test_asking_for_more_draws_extends_a_run_and_repeats_nothing(tmp_path, options):
    straight, path = run(options=options), tmp_path / "run"
    short = run(path, options, draws=400)
    longer = run(path, options)
    assert_same(longer, straight)
    assert_same(run(path, options, draws=400), short)
    checks = 192 + 2 * 4  # the first run's verdict is not in the checkpoint; its start-up is
    assert longer.cost.full_gradients < straight.cost.full_gradients + checks


@pytest.mark.parametrize("options", [PUBLISHED, {}], ids=["published", "tuned"])
@pytest.mark.cpu
def test_summaries_resume_too(tmp_path, options):
    summarised = partial(run, options=options, keep_draws=False)
    summarised(tmp_path / "run", draws=1510)
    resumed, straight = (summarised(path, draws=5000) for path in (tmp_path / "run", None))
    np.testing.assert_allclose(resumed.summary(), straight.summary(), rtol=1e-9)


@pytest.mark.parametrize("options", [PUBLISHED, {}], ids=["published", "tuned"])
@pytest.mark.cpu
def test_an_interrupt_keeps_the_real_draws_and_says_so(tmp_path, monkeypatch, options):
    straight = run(options=options)
    interrupt_at(monkeypatch, lambda stage, record: record.seen >= 600)
    cut = run(tmp_path / "run", options)
    kept = cut.draws.shape[1]
    assert 300 <= kept < 600 and f"cut short at {kept} of 1000" in cut.verdict.reasons[0]
    np.testing.assert_array_equal(cut.draws, straight.draws[:, :kept])
    assert_same(run(tmp_path / "run", options), straight)


@pytest.mark.parametrize(("seen", "is_first"), [(0, True), (20, True), (700, False)])
def test_an_interrupted_repair_gives_the_better_attempt(tmp_path, monkeypatch, seen, is_first):
    def press_at_a_save(path, identity, strategy, position):
        if position.stage.repairs and position.record.seen >= seen and not pressed:
            pressed.append(position.record.seen)
            raise KeyboardInterrupt

    pressed = []
    monkeypatch.setattr("ergodica.run.sample.save_checkpoint", press_at_a_save)
    monkeypatch.setattr(job, "SAVES_A_STAGE", 50)
    fit = eg.sample(STANDARD_NORMAL, sampler=eg.sgld(), warmup=0, checkpoint=tmp_path / "run")
    if is_first:
        assert pressed and fit.draws.shape[1] == 1000 and not fit.settings.repairs
        assert "interrupted while trying to improve" in fit.verdict.notes[-1]
    else:
        assert fit.settings.repairs and f"cut short at {pressed[0]} of" in fit.verdict.reasons[0]


@pytest.mark.cpu
def test_an_interrupted_pilot_is_resumed(tmp_path, monkeypatch):
    straight = run(options={})
    interrupt_at(monkeypatch, lambda stage, record: stage.pilot_steps and record.seen > 20)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "run", {})
    monkeypatch.setattr("ergodica.warmup.general.search_for_modes", None)
    assert_same(run(tmp_path / "run", {}), straight)


def test_a_checkpoint_is_written_at_least_every_tenth_of_a_run(tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr("ergodica.run.sample.save_checkpoint", lambda *a: steps.append(a[-1].steps))
    run(tmp_path / "run")
    assert (steps[0], steps[-1]) == (0, 2000) and np.diff(steps).max() <= 200


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished") / "run"
    run(path, draws=50)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": DATA | {"y": DATA["y"] + (np.arange(5000) == 9) * 1e-3}}, "the data in `y`"),
        ({"model": eg.Model(lambda b: -b @ b, LINEAR.log_likelihood, eg.real(4))}, "prior"),
        ({"model": eg.Model(LINEAR.log_prior, lambda b, row: -b @ b, eg.real(4))}, "likelihood"),
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"chains": 2}, "chains was 4"),
        ({"sampler": eg.sgrhmc(0.2, metric=METRIC, batch_size=500)}, "step_size"),
        ({"sampler": eg.sgrhmc(SCHEDULE, metric=METRIC, batch_size=500, friction=2)}, "friction"),
    ],
)
def test_another_run_is_refused_and_the_file_is_untouched(finished, change, message):
    before = finished.read_bytes()
    with pytest.raises(eg.FileError, match=message):
        run(finished, **change)
    assert finished.read_bytes() == before


@pytest.mark.parametrize("share", [0, 0.5, 0.999])
def test_a_cut_off_checkpoint_is_refused(finished, tmp_path, share):
    whole = finished.read_bytes()
    (tmp_path / "cut").write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(eg.FileError, match="cut off"):
        run(tmp_path / "cut")


def test_a_full_disk_harms_no_earlier_checkpoint(finished, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = finished.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(eg.FileError, match="No space left"):
        run(finished)
    assert finished.read_bytes() == before and list(finished.parent.iterdir()) == [finished]


@pytest.mark.parametrize(
    "name", ["checkpoint-1", "checkpoint-3-processes", "checkpoint-4", "checkpoint-5"]
)
def test_a_stored_checkpoint_resumes(tmp_path, name):
    path = shutil.copy(Path(__file__).parent / f"formats/{name}.npz", tmp_path)
    stored = np.load(path)["draws/theta"]
    fit = eg.sample(LINEAR, version_1_data(), checkpoint=path, warmup=64)
    np.testing.assert_array_equal(fit.draws[:, :20], stored)
    assert fit.draws.shape == (4, 1000, 4) and fit.verdict.ok


def version_1_data():
    """Whole numbers, so that the checksum is the same everywhere."""
    rows = np.arange(2100)
    return {"x": np.column_stack([rows**0, rows % 7, rows % 11, rows % 2]), "y": rows % 5}
