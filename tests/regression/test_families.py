"""Whole regressions with the newer families, links, censoring, truncation and known errors."""

import json
from math import inf
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from typer.testing import CliRunner

import ergodica as eg
from ergodica.cli.app import app
from ergodica.regression.problem import pose

RNG = np.random.default_rng(0)
ROWS = 60
TABLE = pd.DataFrame({"x": RNG.normal(size=ROWS), "s": RNG.uniform(20, 60, ROWS)})
TABLE["life"] = 2 + 8 * RNG.weibull(1.5, ROWS)
TABLE["t"], TABLE["dead"] = TABLE["life"].clip(upper=12), (TABLE["life"] < 12).astype(int)
TABLE["y"] = 1000 + 50 * abs(RNG.normal(size=ROWS))
TABLE["n"] = RNG.poisson(3, ROWS) * (RNG.random(ROWS) < 0.7)
TABLE["w"] = RNG.integers(1, 3, ROWS)
T, DEAD, Y, S, N, W = (TABLE[name].to_numpy() for name in ("t", "dead", "y", "s", "n", "w"))


def late_weibull(eta, shape):
    law = stats.weibull_min(shape, scale=np.exp(eta) / special.gamma(1 + 1 / shape))
    return W * (np.where(DEAD, law.logpdf(T), law.logsf(T)) - law.logsf(2))


def tobit(eta, sigma):
    law = stats.norm(eta + 10 * TABLE["x"].to_numpy(), np.hypot(sigma, S))
    return np.where(Y > 1060, law.logsf(1060), law.logpdf(Y)) - law.logsf(1000)


def inflated(eta, zi):
    return np.log(zi * (N == 0) + (1 - zi) * stats.poisson.pmf(N, eta))


CASES = {  # the formula, the other arguments, each row's log likelihood, and the two priors
    "weibull": (
        "t | cens(dead == 0) + trunc(lb=2) + weights(w) ~ 1",
        {"family": "weibull"},
        late_weibull,
        {"Intercept": stats.norm(2, 1), "shape": stats.lognorm(1)},
    ),
    "tobit": (
        "pmin(y, 1060) | se(s, sigma=TRUE) + cens(y > 1060) + trunc(1000) ~ offset(10 * x)",
        {},
        tobit,
        {"Intercept": stats.norm(1000, 20), "sigma": stats.lognorm(0.5, scale=np.exp(3))},
    ),
    "identity": (
        "n ~ 1",
        {"family": "zero_inflated_poisson", "link": "identity"},
        inflated,
        {"Intercept": stats.norm(3, 0.5), "zi": stats.beta(2, 3)},
    ),
}
PRIORS = {
    "weibull": {"Intercept": "normal(2, 1)", "shape": "lognormal(0, 1)"},
    "tobit": {"Intercept": "normal(1000, 20)", "sigma": "lognormal(3, 0.5)"},
    "identity": {"Intercept": "normal(3, 0.5)", "zi": "beta(2, 3)"},
}
RANGES = {
    "weibull": [(1.7, 2.7), (0.7, 4)],
    "tobit": [(900, 1080), (1, 90)],
    "identity": [(1.5, 5), (0.01, 0.7)],
}


def by_quadrature(log_likelihoods, priors, ranges):
    """Each parameter's mean and sd, and each row's log density given the others."""
    grid = np.meshgrid(*(np.linspace(*ends, 70) for ends in ranges))
    points = np.reshape(grid, (2, -1, 1))
    by_row = log_likelihoods(*points)
    logs = sum(x.logpdf(at) for x, at in zip(priors.values(), points, strict=True))
    logs = logs + by_row.sum(1, keepdims=True)
    weights = special.softmax(logs).ravel()
    means = points[..., 0] @ weights
    sds = np.sqrt((points[..., 0] - means[:, None]) ** 2 @ weights)
    return means, sds, special.logsumexp(logs) - special.logsumexp(logs - by_row, axis=0)


RUNS = [
    pytest.param(name, sampler, marks=pytest.mark.slow if sampler or name == "weibull" else ())
    for name in CASES
    for sampler in (None, eg.nuts())
]


@pytest.mark.parametrize(("name", "sampler"), RUNS)
def test_posteriors_and_loo_match_quadrature_after_saving(name, sampler, tmp_path):
    formula, options, log_likelihoods, priors = CASES[name]
    fit = eg.regression(formula, TABLE, **options, priors=PRIORS[name], sampler=sampler, draws=500)
    means, sds, left_out = by_quadrature(log_likelihoods, priors, RANGES[name])
    summary = fit.summary().loc[list(priors)]
    assert (abs(summary["mean"] - means) < 4.5 * summary["mcse_mean"]).all()
    assert (abs(summary["sd"] / sds - 1) < 4.5 / np.sqrt(summary["ess_bulk"])).all()
    fit.save(tmp_path / "fit.nc")
    loaded = eg.load(tmp_path / "fit.nc")
    scores = loaded.loo(TABLE)
    np.testing.assert_allclose(scores.pointwise, left_out, atol=0.1)
    pd.testing.assert_frame_equal(loaded.predict_table(TABLE[:3]), fit.predict_table(TABLE[:3]))


def test_a_stored_fit_keeps_its_link_and_its_bounds():
    """It is of `t | cens(dead == 0) + trunc(lb=2) ~ 1`, exponential, with the link identity."""
    fit = eg.load(Path(__file__).parent / "formats" / "censored-3.nc")
    assert f"Link: identity\nCensored: {ROWS - DEAD.sum()} on the right" in repr(fit)
    expected = fit.predict_table(TABLE[:1])["mean"]  # an exponential variable has no memory
    np.testing.assert_allclose(expected, 2 + fit.draws["Intercept"].mean(), rtol=1e-6)


def test_the_command_takes_a_link_and_intervals_with_missing_ends(tmp_path):
    seen = TABLE.assign(start=np.floor(T), end=np.where(DEAD, np.floor(T) + 1, np.nan))
    seen.to_csv(file := tmp_path / "lives.csv", index=False)
    words = ["fit", str(file), "start | cens(1 + dead, end) ~ 1", "--link=log", "--draws=200"]
    printed = json.loads(CliRunner().invoke(app, [*words, "--json"]).stdout)
    assert (printed["rows"], printed["dropped"]) == (ROWS, 0)
    found = printed["parameters"]["Intercept"]
    assert abs(found["mean"] - np.log(TABLE["life"].mean())) < 2 * found["sd"]


def test_a_link_with_an_edge_needs_an_intercept():
    with pytest.raises(eg.ModelError, match="needs an intercept"):
        pose("n ~ 0 + t", TABLE, "poisson", link="identity")


def known_of(formula, family="gaussian", **columns):
    return pose(formula, {"y": [1, 2, 3, 4]} | columns, family).cases.known


@pytest.mark.parametrize(
    "marks",
    [
        [0, 1, -1, 0],
        [0.0, 1.0, -1.0, 0.0],
        ["none", "Right", " left", "none"],
        ["0", "1", "-1", "0"],
    ],
)
@pytest.mark.filterwarnings("ignore:.*numbers as text")
def test_every_spelling_of_censoring_gives_the_same_intervals(marks):
    known = known_of("y | cens(c) ~ 1", c=marks)
    assert [*known.low] == [-inf, 2, -inf, -inf] and [*known.high] == [inf, inf, 3, inf]


def test_truth_values_mark_the_rows_that_are_censored_on_the_right():
    for formula, marks in [
        ("c", [False, True] * 2),
        ("c", ["FALSE", "TRUE"] * 2),
        ("c == 'a'", [*"baba"]),
    ]:
        assert [*known_of(f"y | cens({formula}) ~ 1", c=marks).low] == [-inf, 2, -inf, 4]


def test_only_an_interval_needs_its_end_and_all_are_cut_to_the_truncation():
    formula = "y | cens(c, y2=end) + trunc(lb=1, ub=top) ~ 1"
    columns = {"c": [2, 1, -1, 0], "end": [7.5, None, None, None], "top": [inf, 9, 9, 9]}
    known = known_of(formula, "poisson", **columns)
    assert [*known.low] == [1, 2, 0, -inf] and [*known.high] == [7, 9, 3, inf]
    assert [*known.lb] == [0] * 4 and [*known.ub] == [inf, 9, 9, 9]


def test_a_time_of_zero_may_start_an_interval():
    problem = pose("y | cens(c, y + 1) ~ 1", {"y": [0, 0, 3], "c": [2, 1, 0]}, "lognormal")
    assert problem.specification.facts["censored"] == "1 on the right, 1 in an interval, 1 not"


def test_prediction_needs_the_bounds_and_errors_but_not_the_censoring():
    formula = pose("y | cens(dead) + se(s) + trunc(lb=t, ub=Inf) ~ x", TABLE).specification.formula
    assert formula.predictor_columns == ["x", "t", "s"]


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("n | cens(dead == 2) ~ x", "weibull", r"`n` is 0 .* and in \d+ more.*pmax\(n, 0.5\)"),
        ("x ~ 1", "hurdle_gamma", "needs 0 or more"),
        ("I(0 * n) ~ 1", "hurdle_poisson", "0 in every row used"),
        ("t ~ 1", "beta", r"strictly between 0 and 1.*I\(t / 100\)"),
        ("dead ~ 1", "beta", "use beta_binomial"),
        ("dead ~ 1", "beta_binomial", "needs each row's number of trials"),
        ("t | cens(w) ~ 1", "weibull", r"`w` is 2 .*cens\(w != 2\)"),
        ("t | cens(t > 0) ~ 1", "weibull", "every row used is censored on the right"),
        ("t | cens(2 * dead, t) ~ 1", "weibull", "no value is left"),
        ("dead | cens(x > 0) ~ 1", "bernoulli", "cannot be censored. These can: beta, binomial"),
        ("t | trunc(lb=5) ~ 1", "gamma", "no row is below `5`"),
        ("n | trunc(lb=1) ~ 1", "poisson", "`n` is 0 .* no row is below `1`"),
        ("t | trunc(ub=5) ~ 1", "gamma", "no row is above `5`"),
        ("t | trunc(lb=5, ub=1) ~ 1", "gamma", "must be below the upper one"),
        ("t | trunc(lower=5) ~ 1", "gamma", r"as trunc\(lb=0, ub=100\)"),
        ("t | se(x) ~ 1", "gaussian", "standard error `x` is -.* must be above 0"),
        ("t | se(s, sigma=x) ~ 1", "gaussian", r"se\(s, sigma=TRUE\)"),
        ("t | se(s) ~ 1", "gamma", "needs the family gaussian or student"),
        ("t | se(s) ~ 1; sigma ~ x", "gaussian", r"sigma=TRUE"),
        ("t | cens(dead) + cens(dead) ~ 1", "gamma", "may each stand once"),
        ("t ~ x + cens(dead)", "gamma", r"out of place.*y \| cens\(c\)"),
        ("t | mi() ~ x", "gaussian", "Missing responses are not imputed"),
        ("n | rate(t) ~ x", "poisson", r"offset\(log\(t\)\)"),
        ("Surv(t, dead) ~ x", "weibull", r"`time \| cens\(event == 0\)`"),
        ("survival::Surv(t, dead) ~ x", "weibull", r"`time \| cens\(event == 0\)`"),
        ("censored(t, dead) ~ x", "weibull", r"`y \| cens\(c\)`"),
        ("truncated(t, lb=0) ~ x", "gaussian", r"`y \| trunc\(lb=a, ub=b\)`"),
        ("weighted(t, n) ~ x", "gaussian", r"`y \| weights\(w\)`"),
        ("mvbind(t, y) ~ x", "gaussian", "one response"),
    ],
)
def test_refusals_say_what_to_write(formula, family, message):
    with pytest.raises(eg.ErgodicaError, match=message):
        pose(formula, TABLE, family)


@pytest.mark.parametrize(
    ("family", "link", "means"),
    [
        ("bernoulli", "log", lambda x: np.exp(1.8 * x - 1.5)),
        ("bernoulli", "identity", lambda x: 1.6 * x - 0.3),
        ("poisson", "identity", lambda x: 6 * x - 1),
    ],
)
def test_a_best_fit_on_the_edge_of_the_possible_means_is_refused(family, link, means):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 600)
    y = rng.poisson(means(x).clip(0)) if family == "poisson" else rng.random(600) < means(x)
    with pytest.raises(eg.ModelError, match="Use the family's own link"):
        eg.regression("y ~ x", {"x": x, "y": y}, family, link=link)


def test_a_search_does_not_stick_at_an_edge_that_the_mode_is_far_from():
    """Newton's first steps here reach a mean of 0, where the best fit's least is 1."""
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 1, (2, 600))
    y, design = rng.poisson(1.2 + 4 * x), np.c_[np.ones(600), x, z]
    fit = eg.regression("y ~ x + z", {"x": x, "z": z, "y": y}, "poisson", link="identity")
    assert fit.verdict.ok and not fit.settings.repairs
    best = np.array([1.0, 4, 0])
    for _ in range(20):  # Fisher's scoring
        weighted = design.T / (design @ best)
        best = np.linalg.solve(weighted @ design, weighted @ y)
    summary = fit.summary()
    assert (abs(summary["mean"] - best) < 0.2 * summary["sd"]).all()
