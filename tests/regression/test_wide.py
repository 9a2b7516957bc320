"""Models with too many group effects to keep all their draws, at a size that is made small."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ergodica as eg
from ergodica.backend.resources import Backend
from ergodica.diagnostics.bias import measure_bias
from ergodica.diagnostics.moments import Moments
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.regression import model
from ergodica.regression.fitting.anchoring import anchored
from ergodica.regression.problem import pose
from ergodica.regression.rows import ordering
from ergodica.regression.structure import glm
from ergodica.run import record

FORMULA, ROWS = "y ~ x + (1|user) + (1|shop)", 3000
_rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"user": np.arange(ROWS) % 400, "shop": _rng.integers(20, size=ROWS)})
TABLE["x"] = _rng.normal(size=ROWS)
TABLE["y"] = _rng.normal(TABLE.x + _rng.normal(size=400)[TABLE.user] + np.sin(TABLE.shop))


@pytest.fixture(scope="module", autouse=True)
def small_limits():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(glm, "MANY_EFFECTS", 100)
        patch.setattr(model, "BULKY", 50)
        patch.setattr(ordering, "WINDOW", 64)
        patch.setattr(record, "THINNED_NUMBERS", 4 * 425 * 70)
        yield


@pytest.fixture(scope="module")
def fit(small_limits):
    return eg.regression(FORMULA, TABLE)


@pytest.fixture(scope="module")
def whole(small_limits):
    """The same run, with room for every draw."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(record, "THINNED_NUMBERS", 2**28)
        return eg.regression(FORMULA, TABLE)


@pytest.mark.cpu
def test_only_the_effects_of_large_terms_are_thinned(fit, whole):
    assert fit.verdict.ok and list(fit.draws) == list(whole.draws)
    for name, draws in whole.draws.items():
        kept = draws[:, :: 16 if name.startswith("user[") else 1]
        np.testing.assert_allclose(fit.draws[name], kept, rtol=1e-5, atol=1e-6, strict=True)
    assert fit.stats["step_size"].shape == (4, 1000)


@pytest.mark.cpu
def test_means_and_sds_are_those_of_all_the_draws(fit, whole):
    draws = np.array(list(whole.draws.values()), float).reshape(len(whole.draws), -1)
    np.testing.assert_allclose(fit.summary()["mean"], draws.mean(1), atol=1e-6)
    np.testing.assert_allclose(fit.summary()["sd"], draws.std(1, ddof=1), rtol=1e-5)


def test_it_is_saved_shown_and_exported(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for loaded in (eg.load(tmp_path), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
        np.testing.assert_equal(loaded.draws, fit.draws)
    assert "sd(user)" in str(fit) and len(fit.plot_intervals("user").axes) == 1
    exported = fit.to_arviz()
    assert exported.posterior["shop"].shape == (4, 1000, 20)
    np.testing.assert_array_equal(
        exported.posterior_thinned["user"].sel(draw=32, user_dim_0="7"), fit.draws["user[7]"][:, 2]
    )


def test_predictions_use_the_draws_that_have_every_effect(fit):
    new = pd.DataFrame({"x": [0.5], "user": [7], "shop": [3]})
    rest = fit.draws["Intercept"] + 0.5 * fit.draws["x"] + fit.draws["shop[3]"]
    expected = rest[:, ::16] + fit.draws["user[7]"]
    assert fit.predict_table(new)["mean"][0] == pytest.approx(expected.mean())
    pointwise = fit.to_arviz(log_likelihood=True).log_likelihood["y"]
    assert pointwise.shape == (4, 63, ROWS) and list(pointwise["draw"]) == list(range(0, 1000, 16))


@pytest.mark.cpu
def test_a_run_resumes_with_its_running_summaries(fit, tmp_path):
    options = {"checkpoint": tmp_path / "run.npz"}
    eg.regression(FORMULA, TABLE, draws=130, **options)
    resumed = eg.regression(FORMULA, TABLE, **options)
    pd.testing.assert_frame_equal(resumed.summary(), fit.summary(), rtol=1e-4, atol=1e-5)
    with pytest.raises(eg.SettingError, match="summaries of 1000 draws"):
        eg.regression(FORMULA, TABLE, draws=500, **options)


def test_many_terms_of_which_none_is_large_keep_every_draw(tmp_path, monkeypatch):
    monkeypatch.setattr(model, "BULKY", 400)
    options = {"checkpoint": tmp_path / "run.npz", "warmup": 10, "thin": 1}
    eg.regression(FORMULA, TABLE, draws=20, **options)
    assert eg.regression(FORMULA, TABLE, draws=80, **options).draws["user[7]"].shape == (4, 80)


@pytest.mark.parametrize("sd", [1.0, 1.3])
def test_bias_is_measured_on_a_part_of_the_draws_with_the_moments_of_all(sd):
    normal = AutodiffPosterior(eg.Density(lambda x: -x @ x / 2, eg.real(3)), None, Backend())
    theta = np.random.default_rng(0).normal(0, sd, (4, 4000, 3))
    whole = Moments.of(theta, np.full(theta.shape[:2], 0.01))
    found = measure_bias(normal, theta[:, ::200], None, 1.0, None, whole).sd
    of_all = sd / np.sqrt(2 * 16_000)  # the standard error of an sd
    assert (abs(found.value - (sd - 1)) < 4 * np.hypot(found.error, of_all)).all()


def test_the_order_and_the_short_blocks_change_no_gradient(monkeypatch):
    problem = pose("I(y > 0) ~ x + (x|user) + (1|shop)", pd.concat([TABLE] * 3), "bernoulli")
    regression, data = problem.regression, problem.data
    target = anchored(regression, data).model
    thetas = np.random.default_rng(0).normal(0, 0.1, (3, target._space.size))
    found = target._posterior(ordering.by_level(regression, data), Backend()).evaluate(thetas)
    monkeypatch.setattr(glm, "MANY_EFFECTS", 10**6)
    expected = target._posterior(data, Backend()).evaluate(thetas)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-3)


FORMATS = Path(__file__).parent / "formats"


def tiny_fit(patch, **options):
    """The run of the stored files, which keeps every other draw of its users' effects."""
    patch.setattr(glm, "MANY_EFFECTS", 5)
    patch.setattr(model, "BULKY", 5)
    patch.setattr(record, "THINNED_NUMBERS", 0)
    rows = np.arange(60)
    table = {"y": rows % 6 + (rows * 7 % 11) / 4, "user": rows % 6}
    return eg.regression("y ~ (1|user)", table, chains=1, **options)


def test_files_with_thinned_effects_open_and_resume(monkeypatch, tmp_path):
    stored = eg.load(FORMATS / "thinned-3.nc")
    assert stored.draws["user[5]"].shape == (1, 15) and stored.draws["sigma"].shape == (1, 30)
    path = shutil.copy(FORMATS / "thinned-checkpoint-5.npz", tmp_path)
    same = tiny_fit(monkeypatch, draws=30, checkpoint=path)
    pd.testing.assert_frame_equal(same.summary(), stored.summary(), rtol=1e-3, atol=1e-4)
    longer = tiny_fit(monkeypatch, draws=60, checkpoint=path)
    np.testing.assert_array_equal(longer.draws["sigma"][:, :30], stored.draws["sigma"])
