"""The prior alone, K-fold cross-validation and the evidence, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from known import LIMIT, moment_errors
from scipy import stats
from unfitted import unfitted

import ergodica as eg
from ergodica.diagnostics.kfold import error_of_sum

ROWS = 48
rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.normal(3, 2, ROWS), "g": np.arange(ROWS) % 6, "w": 1})
TABLE["y"] = 5 + TABLE["x"] + rng.normal(0, 3, 6)[TABLE["g"]] + rng.normal(0, 2, ROWS)
TABLE["n"] = rng.poisson(3, ROWS)
# These priors leave the sds no room, so that the responses are jointly normal.
PINNED = {"sigma": "normal(2, 0.001)", "sd(g)": "normal(3, 0.001)"}
X, G = np.column_stack([np.ones(ROWS), TABLE["x"]]), np.eye(6)[TABLE["g"]]
COVARIANCE = 16 * X @ X.T + 9 * G @ G.T + 4 * np.eye(ROWS)


@pytest.fixture(scope="module")
def normal():
    return eg.regression("y ~ x + (1|g)", TABLE, prior_scale=4, priors=PINNED)


def held_out(folds):
    """Each row's log density given the other folds, and the sd of one draw's ratio to it."""
    y, found = TABLE["y"].to_numpy(), np.empty((2, ROWS))
    for row in range(ROWS):
        seen = folds != folds[row]
        gain = np.linalg.solve(COVARIANCE[seen][:, seen], COVARIANCE[seen, row])
        mean, variance = gain @ y[seen], COVARIANCE[row, row] - gain @ COVARIANCE[seen, row]
        density = stats.norm.pdf(y[row], mean, variance**0.5)
        square = stats.norm.pdf(y[row], mean, (variance - 2) ** 0.5) / np.sqrt(16 * np.pi)
        found[:, row] = np.log(density), np.sqrt(square / density**2 - 1)
    return found


@pytest.mark.slow
@pytest.mark.parametrize("by", [None, "g"])
def test_kfold_gives_the_densities_given_the_other_folds(normal, by):
    found = normal.kfold(2, by)
    assert (found.k, found.by, found.failed) == (2, by, ())
    assert list(np.bincount(found.folds)) == [24, 24]
    assert (pd.Series(found.folds).groupby(TABLE["g"]).nunique() == 1).all() == bool(by)
    exact, sds = held_out(found.folds)
    assert (abs(found.pointwise - exact) < LIMIT * sds / np.sqrt(1000)).all()
    assert found.p_kfold > 0 and f"elpd {found.elpd:.1f} ± {found.se:.1f}" in repr(found)


def test_a_clustered_error_is_that_of_the_clusters_totals():
    terms = TABLE["y"].to_numpy()
    totals = TABLE.groupby("g")["y"].sum()
    assert error_of_sum(terms, TABLE["g"].to_numpy()) == pytest.approx(6 * totals.sem())
    assert error_of_sum(terms) == pytest.approx(np.sqrt(ROWS * terms.var()))


@pytest.mark.slow
def test_compare_takes_folds_of_one_kind(normal, tmp_path):
    pooled = eg.regression("y ~ x", TABLE)
    pooled.save(tmp_path / "fit.nc")
    with pytest.raises(eg.SettingError, match="Pass the table"):
        eg.load(tmp_path / "fit.nc").kfold()
    by_group = {"groups": normal.kfold(2, "g"), "pooled": pooled.kfold(2, "g")}
    again = eg.load(tmp_path / "fit.nc").kfold(2, "g", TABLE)
    np.testing.assert_array_equal(again.pointwise, by_group["pooled"].pointwise)
    ranking = eg.compare(by_group)
    differences = (
        pd.Series(by_group["groups"].pointwise - again.pointwise).groupby(TABLE["g"]).sum()
    )
    assert ranking["se_diff"].iloc[1] == pytest.approx(6 * differences.sem())
    assert ranking.loc["pooled", "elpd"] == again.elpd
    with pytest.raises(eg.DataError, match="the same `by`"):
        eg.compare({"groups": by_group["groups"], "pooled": pooled})
    with pytest.warns(UserWarning, match="not scored on the same folds"):
        eg.compare({"folds": pooled.kfold(2), "loo": pooled})


@pytest.mark.slow
def test_a_level_that_a_fold_takes_away_is_predicted_from_the_prior():
    table = TABLE.assign(k=np.where(TABLE.index == 0, 9, TABLE["n"] > 2), f=TABLE.index == 1)
    found = eg.regression("k ~ f", table, "ordinal").kfold(2)
    assert np.isfinite(found.pointwise).all() and found.pointwise.argmin() == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [({"k": 1}, "k must be"), ({"by": "w"}, "only one level of `w`"), ({"by": "v"}, "no column")],
)
def test_kfold_refusals(options, message):
    with pytest.raises(eg.ErgodicaError, match=message):
        unfitted("y ~ x", TABLE).kfold(**options)


def test_prior_only_draws_are_the_priors():
    """exp(η) overflows in much of this prior."""
    priors = {"sd(g)": "gamma(4, 2)", "phi": "lognormal(1, 0.5)"}
    formula = "n ~ x + (1|g)"
    fit = eg.regression(formula, TABLE, "negbinomial", 100, priors=priors, prior_only=True)
    assert fit.verdict.ok and not fit.verdict.notes and "prior only" in repr(fit)
    draws = fit.draws
    for values, mean, sd in [
        (draws["Intercept"], 0, 100),
        (draws["x"], 0, 100),
        (draws["sd(g)"], 2, 1),
        (draws["g[3]"] / draws["sd(g)"], 0, 1),
        (np.log(draws["phi"]), 1, 0.5),
    ]:
        assert moment_errors(values, mean, sd) < LIMIT
    for refused in (fit.loo, fit.kfold):
        with pytest.raises(eg.SettingError, match="without prior_only"):
            refused()


def test_the_prior_alone_with_groups_and_a_formula_for_sigma():
    formula, priors = "y ~ (1|g); sigma ~ x", {"sd(g)": "gamma(4, 2)", "sigma_x": "normal(1, 2)"}
    fit = eg.regression(formula, TABLE, priors=priors, prior_only=True)
    assert fit.verdict.ok
    assert moment_errors(fit.draws["sigma_x"], 1, 2) < LIMIT
    assert moment_errors(fit.draws["g[3]"] / fit.draws["sd(g)"], 0, 1) < LIMIT
