import json

import numpy as np
import polars as pl
import pytest
from scipy import stats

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
