import gc
import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import ergodica as eg
from ergodica.files.table import read_table


def test_a_gaussian_fit_far_from_the_origin_matches_the_exact_posterior():
    rng = np.random.default_rng(0)
    rows = 2000
    year, group = rng.uniform(2000, 2020, rows), rng.choice(list("abc"), rows)
    y = 1e9 + 3 * year + 5 * (group == "c") + rng.normal(0, 4, rows)
    table = pl.DataFrame({"y": [*y, None], "year": [*year, 0.0], "g": [*group, "z"]})

    fit = eg.regression("y ~ year + g", table, prior_scale=1e12, seed=0)

    # These priors are flat where the likelihood is, so the coefficients follow a Student t.
    design = np.column_stack([np.ones(rows), year, group == "b", group == "c"])
    mean, (squares,), *_ = np.linalg.lstsq(design, y - 1e9)
    variance = stats.invgamma((rows - 5) / 2, scale=squares / 2)
    sd = np.sqrt(variance.mean() * np.diag(np.linalg.inv(design.T @ design)))
    summary = fit.summary()
    assert list(summary.index) == ["Intercept", "year", "g=b", "g=c", "sigma"]
    assert (fit.rows, fit.dropped, fit.verdict.ok) == (rows, 1, True)
    means = [mean[0] + 1e9, *mean[1:], variance.expect(np.sqrt, lb=8, ub=32)]
    np.testing.assert_array_less(abs(summary["mean"] - means), 4 * summary["mcse_mean"])
    errors = abs(summary["sd"][:-1] / sd - 1)
    np.testing.assert_array_less(errors, 4 / np.sqrt(2 * summary["ess_tail"][:-1]))


@pytest.mark.cpu
def test_fitting_saving_and_predicting_compile_nothing(compilations, tmp_path):
    rng = np.random.default_rng(0)
    table = {"x": rng.normal(size=3000), "g": rng.integers(10, size=3000)}
    table["y"] = rng.poisson(np.exp(table["x"] / 2 + rng.normal(size=10)[table["g"]]))
    eg.regression("y ~ x + (1|g)", table, "poisson", draws=200).save(tmp_path / "fit.nc")
    fit = eg.load(tmp_path / "fit.nc")
    assert np.isfinite(fit.loo(table).elpd) and len(fit.predict_table(table)) == 3000
    assert not compilations


@pytest.mark.cpu
def test_many_fits_in_one_process_leave_nothing_behind(compilations):
    def held_after(seeds):
        for seed in seeds:
            rng = np.random.default_rng(seed)
            table = {"y": rng.normal(size=900 + seed), "x": rng.normal(size=900 + seed)}
            eg.regression("y ~ x", table, draws=20, warmup=20)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = held_after(range(2)), held_after(range(2, 8))
    finally:
        tracemalloc.stop()
    assert after - before < 6 * 10_000 and not compilations


def test_an_offset_scales_the_prediction():
    table = {"y": [2, 4, 6], "t": [1, 2, 3]}
    fit = eg.regression("y ~ 1 + offset(log(t))", table, "poisson", prior_scale=1000)
    found, ess = fit.predict_table({"t": [10]}).iloc[0], fit.summary()["ess_bulk"].iloc[0]
    # Under a flat prior on its log, the rate is Gamma(12, 6), and a new count negative binomial.
    rate, count = stats.gamma(12, scale=10 / 6), stats.nbinom(12, 6 / 16)
    assert fit.verdict.ok
    assert abs(found["mean"] - 20) < 4 * rate.std() / np.sqrt(ess)
    assert abs(found["sd"] - rate.std()) < 4 * rate.std() / np.sqrt(ess)
    assert [found["lower"], found["upper"]] == pytest.approx(count.interval(0.9), abs=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "column", "event"),
    [
        ("y ~ 1", ["yes"] * 90 + ["no"] * 10, "y = yes"),
        ("y ~ 1", [False] * 10 + [True] * 90, "y = True"),
        ("y | weights(10 + 80 * y) ~ 1", [0, 1], "y = 1"),
    ],
)
def test_ninety_yes_and_ten_no(formula, column, event):
    fit = eg.regression(formula, {"y": column}, "bernoulli", prior_scale=1000)
    found = fit.summary().loc["Intercept"]
    assert abs(found["mean"] - (special.psi(90) - special.psi(10))) < 4 * found["mcse_mean"]
    assert fit.verdict.ok and f"Event: {event}" in repr(fit)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["categorical", "ordinal"])
def test_levels_alone_match_importance_sampling(family):
    counts, rng = np.array([12, 5, 30]), np.random.default_rng(0)
    fit = eg.regression("y ~ 1", {"y": np.repeat([1, 2, 3], counts)}, family, prior_scale=2)
    points = rng.normal(0, 2, (2_000_000, 2))
    if family == "ordinal":
        points.sort()
        shares = np.diff(special.expit(points), prepend=0, append=1)
    else:
        shares = special.softmax(np.pad(points, [(0, 0), (1, 0)]), axis=1)
    weights = special.softmax(np.log(shares) @ counts)
    summary = fit.summary()
    errors = np.sqrt(summary["mcse_mean"] ** 2 + summary["sd"] ** 2 * (weights @ weights))
    np.testing.assert_array_less(abs(summary["mean"] - weights @ points), 4 * errors)
    assert fit.verdict.ok


@pytest.mark.slow
def test_loo_matches_the_exact_predictive_densities():
    rng, rows = np.random.default_rng(0), 80
    x = rng.normal(size=rows)
    y = 1000 * (x + rng.normal(size=rows))
    priors = {"sigma": "lognormal(0, 1000)"}  # flat in log sigma, which gives Student's t
    loo = eg.regression("y ~ x", {"y": y, "x": x}, prior_scale=1e9, priors=priors).loo()
    design = np.column_stack([np.ones(rows), x])
    hat = design @ np.linalg.pinv(design)
    residuals, rest = y - hat @ y, 1 - hat.diagonal()
    variances = (residuals @ residuals - residuals**2 / rest) / (rows - 3) / rest
    exact = stats.t.logpdf(residuals / rest, rows - 3, scale=np.sqrt(variances))
    assert abs(loo.elpd - exact.sum()) < 4 * np.sqrt(2 * loo.p_loo / 2000)


TALL = {
    "bike_negbinomial": (
        "bike_hour",
        "cnt ~ yr + workingday + temp + atemp + hum + windspeed"
        " + C(season) + C(weathersit) + C(hr)",
        "negbinomial",
        2.5,
    ),
    "diamonds_student": (
        "diamonds",
        "log(price) ~ log(carat) + depth + table + x + y + z + cut + color + clarity",
        "student",
        10,
    ),
    "covertype_logistic": ("covertype_subset", "I(Cover_Type == 2) ~ .", "bernoulli", 2.5),
    "flights_logistic": (
        "flights",
        "I(arr_delay > 15) ~ I((hour - 13) / 5) + I((distance - 1000) / 700)"
        " + carrier + origin + C(month) + dest",
        "bernoulli",
        2.5,
    ),
}
RENAMED = {
    "log(carat)": "log_carat",
    "I((hour - 13) / 5)": "hour",
    "I((distance - 1000) / 700)": "distance",
}


@pytest.mark.slow
@pytest.mark.parametrize("posterior", TALL)
def test_real_tables_match_full_data_nuts(shared_data, posterior):
    file, formula, family, prior_scale = TALL[posterior]
    table = read_table(shared_data / f"tables/{file}.csv.gz")
    fit = eg.regression(formula, table, family, prior_scale, seed=0)
    summary = fit.summary().rename(index=RENAMED)
    reference = json.loads((shared_data / "tall" / posterior / "reference.json").read_text())
    assert (fit.rows, len(summary)) == (reference["rows"], len(reference["parameters"]))
    for name, expected in reference["parameters"].items():
        ours = summary.loc[name.removeprefix("b[").removesuffix("]")]
        assert abs(ours["mean"] - expected["mean"]) < 0.1 * expected["sd"], name
        assert abs(ours["sd"] - expected["sd"]) < 0.1 * expected["sd"], name
    assert fit.verdict.ok
