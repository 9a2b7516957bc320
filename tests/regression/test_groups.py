"""Group terms against posteriors that quadrature gives, with default settings."""

import json
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import ergodica as eg
from ergodica.files.table import read_table

FLAT = 1e6


def midpoints(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def check(fit, log_weights, moments):
    """`moments` has each parameter's mean and variance at each point of the grid."""
    assert fit.verdict.ok, fit.verdict
    weights = np.exp(log_weights - log_weights.max())
    weights /= weights.sum()
    summary = fit.summary()
    for name, (means, variances) in moments.items():
        mean = np.sum(weights * means)
        variance = np.sum(weights * ((means - mean) ** 2 + variances))
        ours = summary.loc[name]
        assert abs(ours["mean"] - mean) < 4 * ours["mcse_mean"], name
        squares = (fit.draws[name] - mean) ** 2
        error = squares.std() / np.sqrt(min(ours["ess_tail"], ours["ess_bulk"]))
        assert abs(squares.mean() - variance) < 4 * error, name


def sizes(levels, rows):
    return np.random.default_rng(levels).integers(1, 2 * rows, levels)


INTERCEPTS = {
    "3 strong": (sizes(3, 200), 3),
    "3 weak": (sizes(3, 3), 0.5),
    "8 of both": (np.array([600, 500, 400, 1, 2, 1, 3, 2]), 0.15),
    "20 strong": (sizes(20, 60), 10),
    "20 weak": (sizes(20, 3), 0.5),
    "20 with no sd": (sizes(20, 60), 0),
    "200 strong": (sizes(200, 8), 3),
    "200 with no sd": (sizes(200, 3), 0),
}


QUICK = ("3 strong", "8 of both", "20 with no sd")


@pytest.mark.parametrize(
    "case", [pytest.param(x, marks=[] if x in QUICK else pytest.mark.slow) for x in INTERCEPTS]
)
def test_varying_intercepts(case):
    (counts, sd), rng = INTERCEPTS[case], np.random.default_rng(0)
    levels = len(counts)
    g = np.repeat(np.arange(levels), counts)
    y = 5 + sd * rng.normal(size=levels)[g] + rng.normal(size=len(g))
    fit = eg.regression("y ~ (1|g)", {"y": y, "g": g})

    unit, means = y.std(), np.bincount(g, y) / counts
    tau, sigma = np.meshgrid(midpoints(0, 6 * unit, 1500), midpoints(0.1, 4, 300), sparse=True)
    precision, pull, squares = (2.5 * unit) ** -2, 0, 0
    for count, mean in zip(counts, means - np.median(y), strict=True):
        variance = tau**2 + sigma**2 / count
        precision, pull = precision + 1 / variance, pull + mean / variance
        squares += mean**2 / variance + np.log(variance)
    squares += np.sum((y - means[g]) ** 2) / sigma**2 + 2 * (len(y) - levels) * np.log(sigma)
    squares += np.log(precision) - pull**2 / precision + (tau**2 + sigma**2) / unit**2
    intercept, noise = np.median(y) + pull / precision, sigma**2 / counts[0]
    share = tau**2 / (tau**2 + noise)
    first = (share * (means[0] - intercept), share * noise + share**2 / precision)
    moments = {"Intercept": (intercept, 1 / precision), "g[0]": first}
    check(fit, -squares / 2, moments | {"sd(g)": (tau, 0), "sigma": (sigma, 0)})


@pytest.mark.parametrize(("start", "slope_sd"), [(0, 6), (20, 0)])
def test_correlated_slopes_on_an_uncentred_column(start, slope_sd):
    """The first has the shape of the sleep study of Belenky et al."""
    rng, levels, days = np.random.default_rng(start), 18, start + np.arange(10.0)
    design = np.column_stack([np.ones(10), days])
    effects = rng.multivariate_normal(
        [250, 10], [[625, 8 * slope_sd], [8 * slope_sd, slope_sd**2]], levels
    )
    y = effects @ design.T + rng.normal(0, 25, (levels, 10))
    table = {"y": y.ravel(), "x": np.tile(days, levels), "g": np.repeat(range(levels), 10)}
    priors = {"sd(g)": "halfnormal(50)", "sd(x|g)": "halfnormal(10)", "sigma": "halfnormal(50)"}
    fit = eg.regression("y ~ x + (x|g)", table, prior_scale=FLAT, priors=priors)

    estimates, residuals, *_ = np.linalg.lstsq(design, y.T)
    noise, scatter = np.linalg.inv(design.T @ design), (levels - 1) * np.cov(estimates)
    grid = midpoints(0, 160, 80), midpoints(0, 16 if slope_sd else 7, 70), midpoints(-1, 1, 100)
    one, two, rho, sigma = np.meshgrid(*grid, midpoints(17, 35, 14), sparse=True)
    a, c = one**2 + sigma**2 * noise[0, 0], two**2 + sigma**2 * noise[1, 1]
    b = rho * one * two + sigma**2 * noise[0, 1]
    squares = (c * scatter[0, 0] - 2 * b * scatter[0, 1] + a * scatter[1, 1]) / (a * c - b**2)
    squares += (levels - 1) * np.log(a * c - b**2) + (one**2 + 25 * two**2 + sigma**2) / 50**2
    squares += residuals.sum() / sigma**2 + 2 * (y.size - 2 * levels) * np.log(sigma)
    moments = {
        "Intercept": (estimates[0].mean(), a / levels),
        "x": (estimates[1].mean(), c / levels),
    }
    moments |= {"sd(g)": (one, 0), "sd(x|g)": (two, 0), "cor(Intercept,x|g)": (rho, 0)}
    check(fit, -squares / 2, moments)


@pytest.mark.parametrize("slope_sd", [0.5, pytest.param(0, marks=pytest.mark.slow)])
def test_slopes_on_calendar_years_are_found_with_default_priors(slope_sd):
    rng, levels = np.random.default_rng(0), 30
    year, g = np.tile(np.arange(2000.0, 2020), levels), np.repeat(range(levels), 20)
    heights, slopes = rng.normal(0, 3, levels), rng.normal(1, slope_sd, levels)
    y = heights[g] + slopes[g] * (year - 2010) + rng.normal(size=len(g))
    fit = eg.regression("y ~ year + (year|g)", {"y": y, "year": year, "g": g})
    assert fit.verdict.ok and not fit.settings.repairs, fit.verdict
    found = fit.summary().loc["sd(year|g)"]
    assert abs(found["mean"] - slopes.std()) < 2 * found["sd"] < 0.2


@pytest.mark.parametrize(("outer_sd", "inner_sd"), [(0, 3), (3, 1)])
def test_nested_intercepts(outer_sd, inner_sd):
    rng, shape = np.random.default_rng(outer_sd), (8, 4, 40)
    y = outer_sd * rng.normal(size=(8, 1, 1)) + inner_sd * rng.normal(size=(8, 4, 1))
    y = y + rng.normal(size=shape)
    a, b, _ = np.indices(shape).reshape(3, -1)
    fit = eg.regression("y ~ (1|a/b)", {"y": y.ravel(), "a": a, "b": b}, prior_scale=FLAT)

    grid = midpoints(0, 14, 200), midpoints(0, 7, 200), midpoints(0.85, 1.15, 40)
    outer, inner, sigma = np.meshgrid(*grid, sparse=True)
    cells = y.mean(2, keepdims=True)
    tops = cells.mean(1, keepdims=True)
    of_cell = inner**2 + sigma**2 / 40
    of_top = outer**2 + of_cell / 4
    strata = [
        (y - cells, sigma**2, 32 * 39),
        (cells - tops, of_cell, 24),
        (tops - y.mean(), of_top, 7),
    ]
    squares = sum(np.sum(d**2) / variance + free * np.log(variance) for d, variance, free in strata)
    squares += (outer**2 + inner**2 + sigma**2) / y.var()
    moments = {"Intercept": (y.mean(), of_top / 8), "sd(a)": (outer, 0), "sd(a:b)": (inner, 0)}
    check(fit, -squares / 2, moments)


def test_crossed_and_nearly_nested_terms():
    """Pupils mostly stay in one school, and raters see every school."""
    rng, rows = np.random.default_rng(0), 1200
    pupil, rater = rng.integers(400, size=rows), rng.integers(5, size=rows)
    school = np.where(rng.random(rows) < 0.97, pupil % 12, rng.integers(12, size=rows))
    groups = {"pupil": pupil, "school": school, "rater": rater}
    y = sum(rng.normal(size=g.max() + 1)[g] for g in groups.values()) + rng.normal(size=rows)
    known = {"sigma": "lognormal(0, 0.001)", "sd(pupil)": "lognormal(0, 0.001)"}
    formula = "y ~ (1|pupil) + (1|school) + (1|rater)"
    fit = eg.regression(formula, groups | {"y": y}, prior_scale=10, priors=known)

    # With the pupils integrated out, the other 18 coefficients are normal given their two sds.
    design = np.column_stack([np.ones(rows), np.eye(12)[school], np.eye(5)[rater]])
    whitened = np.linalg.solve(np.eye(rows) + (pupil == pupil[:, None]), design)
    one, two = np.meshgrid(midpoints(0, 4, 80), midpoints(0, 8, 160))
    sds = np.stack([10 + 0 * one, *12 * [one], *5 * [two]], axis=-1)
    covariance = np.linalg.inv(design.T @ whitened + np.eye(18) / sds[..., None] ** 2)
    mean = covariance @ (pull := y @ whitened)
    squares = 2 * np.log(sds).sum(-1) - np.linalg.slogdet(covariance)[1] - mean @ pull
    squares += (one**2 + two**2) / y.var()
    places = {"Intercept": 0, "school[0]": 1, "rater[4]": 17}
    moments = {name: (mean[..., i], covariance[..., i, i]) for name, i in places.items()}
    check(fit, -squares / 2, moments | {"sd(school)": (one, 0), "sd(rater)": (two, 0)})


@pytest.mark.slow
def test_one_row_a_group_leaves_the_two_sds_to_their_priors():
    table = read_table(Path(__file__).parent / "tables/one_row_a_group.csv")
    fit = eg.regression("y ~ x + (1|id)", table, prior_scale=FLAT)

    y, design = table["y"].to_numpy(), np.column_stack([np.ones(len(table)), table["x"]])
    estimates, residual, *_ = np.linalg.lstsq(design, y)
    tau, sigma = np.meshgrid(*2 * [midpoints(0, 2 * y.std(), 600)], sparse=True)
    variance = tau**2 + sigma**2
    squares = residual / variance + (len(y) - 2) * np.log(variance) + variance / y.var()
    slope = estimates[1], variance * np.linalg.inv(design.T @ design)[1, 1]
    check(fit, -squares / 2, {"x": slope, "sd(id)": (tau, 0), "sigma": (sigma, 0)})


def test_an_sd_of_zero_costs_about_as_much_as_one_of_one():
    rng, g = np.random.default_rng(0), np.arange(20_000) % 100
    effects, noise = rng.normal(size=100)[g], rng.normal(size=len(g))
    fits = [eg.regression("y ~ (1|g)", {"y": sd * effects + noise, "g": g}) for sd in (0, 1)]
    assert all(fit.verdict.ok for fit in fits)
    assert fits[0].cost.full_gradients < 2 * fits[1].cost.full_gradients


@pytest.mark.slow
def test_twenty_thousand_groups():
    rng, levels = np.random.default_rng(0), 20_000
    x, g = rng.normal(size=3 * levels), np.arange(3 * levels) // 3
    y = 2 * x + rng.normal(0, 0.7, levels)[g] + rng.normal(size=3 * levels)
    tracemalloc.start()
    fit = eg.regression("y ~ x + (1|g)", {"y": y, "x": x, "g": g}, draws=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * levels**2  # one groups × groups array, a third of a rows × groups one
    assert fit.draws["g[0]"].dtype == np.float32
    for name, truth in {"x": 2, "sd(g)": 0.7, "sigma": 1}.items():
        assert abs(fit.draws[name].mean() - truth) < 4 * fit.draws[name].std() < 0.04


@pytest.mark.slow
def test_aircraft_match_full_data_nuts(shared_data):
    columns = ["arr_delay", "hour", "tailnum", "dest", "month"]
    table = read_table(shared_data / "tables/flights.csv.gz", columns).query("month <= 3")
    formula = "I(arr_delay > 15) ~ hour + (1|tailnum) + (1|dest)"
    fit = eg.regression(formula, table.assign(hour=(table["hour"] - 13) / 5), "bernoulli", 2.5)
    reference = json.loads((shared_data / "tall/flights_aircraft/reference.json").read_text())
    assert fit.verdict.ok and len(fit.draws) == len(reference["parameters"])
    for name, expected in reference["parameters"].items():
        ours = fit.draws[re.sub(r"^b\[(.*)\]", r"\1", re.sub("^tau_(.*)", r"sd(\1)", name))]
        assert abs(ours.mean() - expected["mean"]) < 0.15 * expected["sd"], name
        assert abs(ours.std() - expected["sd"]) < 0.15 * expected["sd"], name
