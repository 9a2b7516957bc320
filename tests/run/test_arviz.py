"""What ArviZ makes of a fit. These hold for ArviZ 0.23 and 1.x alike."""

import jax
import numpy as np
import pandas as pd
import pytest
from made import SETTINGS, fit_of, scalars
from scipy import stats

import ergodica as eg
from ergodica.diagnostics.verdict import Verdict
from ergodica.run import export
from ergodica.run.settings import Cost

arviz = pytest.importorskip("arviz", reason="ArviZ is not installed")

LINE = eg.Model(
    log_prior=lambda p: 0.0,
    log_likelihood=lambda p, row: -0.5 * (row["y"] - p["level"] - p["slope"] * row["x"]) ** 2,
    params={"level": eg.real(), "slope": eg.real()},
)
ROWS = pd.DataFrame({"x": [0.0, 0.5, -1], "y": [0.1, 0.2, -1.3], "label": ["a", "b", "c"]})


@pytest.mark.filterwarnings("ignore:More chains")
def test_nested_parameters_keep_their_names_and_axes_with_more_chains_than_draws():
    rng = np.random.default_rng(0)
    weights, scale, bias = (rng.normal(size=(4, 3, *shape)) for shape in [(3, 4), (), (2,)])
    draws = {"layer": {"w": weights, "scale": scale}, "heads": [bias]}
    steps = np.full((4, 3), 0.5)
    exported = eg.Fit(draws, {"step_size": steps}, SETTINGS, Cost(1, 1), Verdict(())).to_arviz()
    assert {name: dict(x.sizes) for name, x in exported.posterior.data_vars.items()} == {
        "heads.0": {"chain": 4, "draw": 3, "heads.0_dim_0": 2},
        "layer.scale": {"chain": 4, "draw": 3},
        "layer.w": {"chain": 4, "draw": 3, "layer.w_dim_0": 3, "layer.w_dim_1": 4},
    }
    assert exported.sample_stats["step_size"].dims == ("chain", "draw")
    means = {
        **{f"heads.0[{i}]": bias[..., i].mean() for i in range(2)},
        "layer.scale": scale.mean(),
        **{f"layer.w[{i}, {j}]": weights[..., i, j].mean() for i, j in np.ndindex(3, 4)},
    }
    summary = arviz.summary(exported, kind="stats", round_to="none")
    assert summary["mean"].to_dict() == pytest.approx(means)
    assert list(arviz.summary(exported).index) == list(means)


@pytest.mark.parametrize(
    "sampler", [None, eg.nuts(0.3, temperature=2.0), eg.amagold(0.1, steps=4, batch_size=2)]
)
def test_exact_samplers_report_under_arvizs_names(sampler):
    fit = eg.sample(LINE, ROWS, sampler=sampler, draws=50, thin=1, warmup=20)
    found = fit.to_arviz().sample_stats
    level, slope = (fit.draws[name][..., None] for name in ("level", "slope"))
    expected = -0.5 * ((ROWS["y"].values - level - slope * ROWS["x"].values) ** 2).sum(-1)
    np.testing.assert_allclose(found["lp"], expected, atol=1e-4)
    assert (found["energy"] * fit.settings.temperature > -found["lp"] - 1e-4).all()
    steps = 4 if fit.settings.sampler == "amagold" else fit.stats["passes"] - 1
    assert (found["n_steps"] == steps).all()


def test_group_effects_are_labelled_by_level():
    summary = arviz.summary(fit_of(scalars(["x", "g[north]", "g[south]"])).to_arviz())
    assert list(summary.index) == ["x", "g[north]", "g[south]"]


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_a_model_of_ones_own_gives_each_rows_log_likelihood_for_loo():
    fit = fit_of(dict(scalars(["level", "slope"], (2, 100))))
    exported = fit.to_arviz(log_likelihood=True, model=LINE, table=ROWS)
    mean = fit.draws["level"][..., None] + fit.draws["slope"][..., None] * ROWS.x.to_numpy()
    expected = stats.norm.logpdf(ROWS.y, mean) - stats.norm.logpdf(0)
    np.testing.assert_allclose(exported.log_likelihood["rows"], expected, rtol=1e-4, atol=1e-6)
    assert arviz.loo(exported, pointwise=True).pareto_k.shape == (3,)


def test_loo_is_right_with_rows_that_are_all_but_certain():
    """In float32 their importance ratios tie, and ArviZ's Pareto fit divides by zero."""
    slope = np.random.default_rng(0).normal(1, 0.01, (4, 1000))
    model = eg.Model(lambda p: 0.0, lambda p, x: -jax.nn.softplus(-p["b"] * x), {"b": eg.real()})
    x = np.linspace(10, 20, 20)
    loo = arviz.loo(fit_of({"b": slope}).to_arviz(log_likelihood=True, model=model, table=x))
    expected = -np.log(np.mean(1 + np.exp(-slope[..., None] * x), (0, 1))).sum()
    assert (loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo) == pytest.approx(expected, rel=1e-3)


def test_log_likelihoods_that_cannot_be_given_are_refused(monkeypatch):
    fit, density = fit_of(scalars(["level", "slope"])), eg.Density(lambda x: -x * x, eg.real())
    for given in [{"model": LINE}, {"table": ROWS}, {"model": density, "table": ROWS}]:
        with pytest.raises(eg.SettingError, match="model=model, table=data"):
            fit.to_arviz(log_likelihood=True, **given)
    monkeypatch.setattr(export, "MOST_LOG_LIKELIHOODS", 100)
    with pytest.raises(eg.SettingError, match="120 log likelihoods are too many"):
        fit.to_arviz(log_likelihood=True, model=LINE, table=ROWS)
