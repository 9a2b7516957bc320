"""The choice of a network's temperature and prior on held-out rows."""

import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from interrupted import interrupted
from known import LIMIT, LINEAR, linear_data, moment_errors
from nets import CURVE, SEPARABLE, curve_data, separable_data, standard_normal

import ergodica as eg
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.warmup import network_tempering
from ergodica.warmup.network import NetworkState
from ergodica.warmup.network_start import fits_already
from ergodica.warmup.network_tempering import SHARE, Tempering, matched_tempering, rescaled

FORMATS = Path(__file__).parent / "formats"
DATA = separable_data()
BRIEF = {"chains": 2, "draws": 8, "warmup": 4000, "thin": 300}


@pytest.fixture(scope="module")
def fit():
    return eg.sample(SEPARABLE, DATA, **BRIEF)


def test_a_prior_that_is_far_too_narrow_is_widened_and_the_verdict_says_so(fit):
    settings, notes = fit.settings, fit.verdict.notes
    assert fit.verdict.ok and settings.temperature < 1 < settings.prior_widening
    assert f"not from the posterior: their temperature is {settings.temperature:.2g}" in notes[0]
    assert "100 held-out rows" in notes[-1] and "sampler=eg.sghmc()" in notes[-1]
    with pytest.raises(eg.ErgodicaError, match="temperature"):
        eg.log_evidence(fit, SEPARABLE, DATA)


def test_a_named_sampler_keeps_the_posterior_and_here_predicts_worse(fit):
    plain = eg.sample(SEPARABLE, DATA, sampler=eg.sghmc(), **BRIEF)
    assert (plain.settings.temperature, plain.settings.prior_widening) == (1, 1)
    assert "was chosen" not in str(plain.verdict)
    new = separable_data(first=1000)
    scores = [x.to_arviz(log_likelihood=True, model=SEPARABLE, table=new) for x in (fit, plain)]
    tempered, posterior = (np.exp(x.log_likelihood["rows"].values).mean((0, 1)) for x in scores)
    gains = np.log(tempered / posterior)
    assert gains.mean() > LIMIT * gains.std() / np.sqrt(len(gains))


def test_a_start_that_has_seen_the_rows_gets_no_trial(fit):
    again = eg.sample(SEPARABLE, DATA, init=fit, **BRIEF)
    assert (
        again.settings.temperature == 1 and "fitted these rows already" in again.verdict.notes[-1]
    )


@pytest.mark.parametrize("offset", [0, 5])
def test_random_weights_are_not_taken_to_fit_the_rows(offset):
    data = curve_data(300)
    posterior = AutodiffPosterior(CURVE, data | {"y": data["y"] + offset})
    starts = np.random.default_rng(0).normal(0, 0.3, (40, posterior.dimension)).astype("f4")
    assert not any(fits_already(posterior, posterior.layers(), theta) for theta in starts)


@pytest.mark.cpu
@pytest.mark.parametrize("pilots", [1, 2, 3])
def test_the_choice_survives_a_checkpoint(fit, tmp_path, monkeypatch, pilots):
    with interrupted(pilots, 300) as stages:
        eg.sample(SEPARABLE, DATA, **BRIEF, checkpoint=tmp_path / "run")
    held_out = [stage.setup.batches.held_out for stage in stages.values()]
    assert held_out == [100, 100, 100, 0][: pilots + 1]
    monkeypatch.setattr(network_tempering, "HELD_OUT_SHARE", 0.2)  # as in another release
    resumed = eg.sample(SEPARABLE, DATA, **BRIEF, checkpoint=tmp_path / "run")
    np.testing.assert_equal((resumed.draws, resumed.stats), (fit.draws, fit.stats))
    assert (resumed.settings, resumed.verdict.notes) == (fit.settings, fit.verdict.notes)


def test_a_checkpoint_of_version_6_and_a_fit_of_version_4_keep_their_target(tmp_path):
    path = shutil.copy(FORMATS / "checkpoint-6-tempered.npz", tmp_path)
    stored, saved = np.load(path)["draws/theta"], eg.load(FORMATS / "fit-4-tempered.nc")
    resumed = eg.sample(SEPARABLE, DATA, **BRIEF, checkpoint=path)
    for each in (resumed, saved):
        np.testing.assert_array_equal(each.draws["b"][:, : stored.shape[1]], stored[..., :16])
        assert each.draws["b"].shape == (2, 8, 16) and each.settings.prior_widening > 1
    assert resumed.settings == saved.settings
    assert "was chosen" in resumed.verdict.notes[-1] and "was chosen" in saved.verdict.notes[-1]


def test_the_matched_target_follows_from_the_ridge_that_gave_the_weights():
    """At the mode under a prior of weight w, the likelihood's push is w times the prior's pull."""
    data, _, _ = linear_data(200)
    model = eg.Model(standard_normal, LINEAR.log_likelihood, LINEAR.params)
    posterior, x = AutodiffPosterior(model, data), data["x"]
    mode = np.linalg.solve(x.T @ x + 30 * np.eye(4), x.T @ data["y"])
    assert matched_tempering(posterior, posterior.layers(), mode) == pytest.approx(
        (0.1, SHARE * 30), 1e-3
    )
    flat = AutodiffPosterior(eg.Model(lambda b: 0.0, LINEAR.log_likelihood, LINEAR.params), data)
    assert matched_tempering(flat, flat.layers(), mode) is None


@pytest.mark.parametrize(("shrunk", "factor"), [(1, 1), (0.8**3, 1.25**3), (1.25, 0.8)])
def test_weights_are_rescaled_only_where_that_clearly_helps(shrunk, factor):
    x = np.random.default_rng(0).normal(size=(2000, 4))
    y = x.sum(1) + np.random.default_rng(1).normal(size=len(x))
    posterior, theta = AutodiffPosterior(LINEAR, {"x": x, "y": y}), jnp.full((2, 4), shrunk)
    found = rescaled(posterior, posterior.layers(), np.asarray(theta), np.arange(1000))
    np.testing.assert_allclose(found, factor * theta, rtol=1e-6)


@pytest.mark.slow
def test_the_draws_follow_the_tempered_target_that_is_reported(monkeypatch):
    monkeypatch.setattr(NetworkState, "chosen", Tempering(0.3, 40.0))
    data, plain_mean, _ = linear_data(1000)
    fit = eg.sample(LINEAR, data, network=True, chains=2, draws=200, thin=2000)
    assert fit.verdict.ok and fit.settings.prior_widening == pytest.approx(40**-0.5)
    covariance = np.linalg.inv(40 * np.eye(4) + data["x"].T @ data["x"])
    mean, sd = covariance @ data["x"].T @ data["y"], np.sqrt(0.3 * np.diag(covariance))
    assert moment_errors(fit.draws, mean, sd) < LIMIT < moment_errors(fit.draws, plain_mean, sd)


@pytest.mark.slow
def test_a_model_that_is_right_nearly_always_keeps_its_posterior():
    """The trial is a test at two standard errors: 2 in 8 would come once in 70 times."""
    fits = (eg.sample(CURVE, curve_data(1000, n), chains=2, draws=8, seed=n) for n in range(8))
    assert sum(fit.settings.temperature != 1 for fit in fits) <= 1
