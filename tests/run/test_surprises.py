"""Inputs that JAX would accept, and quietly turn into another posterior."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from known import LIMIT, NORMAL_MEAN, moment_errors

import ergodica as eg
from ergodica.posterior.autodiff import AutodiffPosterior

SGLD = eg.sgld(0.1)


@pytest.mark.parametrize("place", ["prior", "likelihood"])
def test_draws_past_a_bound_written_with_where_fail_the_verdict(place):
    def bound(mean, where):
        return jnp.where((mean > -0.5) | (where != place), 0, -jnp.inf)

    model = eg.Model(
        lambda mean: bound(mean, "prior"),
        lambda mean, y: bound(mean, "likelihood") - 0.5 * (y - mean) ** 2,
        eg.real(),
    )
    assert "finite" in eg.sample(model, [0.0], sampler=SGLD, thin=10).verdict.reasons[0]


@pytest.mark.parametrize(
    ("column", "feature"),
    [
        (np.arange(50_000, 90_000, 1000), lambda x: x**2 / 1e10),
        (1.7e9 + np.arange(40.0), lambda t: (t - 1.7e9) / 40),
    ],
    ids=["integers that overflow", "seconds since 1970"],
)
def test_data_that_32_bits_would_change_gets_64(column, feature):
    model = eg.Model(
        lambda b: 0.0, lambda b, row: -0.5 * (row[1] - b * feature(row[0])) ** 2, eg.real()
    )
    x = feature(column)
    fit = eg.sample(model, (column, 2 * x), sampler=eg.hmc(0.1, steps=4))
    assert moment_errors(fit.draws, 2, (x @ x) ** -0.5) < LIMIT
    assert fit.predict(lambda b, x: b * x, 1.0).dtype == np.float64


def test_a_changed_global_changes_the_posterior():
    settings = {"sd": 1.0, "mean": np.zeros(2)}
    density = eg.Density(
        lambda x: -0.5 * jnp.sum(((x - settings["mean"]) / settings["sd"]) ** 2), eg.real(2)
    )
    sampler = eg.sghmc(0.5, integrator="splitting")
    for change in ({}, {"sd": 2.0}, {"mean": np.ones(2)}):
        settings |= change
        assert moment_errors(eg.sample(density, sampler=sampler, thin=8).draws, **settings) < LIMIT


@pytest.mark.cpu
def test_a_frames_text_is_left_out_and_a_mask_is_refused():
    frame = pd.DataFrame({"y": [1.0, 2.0], "name": ["a", "b"]})
    fits = [eg.sample(NORMAL_MEAN, data, sampler=SGLD) for data in (frame, {"y": [1.0, 2.0]})]
    np.testing.assert_equal(fits[0].draws, fits[1].draws)
    with pytest.raises(eg.DataError, match="masked at row 2"):
        eg.sample(NORMAL_MEAN, {"y": np.ma.masked_equal([1, 2, -999], -999)})


def test_divergences_count_when_draws_are_not_kept_but_not_in_the_warm_up():
    def log_density(x):
        return jnp.where(abs(x - 4.5) < 0.5, jnp.nan, -0.5 * x**2 - 0.001 * x**4)

    density, options = eg.Density(log_density, eg.real()), {"sampler": eg.hmc(0.7, steps=3)}
    stored, summaries = (
        eg.sample(density, draws=20_000, keep_draws=keep, **options) for keep in (True, False)
    )
    assert "divergent" in stored.verdict.reasons[0]
    assert summaries.verdict.reasons[0] == stored.verdict.reasons[0]
    assert stored.stats["passes"].max() == 4


@pytest.mark.cpu
def test_failures_in_the_warm_up_do_not_make_the_seed_matter_less(tmp_path):
    edged = eg.Density(lambda x: -0.5 * x**2 + 0 * jnp.sqrt(9 - x**2), eg.real())
    sampler = eg.sghmc()
    first, second = (
        eg.sample(edged, sampler=sampler, checkpoint=c) for c in (None, tmp_path / "r")
    )
    np.testing.assert_array_equal(first.draws, second.draws)
    assert first.settings == second.settings and not first.verdict.ok


def test_a_failure_names_the_parameter_that_failed_first():
    density = eg.Density(
        lambda p: -0.5 * p["a"] ** 2 - 50 * p["z"] ** 2 + 1e-20 * p["a"] * p["z"],
        {"a": eg.real(), "z": eg.real()},
    )
    (reason,) = eg.sample(density, sampler=SGLD).verdict.reasons
    assert "z stopped being finite" in reason


@pytest.mark.parametrize(
    ("sampler", "noise"),
    [
        (eg.sghmc(mass=np.array([1e4, 1e-4]), friction=np.array([1e4, 1e-4])), None),
        (eg.sghmc(noise_estimate=np.array([1e3, 0])), [1e3, 0]),
    ],
    ids=["mass", "noise_estimate"],
)
def test_keywords_keep_their_meaning_under_tuning(sampler, noise):
    sds = np.array([0.01, 100])
    density = eg.Density(lambda x: -0.5 * jnp.sum((x / sds) ** 2), eg.real(2), noise)
    fit = eg.sample(density, sampler=sampler)
    assert fit.verdict.ok and moment_errors(fit.draws, 0, sds, bias=0.04) < LIMIT


def test_a_schedule_in_numpy_is_refused():
    with pytest.raises(eg.SettingError, match=r"jax\.numpy"):
        eg.sgld(lambda steps: 0.1 / np.sqrt(1 + steps))


def test_a_captured_array_follows_a_change_of_precision_and_back():
    centre = np.array([1e8 + 0.25, 2e8 + 0.5])
    posterior = AutodiffPosterior(
        eg.Density(lambda x: -0.5 * ((x - centre) ** 2).sum(), eg.real(2))
    )
    narrow = posterior.evaluate(np.zeros(2))[1]
    with posterior.in_precision(np.float64) as wide:
        assert list(wide.evaluate(np.zeros(2))[1]) == list(centre) != list(narrow)
    assert list(posterior.evaluate(np.zeros(2))[1]) == list(narrow)
