"""Smooths against their exact posterior, and with everything else that a fit does."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from known import LIMIT, moment_errors
from posed import model_of
from scipy import stats
from typer.testing import CliRunner

import ergodica as eg
from ergodica.backend.resources import Backend
from ergodica.cli.app import app
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.regression.fitting import anchoring
from ergodica.regression.problem import pose

FORMATS = Path(__file__).parent / "formats"
NEW = pd.DataFrame({"x": [-0.5, 0.02, 0.3, 0.55, 0.9, 1.4]})
TRUTHS = {"line": lambda x: 2 * x, "wiggly": lambda x: np.sin(25 * x)}


def table_of(rows, truth="wiggly"):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.uniform(size=rows) for name in "xzw"})
    table["y"] = TRUTHS[truth](table["x"]) + rng.normal(0, 0.5, rows)
    table["n"] = rng.poisson(np.exp(table["y"]))
    table["g"], table["h"] = rng.choice(list("abc"), rows), rng.integers(6, size=rows)
    return table


def exact(table, k):
    """By quadrature over sigma and sds: the means and sds of the curve at NEW, and of their logs.

    The priors are those of `fit_of`. Given the two, the coefficients are normal.
    """
    spline = pose(f"y ~ s(x, k={k})", table).cases.smooths[0].spline
    design, new = (
        np.column_stack([np.ones(len(x)), x - table["x"].mean(), spline(x[:, None])])
        for x in (table["x"].to_numpy(), NEW["x"].to_numpy())
    )
    y, rows = table["y"].to_numpy(), len(table)
    rough = np.sqrt(np.linalg.lstsq(design, y)[1][0] / (rows - k))
    axes = np.log(rough) + np.linspace(-7, 7, 31) / (2 * rows) ** 0.5, np.linspace(-18, 7, 200)
    sigma, sds = np.exp([grid.ravel() for grid in np.meshgrid(*axes)])
    variances = np.where(np.arange(k) < 2, 9.0, sds[:, None] ** 2)
    covariance = np.linalg.inv(
        design.T @ design / sigma[:, None, None] ** 2 + np.eye(k) / variances[:, None]
    )
    pull = design.T @ y / sigma[:, None] ** 2
    means = np.einsum("pij,pj->pi", covariance, pull)
    logs = ((pull * means).sum(1) - y @ y / sigma**2 - np.log(variances).sum(1)) / 2
    logs += np.linalg.slogdet(covariance)[1] / 2 - (rows - 1) * np.log(sigma) - sigma
    logs += stats.t.logpdf(sds, 4, scale=5) + np.log(sds)
    mass = np.exp(logs - logs.max())
    first = np.column_stack([means @ new.T, np.log(sigma), np.log(sds)])
    second = first**2 + np.pad(np.einsum("ai,pij,aj->pa", new, covariance, new), [(0, 0), (0, 2)])
    mean = mass @ first / mass.sum()
    return mean, np.sqrt(mass @ second / mass.sum() - mean**2)


def fit_of(table, k, **options):
    priors = {"sds": "student_t(4, 0, 5)", "sigma": "exponential(1)"}
    return eg.regression(f"y ~ s(x, k={k})", table, prior_scale=3, priors=priors, **options)


def errors(fit, table, k, bias=0.0):
    logs = [np.log(fit.draws[name])[..., None] for name in ("sigma", "sds(s(x))")]
    return moment_errors(np.concatenate([fit.expected(NEW), *logs], -1), *exact(table, k), bias)


@pytest.mark.parametrize("truth", TRUTHS)
@pytest.mark.parametrize("rows", [100, pytest.param(200_000, marks=pytest.mark.slow)])
def test_the_posterior_is_exact_for_a_line_and_for_many_bends(rows, truth):
    fit = fit_of(table := table_of(rows, truth), 20)
    assert fit.verdict.ok and errors(fit, table, 20) < LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("truth", TRUTHS)
def test_minibatches_give_the_same(truth):
    priors = {"sds": "student_t(4, 0, 5)", "sigma": "exponential(1)"}
    table = table_of(50_000, truth)
    fit = eg.regression("y ~ s(x, k=20)", table, "student", 3, priors=priors, df=1e6)
    assert fit.verdict.ok and fit.settings.batch_size < 5000
    assert errors(fit, table, 20, bias=0.05) < LIMIT


@pytest.mark.slow
def test_a_named_sampler_gives_the_same():
    fit = fit_of(table := table_of(100), 12, sampler=eg.nuts(), draws=500)
    assert errors(fit, table, 12) < LIMIT


SHRUNK = {"z": "horseshoe(df=3, autoscale=FALSE)", "g": "horseshoe(df=3, autoscale=FALSE)"}
MODELS = {
    "curves": ("y ~ s(x, k=5) + s(z, w, k=6) + (1|h)", "gaussian", None),
    "by": ("n ~ g + s(x, k=4, by=g) + s(z, k=4, by=w)", "poisson", None),
    "ordered": ("pmin(n, 2) ~ s(x, k=4, by=cut(z, 3))", "ordinal", {"linear(x):cut(z, 3)": "hs()"}),
    "outputs": ("g ~ w + z + s(x, k=4)", "categorical", {"every coefficient": "horseshoe()"}),
    "spread": ("y ~ s(x, k=4); sigma ~ z + s(x, k=5)", "student", {"sigma_z": "horseshoe()"}),
    "shrunk": ("y ~ z + w + g + s(x, k=4) + (1|h)", "gaussian", SHRUNK),
}


def posed(name):
    formula, family, priors = MODELS[name]
    problem = pose(formula, table_of(60), family, priors=priors)
    model = model_of(problem)
    return problem, model, np.random.default_rng(1).normal(0, 0.4, (3, model._space.size))


@pytest.mark.parametrize("dense", [True, False], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", MODELS)
def test_the_closed_form_has_the_slopes_of_its_values(name, dense, monkeypatch, float64):
    if not dense:
        monkeypatch.setattr(anchoring, "FEW_LEVELS", 0)
    problem, model, (theta, *_) = posed(name)
    posterior, steps = model._posterior(problem.data, Backend()), 1e-5 * np.eye(len(theta))
    (ups, downs), _ = posterior.evaluate(theta + np.stack([steps, -steps]))
    gradient = posterior.evaluate(theta)[1]
    np.testing.assert_allclose(gradient, (ups - downs) / 2e-5, rtol=1e-6, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["by", "shrunk"])
def test_the_closed_form_is_the_autodiff_of_the_jax_form(name, float64):
    problem, model, points = posed(name)
    values, gradients = model._posterior(problem.data, Backend()).evaluate(points)
    exact_values, exact_gradients = AutodiffPosterior(model, problem.data).evaluate(points)
    assert np.ptp(values - exact_values) < 1e-6
    np.testing.assert_allclose(gradients, exact_gradients, rtol=1e-6, atol=1e-6)


def test_curves_by_a_factor_or_a_number_are_the_model_as_written(float64):
    """The sampled density is that of the reported parameters, times the Jacobian of the report."""
    table, priors = table_of(60), {"sds": "exponential(2)", "s(x):g=b": "exponential(5)"}
    problem = pose(MODELS["by"][0], table, "poisson", 2, priors=priors)
    model, (by_g, by_w) = model_of(problem), (x.basis() for x in problem.cases.smooths)
    size, posterior = model._space.size, model._posterior(problem.data, Backend())
    x, z, w = table["x"] - table["x"].mean(), table["z"] - table["z"].mean(), table["w"]
    differences = []
    for theta in np.random.default_rng(1).normal(0, 0.4, (3, size)):
        moves = 1e-5 * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])
        draws = model._draws((theta + moves)[None]).by_name()
        written = pd.DataFrame({name: values[0] for name, values in draws.items()})
        p, (ups, downs) = written.iloc[0], np.split(written.values[1:], 2)
        own = p.filter(like="s(z):w.basis")
        eta = p["Intercept"] + w * (p["w"] + p["linear(z):w"] * z + by_w @ own)
        total = stats.norm.logpdf(own, 0, p["sds(s(z):w)"]).sum() - 2 * p["sds(s(z):w)"]
        for level, rate in {"a": 2, "b": 5, "c": 2}.items():
            own, sds = p.filter(like=f"s(x):g.basis[{level},"), p[f"sds(s(x):g={level})"]
            curve = p.get(f"g={level}", 0) + p[f"linear(x):g={level}"] * x + by_g @ own
            eta += (table["g"] == level) * curve
            total += stats.norm.logpdf(own, 0, sds).sum() - rate * sds
        total += stats.norm.logpdf(p.filter(regex=r"^(?!s)"), 0, 2).sum()
        total += stats.poisson.logpmf(table["n"], np.exp(eta)).sum()
        differences.append(total + np.linalg.slogdet(ups - downs)[1] - posterior.evaluate(theta)[0])
    assert np.ptp(differences) < 1e-4


def small_fit(**options):
    formula, priors = "y ~ g + z + s(x, k=4, by=g) + s(w, k=4)", {"z": "horseshoe(df=3)"}
    return eg.regression(formula, table_of(40), priors=priors, chains=1, **options)


@pytest.mark.filterwarnings("ignore")
def test_stored_files_open_predict_and_resume(tmp_path):
    stored, table = eg.load(FORMATS / "smooths-3.nc"), table_of(40)
    path = shutil.copy(FORMATS / "smooths-checkpoint-5.npz", tmp_path)
    longer = small_fit(draws=40, checkpoint=path)
    assert list(stored.summary().index) == list(longer.summary().index)
    assert "s(x):g.basis[b,2]" in stored.draws
    found = longer.expected(table)[:, :20]
    np.testing.assert_allclose(stored.expected(table), found, rtol=1e-3, atol=1e-3)


@pytest.mark.slow
def test_the_command_shows_no_basis_and_its_saved_fit_predicts(tmp_path):
    table, formula = table_of(90, "line"), "y ~ g + s(x, by=g) + (1|h)"
    table.to_csv(file := tmp_path / "table.csv", index=False)
    options = ["--prior", "sds=normal(0, 1)", "--prior", "g=horseshoe(df=3)"]
    options += ["--draws", "400", "--out", str(tmp_path / "out")]
    printed = CliRunner().invoke(app, ["fit", str(file), formula, *options])
    assert printed.exit_code == 0 and "basis" not in printed.stdout
    assert "sds(s(x):g=b)" in printed.stdout and "linear(x):g=b" in printed.stdout
    predicted = CliRunner().invoke(app, ["predict", str(tmp_path / "out"), str(file), "--json"])
    found = pd.DataFrame(json.loads(predicted.stdout))
    assert (abs(found["mean"] - 2 * table["x"]) < LIMIT * found["sd"]).all()

    fit = eg.load(tmp_path / "out" / "fit.nc")
    assert "basis" not in str(fit) and not fit.summary().index.str.contains("basis").any()
    loo, sigma = fit.loo(table), fit.draws["sigma"][..., None]
    densities = stats.norm.pdf(table["y"].to_numpy(), fit.expected(table), sigma).mean((0, 1))
    assert loo.elpd + loo.p_loo == pytest.approx(np.log(densities).sum(), abs=1e-3)
    effects = np.stack([fit.draws[f"h[{level}]"] for level in table["h"]], -1)
    without = fit.expected(table.drop(columns="h"), groups=False)
    np.testing.assert_allclose(fit.expected(table) - without, effects, atol=1e-5)
    with pytest.raises(eg.ErgodicaError, match="has not seen"):
        fit.predict_table({"x": [0.5], "g": ["d"], "h": [0]})
