"""The horseshoe against importance sampling and Gibbs sampling, and how it is spelt."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from known import LIMIT, moment_errors

import ergodica as eg
from ergodica.regression.problem import pose


def table_of(rows, slopes, correlation=0.3):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, len(slopes))) * (1 - correlation) ** 0.5
    x += correlation**0.5 * rng.normal(size=(rows, 1))
    table = pd.DataFrame(x - x.mean(0), columns=[f"x{i}" for i in range(len(slopes))])
    y = x @ slopes + rng.normal(size=rows)
    return table.assign(y=y - y.mean())


def by_importance(table, gains, tau, df, df_global, slab, df_slab, count=300_000):
    """The means and sds of the slopes and of log τ and log c, for sigma ~ LogNormal(0, 0.2).

    The sds are drawn from their priors. Given those, the slopes are normal.
    """
    rng, y, x = np.random.default_rng(1), table["y"].to_numpy(), table.drop(columns="y").to_numpy()
    taus = tau * abs(rng.standard_t(df_global, (count, 1)))
    spikes = taus * rng.standard_t(df, (count, x.shape[1]))
    slabs = slab / np.sqrt(rng.chisquare(df_slab, (count, 1)) / df_slab)
    sigma, precisions = rng.lognormal(0, 0.2, (count, 1)), (spikes**-2 + slabs**-2) / gains**2
    covariance = np.linalg.inv(
        x.T @ x / sigma[..., None] ** 2 + np.eye(x.shape[1]) * precisions[:, None]
    )
    means = np.einsum("pij,pj->pi", covariance, pull := x.T @ y / sigma**2)
    logs = (pull * means + np.log(precisions)).sum(1) + np.linalg.slogdet(covariance)[1]
    logs = logs / 2 - (len(y) * np.log(sigma) + y @ y / (2 * sigma**2))[:, 0]
    mass = np.exp(logs - logs.max())
    assert mass.sum() ** 2 / (mass @ mass) > 10_000
    first = np.hstack([means, np.log(taus), np.log(slabs)])
    second = first**2 + np.pad(np.einsum("pii->pi", covariance), [(0, 0), (0, 2)])
    mean = mass @ first / mass.sum()
    return mean, np.sqrt(mass @ second / mass.sum() - mean**2)


@pytest.mark.parametrize("autoscale", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_regularised_posterior_is_exact(autoscale):
    table = table_of(30, [1.0, 0.3, 0.0]) * [2, 1, 0.5, 1]
    unit, text = table["y"].std(ddof=0), "horseshoe(2, 0.4, 3, 0.8, 5, autoscale=FALSE)"
    gains, unit = (1 / table.std(ddof=0).to_numpy()[:3], unit) if autoscale else (1.0, 1.0)
    if autoscale:
        text = f"horseshoe(df=2, par_ratio={0.4 * 30**0.5}, df_global=3, scale_slab=.8, df_slab=5)"
    priors = {"every coefficient": text, "sigma": "lognormal(0, 0.2)"}
    fit = eg.regression("y ~ 0 + .", table, priors=priors)
    if autoscale:  # Without an intercept, distances from the median replace the response's sd.
        unit = np.hypot(unit, table["y"].median())
    found = [fit.draws[f"x{i}"] for i in range(3)]
    found += [np.log(fit.draws[name]) for name in ("hs_global", "hs_slab")]
    mean, sd = by_importance(table, gains, 0.4 * unit, 2, 3, 0.8 * unit, 5)
    assert fit.verdict.ok and moment_errors(np.stack(found, -1), mean, sd, bias=0.02) < LIMIT


def by_gibbs(table, chains=16, sweeps=3000):
    """The slopes and log τ under the plain horseshoe with sigma = 1 (Makalic and Schmidt 2016)."""
    rng, y, x = np.random.default_rng(1), table["y"].to_numpy(), table.drop(columns="y").to_numpy()
    size, gram, pull, kept = x.shape[1], x.T @ x, x.T @ y, []
    local, overall = np.ones((chains, size)), np.ones((chains, 1))  # 1/λ² and 1/τ²
    for _ in range(sweeps):
        precision = gram + np.eye(size) * (local * overall)[:, None]
        noise = np.linalg.cholesky(precision) @ rng.normal(size=(chains, size, 1))
        slopes = np.linalg.solve(precision, pull[None, :, None] + noise)[..., 0]
        local = rng.exponential(1 / (rng.exponential(1 / (1 + local)) + slopes**2 * overall / 2))
        rate = rng.exponential(1 / (1 + overall)) + (slopes**2 * local).sum(1, keepdims=True) / 2
        overall = rng.gamma((size + 1) / 2, 1 / rate)
        kept.append(np.hstack([slopes, -np.log(overall) / 2]))
    return np.stack(kept[sweeps // 5 :], axis=1)


def estimates(draws):
    """Each column's mean and mean absolute value, and their standard errors."""
    columns = np.moveaxis(np.concatenate([draws, abs(draws)], -1), -1, 0).astype(float)
    return columns.mean((1, 2)), array_stats.mcse(columns, chain_axis=1, draw_axis=2)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "family"), [(100, "gaussian"), (30_000, "student")])
def test_null_doubtful_and_strong_slopes_agree_with_gibbs(rows, family):
    table = table_of(rows, np.array([100, -10, 4, 3, -2, *[0] * 25]) / rows**0.5)
    priors = {"every coefficient": "horseshoe(scale_slab=1e4, autoscale=FALSE)"}
    priors |= {"sigma": "lognormal(0, 1e-4)"}
    fit = eg.regression("y ~ .", table, family, priors=priors, df=1e6 if rows > 100 else None)
    assert fit.verdict.ok and (fit.settings.batch_size or 0) < 5000
    draws = [*(fit.draws[name] for name in table.columns[:-1]), np.log(fit.draws["hs_global"])]
    (ours, error), (theirs, their_error) = map(estimates, (np.stack(draws, -1), by_gibbs(table)))
    assert (abs(ours - theirs) / np.hypot(error, their_error)).max() < LIMIT


TABLE = table_of(20, [1, 0, 0]).assign(g=list("abcd") * 5)


@pytest.mark.parametrize(
    ("priors", "shrunk"),
    [
        ({"every coefficient": "horseshoe()"}, "x0 x1 x2 g=b g=c g=d"),
        ({"every coefficient": "Horseshoe(1)", "x1": "normal(0, 1)"}, "x0 x2 g=b g=c g=d"),
        (
            {"g": "horseshoe(df = 3.0, autoscale=F)", "x2": "hs(3, autoscale=False)"},
            "x2 g=b g=c g=d",
        ),
    ],
)
def test_which_slopes_it_takes_and_that_it_reads_back(priors, shrunk):
    problem = pose("y ~ .", TABLE, priors=priors)
    again = pose("y ~ .", TABLE, priors=problem.priors)
    for mean in (problem.regression.mean, again.regression.mean):
        assert [mean.fixed.design.names[i] for i in mean.horseshoe.positions] == shrunk.split()
    assert again.priors == problem.priors


@pytest.mark.parametrize(
    ("priors", "words"),
    [
        ({"Intercept": "horseshoe()"}, "cannot have the prior"),
        ({"sigma": "horseshoe()"}, "cannot have the prior"),
        ({"b": "horseshoe()"}, "every coefficient"),
        ({"x0": "horseshoe(1)", "x1": "horseshoe(3)"}, "share one horseshoe"),
        ({"x0": "horseshoe(main=TRUE)"}, "at most once"),
        ({"x0": "horseshoe(1, df=2)"}, "at most once"),
        ({"x0": "horseshoe(df=0)"}, "positive number"),
        ({"x0": "horseshoe(autoscale=2)"}, "TRUE or FALSE"),
        ({"x0": "horseshoe(par_ratio=0.1, scale_global=1)"}, "only one"),
        ({"x0": "horsshoe()"}, "Did you mean Horseshoe"),
        ({"x0": "R2D2()"}, "Horseshoe"),
    ],
)
def test_what_is_refused(priors, words):
    with pytest.raises(eg.ErgodicaError, match=words):
        pose("y ~ .", TABLE, priors=priors)
