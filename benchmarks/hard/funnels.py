"""Funnels, written centred. The rivals are given the non-centred form, and references are exact."""

from functools import cache

import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jax.scipy import stats
from numpyro import distributions as dist
from scipy import special

import ergodica as eg
from hard.problem import Problem, summarised
from hard.with_numpyro import nuts

# Rubin (1981): the estimated effects of coaching in eight schools, and their standard errors.
EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
GROUPS, EACH, TRUE_SD = 100, 60, 0.06
EXACT_DRAWS = 100_000


def normal(x, mean, sd):
    return stats.norm.logpdf(x, mean, sd).sum()


def exact_draws(means, variances, tau, log_mass):
    """Of mu ~ N(0, 5) and effects ~ N(mu, tau), whose `means` are seen with these `variances`.

    `variances`, `tau` and the rest of the `log_mass` are on a grid. The cells drawn come first.
    """
    rng, totals = np.random.default_rng(0), variances + tau[:, None] ** 2
    precision, pull = 1 / 25 + (1 / totals).sum(1), (means / totals).sum(1)
    misfit = (means**2 / totals + np.log(totals)).sum(1) - pull**2 / precision + np.log(precision)
    cells = rng.choice(len(tau), EXACT_DRAWS, p=special.softmax(log_mass - misfit / 2))
    mu = rng.normal((pull / precision)[cells], precision[cells] ** -0.5)[:, None]
    share = (tau[:, None] ** 2 / totals)[cells]
    theta = rng.normal(mu + share * (means - mu), tau[cells, None] * np.sqrt(1 - share))
    return cells, {"mu": mu[:, 0], "tau": tau[cells], "theta": theta}


def with_the_scales_quantile(draws):
    table = summarised({name: x[None] for name, x in draws.items()})
    return table.assign(**{"q0.01": pd.Series({"tau": np.quantile(draws["tau"], 0.01)})})


def hierarchy(size, tau_prior, centred):
    mu, tau = numpyro.sample("mu", dist.Normal(0, 5)), numpyro.sample("tau", tau_prior)
    with numpyro.plate("groups", size):
        if centred:
            return numpyro.sample("theta", dist.Normal(mu, tau))
        return numpyro.deterministic("theta", mu + tau * numpyro.sample("z", dist.Normal()))


def schools(effects, errors, centred=True):
    theta = hierarchy(len(effects), dist.HalfCauchy(5), centred)
    numpyro.sample("effects", dist.Normal(theta, errors), obs=effects)


@cache
def schools_reference():
    tau = np.geomspace(1e-4, 1e3, 20_000)
    log_mass = np.log(tau) - np.log1p((tau / 5) ** 2)
    return with_the_scales_quantile(exact_draws(EFFECTS, ERRORS**2, tau, log_mass)[1])


def funnel():
    def log_density(p):
        return normal(p["v"], 0, 3) + normal(p["x"], 0, jnp.exp(p["v"] / 2))

    return eg.Density(log_density, {"v": eg.real(), "x": eg.real(9)}), None


def funnel_in_numpyro():
    v = numpyro.sample("v", dist.Normal(0, 3))
    numpyro.deterministic("x", jnp.exp(v / 2) * numpyro.sample("z", dist.Normal().expand([9])))


def funnel_quantities(draws):
    """Each x is graded over its scale, since no number of draws would settle its own sd."""
    return {"v": draws["v"], "z": draws["x"] / np.exp(draws["v"] / 2)[..., None]}


def funnel_reference():
    rows = {f"z[{k}]": {"mean": 0, "sd": 1} for k in range(9)}
    return pd.DataFrame(rows | {"v": {"mean": 0, "sd": 3, "q0.01": 3 * special.ndtri(0.01)}}).T


def groups_data():
    rng, group = np.random.default_rng(0), np.arange(GROUPS).repeat(EACH)
    return {"group": group, "y": rng.normal(rng.normal(1, TRUE_SD, GROUPS)[group])}


def groups():
    def log_prior(p):
        tops = normal(p["mu"], 0, 5) + normal(p["tau"], 0, 1) + normal(p["sigma"], 0, 1)
        return tops + normal(p["theta"], p["mu"], p["tau"])

    def log_likelihood(p, row):
        return normal(row["y"], p["theta"][row["group"]], p["sigma"])

    params = {"mu": eg.real(), "theta": eg.real(GROUPS), "tau": eg.positive()}
    return eg.Model(log_prior, log_likelihood, params | {"sigma": eg.positive()}), groups_data()


def groups_in_numpyro(data):
    theta = hierarchy(GROUPS, dist.HalfNormal(1), centred=False)
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    numpyro.sample("y", dist.Normal(theta[data["group"]], sigma), obs=data["y"])


@cache
def groups_reference():
    y = groups_data()["y"].reshape(GROUPS, EACH)
    grid = np.meshgrid(np.linspace(1e-4, 0.25, 1250), y.std() * np.linspace(0.95, 1.05, 81))
    tau, sigma = map(np.ravel, grid)
    within = (y.size - GROUPS) * np.log(sigma) + EACH * y.var(1).sum() / (2 * sigma**2)
    variances = sigma[:, None] ** 2 / np.full(GROUPS, EACH)
    cells, draws = exact_draws(y.mean(1), variances, tau, -within - (tau**2 + sigma**2) / 2)
    return with_the_scales_quantile(draws | {"sigma": sigma[cells]})


PROBLEMS = {
    "schools": Problem(
        lambda: eg.from_numpyro(schools, EFFECTS, ERRORS),
        schools_reference,
        lambda seed: nuts(schools, EFFECTS, ERRORS, False, seed=seed),
    ),
    "funnel": Problem(
        funnel, funnel_reference, lambda seed: nuts(funnel_in_numpyro, seed=seed), funnel_quantities
    ),
    "groups": Problem(
        groups, groups_reference, lambda seed: nuts(groups_in_numpyro, groups_data(), seed=seed)
    ),
}
