"""Regressions in which a family's other parameters have formulas."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from posed import model_of
from scipy import special, stats
from typer.testing import CliRunner

import ergodica as eg
from ergodica.backend.resources import Backend
from ergodica.cli.app import app
from ergodica.families.catalogue import FAMILIES
from ergodica.regression.prediction import predictive
from ergodica.regression.problem import pose
from ergodica.regression.rows.merging import merged
from ergodica.regression.structure import glm

FORMATS = Path(__file__).parent / "formats"
ROWS = np.arange(72)
NOISE = special.ndtri((ROWS * 29 % 72 + 0.5) / 72)
TABLE = pd.DataFrame({"x": np.sin(ROWS), "g": [*"abcdef"] * 12, "arm": ["u"] * 36 + ["v"] * 36})
TABLE["y"] = 50 + 4 * TABLE["x"] + NOISE * 3 * np.exp(ROWS // 36 + ROWS % 6 / 5)
FORMULA = "y ~ x + (1|g); sigma ~ arm + (1|g)"


def small_fit(**options):
    """The run of the stored files."""
    return eg.regression(FORMULA, TABLE, **{"chains": 1, "draws": 30} | options)


@pytest.fixture(scope="module")
def stored():
    return eg.load(FORMATS / "sigma-3.nc")


def by_hand(draws, table):
    """The mean and sigma, with axes (row, draw)."""
    d = {name: x.ravel() for name, x in draws.items()}
    rows = list(table.itertuples())
    mean = [d["Intercept"] + d["x"] * row.x + d[f"g[{row.g}]"] for row in rows]
    log_sigma = [d["sigma_arm=v"] * (row.arm == "v") + d[f"sigma_g[{row.g}]"] for row in rows]
    return np.array(mean), np.exp(d["sigma_Intercept"] + np.array(log_sigma))


def assert_means(fit, exact):
    summary = fit.summary().loc[list(exact)]
    assert fit.verdict.ok
    np.testing.assert_array_less(abs(summary["mean"] - pd.Series(exact)), 4 * summary["mcse_mean"])


def test_the_posterior_of_a_mean_and_a_sigma_in_each_arm_is_that_of_quadrature():
    table, priors = TABLE[30:42], {"arm": "normal(50, 4)", "sigma_arm": "normal(1, 0.7)"}
    fit = eg.regression("y ~ 0 + arm; sigma ~ 0 + arm", table, priors=priors)
    mean, log_sigma = np.meshgrid(np.linspace(25, 75, 201), np.linspace(-3, 6, 201))
    exact = {}
    for arm, y in table.groupby("arm")["y"]:
        logs = stats.norm.logpdf(y.to_numpy()[:, None, None], mean, np.exp(log_sigma)).sum(0)
        chances = special.softmax(logs - (mean - 50) ** 2 / 32 - (log_sigma - 1) ** 2 / 0.98)
        exact |= {f"arm={arm}": np.vdot(chances, mean)}
        exact |= {f"sigma_arm={arm}": np.vdot(chances, log_sigma)}
    assert_means(fit, exact)


def few_rows_a_level(levels, rows):
    rng = np.random.default_rng(0)
    g = np.repeat(np.arange(levels), 1 + rng.poisson(rows - 1, levels))
    means, log_sigmas = rng.normal(0, [[1.5], [0.5]], (2, levels))
    return pd.DataFrame({"y": rng.normal(means[g], np.exp(log_sigmas[g])), "g": g})


def integrated(log_likelihoods, grid, sds):
    """Each level's likelihood on a last axis of `grid`, integrated over normals with these sds."""
    weights = special.softmax(-0.5 * (grid[:, None] / sds) ** 2, axis=0)
    return np.log(np.exp(log_likelihoods) @ weights + 1e-300)


@pytest.mark.slow
def test_the_sds_of_means_and_sigmas_by_level_are_those_of_quadrature():
    """A level's mean is integrated on paper, and its sigma on a grid."""
    table, priors = few_rows_a_level(40, 4), {"sd": "halfnormal(2)", "sigma_sd": "halfnormal(0.5)"}
    fit = eg.regression("y ~ 0 + (1|g); sigma ~ 0 + (1|g)", table, priors=priors)
    sd, tau, grid = np.linspace(0.5, 3, 100), np.arange(0.01, 1.5, 0.02), np.linspace(-6, 6, 2401)
    logs = -(sd[:, None] ** 2) / 8 - tau**2 / 0.5
    for _, y in table.groupby("g")["y"]:
        within, between = np.exp(2 * grid), np.exp(2 * grid) + len(y) * sd[:, None] ** 2
        squares = len(y) * (y.var(ddof=0) / within + y.mean() ** 2 / between)
        logs += integrated(-(len(y) - 1) * grid - (np.log(between) + squares) / 2, grid, tau)
    chances = special.softmax(logs)
    assert_means(fit, {"sd(g)": chances.sum(1) @ sd, "sigma_sd(g)": chances.sum(0) @ tau})


@pytest.mark.slow
def test_a_chance_of_zero_by_level_is_that_of_quadrature():
    rng, g = np.random.default_rng(0), np.arange(300) % 30
    y = rng.poisson(2, 300) * (rng.logistic(size=300) > rng.normal(0, 1.2, 30)[g])
    formula = "y ~ 1; zi ~ 0 + (1|g)"
    priors = {"Intercept": "normal(0, 1)", "zi_sd(g)": "halfnormal(1)"}
    fit = eg.regression(formula, {"y": y, "g": g}, "zero_inflated_poisson", priors=priors)
    log_mean, sd = np.linspace(0, 1.3, 80), np.arange(0.02, 4, 0.04)
    grid = np.linspace(-15, 15, 1501)
    zi, logs = special.expit(grid), -(log_mean[:, None] ** 2 + sd**2) / 2
    for level in range(30):
        counts = y[g == level, None, None]
        by_row = zi * (counts == 0) + (1 - zi) * stats.poisson.pmf(
            counts, np.exp(log_mean)[:, None]
        )
        logs += integrated(np.log(by_row).sum(0), grid, sd)
    chances = special.softmax(logs)
    assert_means(fit, {"Intercept": chances.sum(1) @ log_mean, "zi_sd(g)": chances.sum(0) @ sd})


def test_the_rough_fit_is_not_drawn_down_the_funnels_of_levels_with_one_row():
    """The joint mode would put the slope near 0.65. Its posterior sd is 0.035."""
    rng, table = np.random.default_rng(1), few_rows_a_level(1000, 1.5)
    x, effects = rng.normal(size=len(table)), rng.normal(size=1000)[table["g"]]
    table = table.assign(x=x, y=rng.normal(effects, np.exp(0.3 * x - 0.5)))
    model = model_of(pose("y ~ (1|g); sigma ~ x", table))
    assert abs(model.regression.split(model.anchor.coefficients)[1][0, 1] - 0.3) < 4 * 0.035


def test_a_smooth_and_a_horseshoe_serve_sigma_as_they_do_the_mean(float64):
    table = TABLE.assign(z=np.cos(ROWS), w=ROWS % 5)
    problem = pose("y ~ (1|g); sigma ~ s(x, k=5) + z + w", table, priors={"sigma_*": "horseshoe()"})
    posterior = posterior_of(problem)
    theta = np.random.default_rng(0).normal(0, 0.3, posterior.dimension)
    steps = 1e-5 * np.eye(len(theta))
    (ups, downs), _ = posterior.evaluate(theta + np.stack([steps, -steps]))
    np.testing.assert_allclose(posterior.evaluate(theta)[1], (ups - downs) / 2e-5, 1e-5, 1e-5)
    names = posterior.target._draws(theta[None, None]).by_name()
    assert {"sigma_sds(s(x))", "sigma_s(x).basis[1]", "sigma_z"} <= names.keys()


@pytest.mark.slow
def test_a_smooth_follows_a_sigma_that_rises_and_falls():
    rng = np.random.default_rng(0)
    x, new = rng.uniform(0, 6, 1500), np.linspace(0.5, 5.5, 9)
    fit = eg.regression("y ~ 1; sigma ~ s(x)", {"x": x, "y": rng.normal(0, np.exp(np.sin(x)))})
    cases = fit._cases_of({"x": new, "y": new})
    ((_, _, (sigma,)),) = fit._predictive(cases, 0)._predictors(len(new))
    errors, sds = np.log(sigma).mean(1) - np.sin(new), np.log(sigma).std(1)
    assert fit.verdict.ok and (abs(errors) < 4 * sds).all() and sds.max() < 0.1


def responses(family):
    counts = ROWS * 5 % 7
    kinds = {"counts": counts, "binary": counts, "non-negative": counts / 2}
    return (kinds | {"proportions": (counts + 1) / 8}).get(family.response, TABLE["y"] / 40)


def posterior_of(problem, data=None):
    return model_of(problem)._posterior(data or problem.data, Backend())


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name].parameters])
def test_an_intercept_alone_is_the_constant_on_its_link_scale(name, float64):
    family = FAMILIES[name]
    table = TABLE.assign(y=responses(family), n=7)
    plain = "y | trials(n) ~ x" if family.has_trials else "y ~ x"
    constant = posterior_of(pose(plain, table, name))
    theta = np.random.default_rng(0).normal(0, 0.3, (3, constant.dimension))
    expected = constant.evaluate(theta, with_prior=False)
    values = constant.target._draws(theta[None]).by_name()
    for parameter in family.parameters:
        modelled = posterior_of(pose(f"{plain}; {parameter} ~ 1", table, name))
        for ours, theirs in zip(modelled.evaluate(theta, with_prior=False), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-6, 1e-6)
        link = special.logit if parameter == family.chance else np.log
        found = modelled.target._draws(theta[None]).by_name()[f"{parameter}_Intercept"]
        np.testing.assert_allclose(found, link(values[parameter]), atol=1e-9)


@settings(max_examples=8)
@given(seed=st.integers(0, 2**32), scale=st.floats(1e-6, 1e6), origin=st.floats(-1e4, 1e4))
def test_the_responses_units_change_only_sigmas_intercept(seed, scale, origin):
    tables = TABLE, TABLE.assign(y=(TABLE["y"] + origin) * scale)
    one, other = (posterior_of(pose("y ~ x; sigma ~ x + arm", table)) for table in tables)
    theta = np.random.default_rng(seed).normal(0, 0.3, (2, one.dimension)).astype(np.float32)
    np.testing.assert_allclose(one.evaluate(theta)[1], other.evaluate(theta)[1], 1e-3, 1e-3)
    first, second = (own.target._draws(theta[None]).by_name() for own in (one, other))
    for name, change in {"sigma_Intercept": np.log(scale), "sigma_x": 0, "sigma_arm=v": 0}.items():
        np.testing.assert_allclose(second[name] - first[name], change, atol=1e-6)


def test_merged_rows_batches_and_wide_designs_all_give_the_tables_gradient(float64, monkeypatch):
    table = pd.concat([TABLE.assign(o=TABLE["x"] / 4)] * 3)
    problem = pose(FORMULA + " + offset(o)", table)
    model, data = model_of(problem), problem.data
    whole = model._posterior(data, Backend())
    theta = np.random.default_rng(0).normal(0, 0.3, (2, whole.dimension))
    expected = whole.gradients(theta)
    assert len(merged(data)["y"]) == len(TABLE)
    np.testing.assert_allclose(model._posterior(merged(data), Backend()).gradients(theta), expected)
    thirds = np.split(np.random.default_rng(0).permutation(len(table)), 3)
    batches = [whole.subset(whole.table.take(x, np.full(len(x), 3.0)), 1 / 3) for x in thirds]
    np.testing.assert_allclose(np.mean([whole.gradients(theta, x) for x in batches], 0), expected)
    monkeypatch.setattr(glm, "MANY_EFFECTS", 0)
    np.testing.assert_allclose(model._posterior(data, Backend()).gradients(theta), expected)


def test_a_row_is_dropped_for_a_value_missing_from_any_formula(stored):
    table = TABLE.assign(arm=TABLE["arm"].mask(ROWS % 10 == 0))
    problem = pose(FORMULA, table)
    assert (problem.rows, problem.dropped) == (64, 8)
    assert stored.predict_table(table)["mean"].isna().equals(table["arm"].isna())


def test_priors_belong_to_one_formula_and_read_back():
    given = {"sd": "halfnormal(7)", "sigma_*": "normal(0, 2)", "sigma_arm=v": "normal(1, 1)"}
    assert pose(FORMULA, TABLE, prior_scale=99, priors=given).priors == {
        "every coefficient": "Normal(0, 99)",
        "sigma_*": "Normal(0, 2)",
        "sigma_arm=v": "Normal(1, 1)",
        "sd": "HalfNormal(7)",
        "sigma_sd(g)": "HalfNormal(1)",
    }
    defaults = pose(FORMULA, TABLE).priors
    assert defaults["sigma_Intercept"] == f"Normal({np.log(TABLE['y'].std(ddof=0)):.6g}, 2.5)"
    assert list(pose(FORMULA, TABLE, priors=defaults).priors) == list(defaults)
    with pytest.raises(eg.ErgodicaError, match="such as `sigma_Intercept`"):
        pose(FORMULA, TABLE, priors={"sigma": "halfnormal(1)"})


def test_a_default_prior_that_decides_a_chance_of_zero_gets_a_note():
    y = np.where(ROWS < 36, ROWS % 2, 1) * (6 + ROWS % 5)
    fit = eg.regression("y ~ 1; hu ~ 0 + arm", TABLE.assign(y=y), "hurdle_poisson")
    (note,) = (note for note in fit.verdict.notes if "default prior" in note)
    assert "hu_arm=v" in note and '"hu_arm=*"' in note


def test_pointwise_likelihoods_and_intervals_use_each_rows_sigma(stored, monkeypatch):
    monkeypatch.setattr(predictive, "GATHERED_NUMBERS", 200)
    mean, sigma = by_hand(stored.draws, TABLE)
    found = np.dstack([*stored._log_likelihoods(stored._cases_of(TABLE))])[0].T
    np.testing.assert_allclose(found, stats.norm.logpdf(TABLE[["y"]], mean, sigma), 1e-4)
    for end, share in [("lower", 0.05), ("upper", 0.95)]:
        shares = stats.norm.cdf(stored.predict_table(TABLE)[[end]], mean, sigma).mean(1)
        assert abs(shares - share).max() < 4 * np.sqrt(0.05 * 0.95 / 2000)


def test_a_new_level_gets_independent_effects_on_its_mean_and_its_sigma(stored):
    new = pd.DataFrame({"x": 0.0, "arm": "u", "g": [f"new{i}" for i in range(300)]})
    with pytest.warns(UserWarning, match="300 new levels"):
        ((_, eta, (sigma,)),) = stored._predictive(
            stored._cases_of(new.assign(y=1)), 0
        )._predictors(300)
    d = {name: x.ravel() for name, x in stored.draws.items()}
    of_mean = (eta[0] - d["Intercept"]) / d["sd(g)"]
    of_sigma = (np.log(sigma) - d["sigma_Intercept"]) / d["sigma_sd(g)"]
    found = np.cov(of_mean.ravel(), of_sigma.ravel())
    np.testing.assert_allclose(found, np.eye(2), atol=4 * np.sqrt(2 / of_mean.size))


def test_leaving_one_out_refuses_a_table_that_differs_only_in_sigmas_columns(stored):
    with pytest.raises(eg.ErgodicaError, match="differs from them in `arm`"):
        stored.loo(TABLE.assign(arm=np.where(ROWS < 10, "u", "v")))


def test_stored_files_open_and_resume(stored, tmp_path):
    assert stored.formula == FORMULA and stored.columns == ["x", "g", "arm"]
    main = ["Intercept", "x", "sigma_Intercept", "sigma_arm=v", "sd(g)", "sigma_sd(g)"]
    assert list(stored.draws) == [*main, *(f"{x}[{g}]" for x in ("g", "sigma_g") for g in "abcdef")]
    longer = small_fit(
        draws=40, checkpoint=shutil.copy(FORMATS / "sigma-checkpoint-5.npz", tmp_path)
    )
    for name in main:
        np.testing.assert_allclose(longer.draws[name][:, :30], stored.draws[name], 1e-3, 1e-3)


@pytest.mark.slow
def test_the_command_fits_reports_and_predicts_and_loo_prefers_the_right_sigma(tmp_path):
    TABLE.to_csv(file := tmp_path / "table.csv", index=False)
    arguments = ["fit", str(file), "y ~ x; sigma ~ arm", "--json", "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(app, [*arguments, "--prior", "sigma_arm=v=normal(0, 3)"])
    assert result.exit_code == 0 and json.loads(result.stdout)["priors"]["sigma_arm=v"]
    assert "sigma_arm=v" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    fit = eg.load(tmp_path / "out/fit.nc")
    widths = fit.predict_table(file).eval("upper - lower").groupby(TABLE["arm"]).mean()
    assert widths["v"] > 2 * widths["u"]
    scores = {"constant": eg.regression("y ~ x", file).loo(), "by arm": fit.loo(file)}
    assert eg.compare(scores).index[0] == "by arm"
