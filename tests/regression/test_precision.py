"""Rounding the rows to float32 never changes a regression."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known import LIMIT, moment_errors
from scipy import special, stats

import ergodica as eg
from ergodica.regression.fitting.anchoring import anchored
from ergodica.regression.problem import pose

ROWS = 400
x, z, noise = np.random.default_rng(0).normal(size=(3, ROWS))
ONES, GROUPS = np.ones(ROWS), np.arange(ROWS) % 20


def assert_least_squares(fit, names, columns, y):
    """Under flat priors, coefficients have Student's distribution and σ² an inverse gamma one.
    The coefficients' `names` are those of the first columns."""
    design = np.column_stack(columns)
    inverse, free = np.linalg.pinv(design), len(y) - design.shape[1] - 1
    squares = np.sum((y - design @ (inverse @ y)) ** 2)
    variance = stats.invgamma(free / 2, scale=squares / 2)
    means = [*(inverse @ y)[: len(names)], variance.mean()]
    sds = [*np.sqrt(variance.mean() * (inverse**2).sum(1))[: len(names)], variance.std()]
    draws = np.dstack([*(fit.draws[name] for name in names), fit.draws["sigma"] ** 2])
    assert fit.verdict.ok and fit.settings.precision == "float64"
    assert moment_errors(draws, np.array(means), np.array(sds)) < LIMIT


def test_two_clocks_that_agree_to_a_twentieth_of_a_second():
    table = pd.read_csv(Path(__file__).parent / "tables/clock.csv")
    fit = eg.regression("received ~ sent", table)
    sent = table["sent"] - table["sent"].mean()
    assert_least_squares(fit, [], [sent / sent.std(), sent**0], table["received"] - table["sent"])
    assert fit.draws["sigma"].mean() == pytest.approx(0.054, abs=0.001)
    assert (table["received"] - fit.predict_table(table)["mean"]).std() < 0.054
    assert fit.loo().elpd == pytest.approx(len(table) * stats.norm(0, 0.054).logpdf(0.054), abs=3)


@pytest.mark.slow
def test_two_clocks_with_a_group_term():
    table = pd.read_csv(Path(__file__).parent / "tables/clock.csv").assign(g=list("abc") * 100)
    fit = eg.regression("received ~ sent + (1|g)", table)
    assert fit.verdict.ok and fit.draws["sigma"].mean() == pytest.approx(0.054, abs=0.001)


@pytest.mark.parametrize("formula", ["y ~ x + (1|g)", "y ~ x + (x|g)"])
@pytest.mark.parametrize("sd", [1e-3, 1e-8])
def test_the_rough_fit_finds_a_group_sd_as_small_as_the_noise(formula, sd):
    problem = pose(formula, {"y": x + sd * (noise + z[GROUPS]), "x": x, "g": GROUPS})
    (hyper,) = anchored(problem.regression, problem.data_in(np.float64)).model.anchor.hyper
    assert hyper[0, 0] == pytest.approx(np.log(sd), abs=2)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_predictor_whose_squares_overflow_is_refused():
    with pytest.raises(eg.DataError, match="`x` holds a number too large"):
        pose("y ~ z + x", {"y": noise, "z": z, "x": np.r_[9e307, x[1:]]})


@pytest.mark.slow
def test_columns_that_differ_in_the_eighth_digit():
    table = {"y": z + noise / 10, "x": x, "near": x + 1e-8 * z}
    fit = eg.regression("y ~ x + near", table, prior_scale=1e12)
    assert_least_squares(fit, ["near"], [table["near"], x, ONES], table["y"])


@pytest.mark.slow
def test_group_effects_a_billion_times_the_noise():
    y = 1e9 * z[GROUPS] + x + noise
    fit = eg.regression("y ~ x + (1|g)", {"y": y, "x": x, "g": GROUPS})
    assert_least_squares(fit, ["x"], [x, np.eye(20)[GROUPS]], y - 1e9 * z[GROUPS])


@pytest.mark.parametrize("family", ["poisson", pytest.param("binomial", marks=pytest.mark.slow)])
def test_counts_of_a_trillion_and_their_leave_one_out(family):
    rng, trials, rows = np.random.default_rng(1), 3 * 10**12, 40
    y = rng.poisson(1e12, rows) if family == "poisson" else rng.binomial(trials, 1 / 3, rows)
    left = "y" if family == "poisson" else f"y | trials({trials})"
    fit, rest = eg.regression(f"{left} ~ 1", {"y": y}, family), rows * trials - y.sum()
    mean, variance, spread = special.psi(y.sum()) - np.log(rows), 1 / y.sum(), y.mean()
    if family == "binomial":
        mean, variance, spread = np.log(y.sum() / rest), variance + 1 / rest, spread * 2 / 3
    assert moment_errors(fit.draws["Intercept"], mean, variance**0.5) < LIMIT
    others = stats.norm((y.sum() - y) / (rows - 1), np.sqrt(spread * rows / (rows - 1)))
    assert fit.loo().elpd == pytest.approx(others.logpdf(y).sum(), abs=LIMIT * np.sqrt(2 / 2000))


@pytest.mark.slow
def test_an_offset_of_ten_million():
    y = np.random.default_rng(2).poisson(np.exp(6 + z))
    fit = eg.regression("y ~ offset(z)", {"y": y, "z": 1e7 + z}, "poisson")
    mean = special.psi(y.sum()) - special.logsumexp(z) - 1e7
    assert moment_errors(fit.draws["Intercept"], mean, y.sum() ** -0.5) < LIMIT


@pytest.mark.slow
def test_a_gamma_response_with_next_to_no_noise():
    fit = eg.regression("y ~ x", {"y": np.exp(3 + x + 1e-8 * noise), "x": x}, "gamma")
    squares = np.linalg.lstsq(np.c_[ONES, x], 1e-8 * noise)[1][0]
    shape = stats.gamma((ROWS - 4) / 2, scale=2 / squares)  # the prior's tail costs two rows
    assert moment_errors(fit.draws["shape"], shape.mean(), shape.std()) < LIMIT
    assert fit.verdict.ok and not fit.verdict.notes


@pytest.mark.slow
def test_a_named_sampler_and_a_resumed_run_read_the_unrounded_rows(tmp_path):
    table, path = {"y": x + 1e-9 * noise, "x": x}, tmp_path / "run.npz"
    eg.regression("y ~ x", table, draws=100, checkpoint=path)
    for options in ({"checkpoint": path}, {"sampler": eg.nuts()}):
        assert_least_squares(eg.regression("y ~ x", table, **options), ["x"], [x, ONES], table["y"])


def test_slopes_on_a_column_far_from_0_keep_their_digits():
    table = {"y": z[GROUPS] * x + noise, "t": 1e9 + x, "g": GROUPS}
    problem = pose("y ~ t + (t|g)", table)
    (term,), effects = problem.regression.groups, np.float32(z[:40]).reshape(1, 40, 1)
    at_the_mean = effects[0, :20, 0] * problem.regression.unit
    intercepts, slopes = (array.values[:, 0] for array in term.report_effects(effects))
    np.testing.assert_allclose(intercepts + slopes * table["t"].mean(), at_the_mean, atol=1e-5)
