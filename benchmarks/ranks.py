"""Simulation-based calibration (Talts et al. 2018) of `eg.sample` and `eg.regression`.

Parameters are drawn from the prior and a tall table from them. If the sampler is right, each true
value's rank among the draws is uniform, and so is that of the log likelihood, which also sees
errors in the correlations. For a regression, the 90% intervals of `effects` and `average` should
also hold their true values 90% of the time.
"""

import logging
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import NamedTuple

import arguments
import fits
import jax
import jax.numpy as jnp
import manual
import numpy as np
import pandas as pd
from jax.scipy.stats import norm, t
from processes import all_cores
from scipy import stats
from scipy.special import expit, gamma
from tall import bernoulli

import ergodica as eg

ROWS, COLUMNS, GROUPS, PIECE = 8000, 5, 12, 10
REGRESSION_ROWS = 3000


def design(rng):
    """An intercept, two correlated columns, a heavy-tailed one, and a level of eight rows."""
    z = rng.normal(size=(2, ROWS))
    rare = np.arange(ROWS) < 8
    return np.column_stack([np.ones(ROWS), z[0], z[0] + 0.3 * z[1], rng.standard_t(3, ROWS), rare])


def log_normal(scale):
    return norm.logpdf(jnp.log(scale), -0.5, 0.5) - jnp.log(scale)


def logistic(rng):
    x, b = design(rng), rng.normal(size=COLUMNS)
    return {"b": b}, {"x": x, "y": rng.random(ROWS) < expit(x @ b)}


def hierarchical(rng):
    x, b, tau = design(rng), rng.normal(size=COLUMNS), rng.lognormal(-0.5, 0.5)
    effects, groups = tau * rng.normal(size=GROUPS), rng.zipf(1.6, ROWS) % GROUPS
    y = rng.random(ROWS) < expit(x @ b + effects[groups])
    return {"b": b, "effects": effects, "tau": tau}, {"x": x, "g": groups, "y": y}


def student(rng):
    x, b, sigma = design(rng), rng.normal(size=COLUMNS), rng.lognormal(-0.5, 0.5)
    return {"b": b, "sigma": sigma}, {"x": x, "y": x @ b + sigma * rng.standard_t(4, ROWS)}


MODELS = {
    logistic: eg.Model(
        lambda p: norm.logpdf(p["b"]).sum(),
        lambda p, row: bernoulli(row["y"], row["x"] @ p["b"]),
        {"b": eg.real(COLUMNS)},
    ),
    hierarchical: eg.Model(
        lambda p: (
            norm.logpdf(p["b"]).sum()
            + norm.logpdf(p["effects"], 0, p["tau"]).sum()
            + log_normal(p["tau"])
        ),
        lambda p, row: bernoulli(row["y"], row["x"] @ p["b"] + p["effects"][row["g"]]),
        {"b": eg.real(COLUMNS), "effects": eg.real(GROUPS), "tau": eg.positive()},
    ),
    student: eg.Model(
        lambda p: norm.logpdf(p["b"]).sum() + log_normal(p["sigma"]),
        lambda p, row: t.logpdf(row["y"], 4, row["x"] @ p["b"], p["sigma"]),
        {"b": eg.real(COLUMNS), "sigma": eg.positive()},
    ),
}


class Simulated(NamedTuple):
    """A regression, its true parameters, and its true expected response on any table."""

    formula: str
    table: pd.DataFrame
    family: str
    priors: dict
    truth: dict
    expected: object


@cache
def people():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": rng.uniform(-2, 2, REGRESSION_ROWS).round(2),
            "arm": rng.choice(["a", "b"], REGRESSION_ROWS),
            "g": rng.integers(GROUPS, size=REGRESSION_ROWS),
        }
    )


def from_normals(rng, means):
    """Priors with these means and an sd of 0.5, and a draw of each."""
    priors = {name: f"normal({mean}, 0.5)" for name, mean in means.items()}
    return priors, {name: rng.normal(mean, 0.5) for name, mean in means.items()}


def line(p, table):
    return p["Intercept"] + p["x"] * table["x"] + p["arm=b"] * (table["arm"] == "b")


def zero_inflated(rng):
    priors, p = from_normals(
        rng, {"Intercept": 1, "x": 0, "arm=b": 0, "zi_Intercept": -1, "zi_x": 0}
    )
    priors["sd(g)"], p["sd(g)"] = "lognormal(-1, 0.5)", rng.lognormal(-1, 0.5)
    effects = rng.normal(0, p["sd(g)"], GROUPS)

    def parts(table):
        rate = np.exp(line(p, table) + effects[table["g"]])
        return rate, expit(-p["zi_Intercept"] - p["zi_x"] * table["x"])

    rate, kept = parts(people())
    table = people().assign(y=rng.poisson(rate) * (rng.random(len(rate)) < kept))
    formula, family = "y ~ x + arm + (1|g); zi ~ x", "zero_inflated_poisson"
    return Simulated(formula, table, family, priors, p, lambda table: np.multiply(*parts(table)))


def censored(rng):
    priors, p = from_normals(rng, {"Intercept": 0, "x": 0, "arm=b": 0})
    priors["shape"], p["shape"] = "lognormal(0.3, 0.3)", rng.lognormal(0.3, 0.3)

    def expected(table):
        return np.exp(line(p, table))

    lives = (
        expected(people()) * rng.weibull(p["shape"], REGRESSION_ROWS) / gamma(1 + 1 / p["shape"])
    )
    ends = rng.uniform(0.1, 2, REGRESSION_ROWS)
    table = people().assign(y=np.minimum(lives, ends), alive=lives > ends)
    return Simulated("y | cens(alive) ~ x + arm", table, "weibull", priors, p, expected)


@cache
def smooth_basis():
    """The curve that each of the smooth's coefficients multiplies, as a function of x.

    It is solved for from a prior's expected responses, which are linear in the coefficients.
    """
    fit = eg.regression("y ~ s(x)", people().assign(y=people()["g"]), prior_only=True, draws=400)
    names = [
        name for name in fit.draws if name.startswith(("Intercept", "linear(x)", "s(x).basis"))
    ]
    inverse = np.linalg.pinv(np.column_stack([fit.draws[name][:, ::10].ravel() for name in names]))

    @cache
    def basis(x):
        return inverse @ fit.expected({"x": x})[:, ::10].reshape(inverse.shape[1], -1)

    return names, basis


def smooth(rng):
    names, basis = smooth_basis()
    priors, p = from_normals(rng, {"Intercept": 0, "linear(x)": 0, "arm=b": 0})
    priors["sds(s(x))"], p["sds(s(x))"] = "lognormal(-0.5, 0.5)", rng.lognormal(-0.5, 0.5)
    p |= {name: rng.normal(0, p["sds(s(x))"]) for name in names if name not in p}

    def expected(table):
        x, places = np.unique(table["x"], return_inverse=True)
        curve = np.array([p[name] for name in names]) @ basis(tuple(x))
        return expit(curve[places] + p["arm=b"] * (table["arm"] == "b"))

    table = people().assign(y=rng.random(REGRESSION_ROWS) < expected(people()))
    return Simulated("y ~ s(x) + arm", table, "bernoulli", priors, p, expected)


REGRESSIONS = zero_inflated, censored, smooth


@cache
def quantities(model):
    def of_one(p, data):
        likelihood = jax.vmap(model.log_likelihood, (None, 0))(p, data).sum()
        return jnp.hstack([*jax.tree.leaves(p), likelihood])

    return jax.jit(jax.vmap(of_one, (0, None)))


def of_a_model(generate, seed, rng):
    """The fit, the true quantities followed by their draws, and no intervals."""
    model, (truth, data) = MODELS[generate], generate(rng)
    fit = eg.sample(model, data, seed=seed, progress=False)
    points = jax.tree.map(lambda x, draws: np.concatenate([[x], *draws[:, ::10]]), truth, fit.draws)
    return fit, np.asarray(quantities(model)(points, data)), {}


def of_a_regression(generate, seed, rng):
    """The same, with the shares of the effects and of the averages that their intervals hold."""
    formula, table, family, priors, truth, expected = generate(rng)
    fit = eg.regression(formula, table, family, priors=priors, draws=400, seed=seed, progress=False)
    values = np.column_stack([[x, *fit.draws[name][:, ::4].ravel()] for name, x in truth.items()])
    census = table[:200].assign(people=1 + np.arange(200) % 7)

    def mean(**changes):
        return np.average(expected(census.assign(**changes)), weights=census["people"])

    def holds(found, true):
        return np.mean((found["lower"].to_numpy() < true) & (true < found["upper"].to_numpy()))

    slope = (mean(x=census["x"] + 1e-5) - mean(x=census["x"] - 1e-5)) / 2e-5
    effects = pd.concat([fit.effects(name, census, weights="people") for name in ("x", "arm")])
    arms = [np.average(expected(own), weights=own["people"]) for _, own in census.groupby("arm")]
    averages = fit.average(census, by="arm", weights="people")
    true_effects = np.array([slope, mean(arm="b") - mean(arm="a")])
    covered = {"effects": holds(effects, true_effects), "average": holds(averages, np.array(arms))}
    return fit, values, covered


def simulate(task):
    logging.getLogger("ergodica").setLevel(logging.ERROR)
    generate, seed = task
    rng = np.random.default_rng([seed, len(generate.__name__)])
    run = of_a_model if generate in MODELS else of_a_regression
    fit, (true, *drawn), covered = run(generate, seed, rng)
    ranks = ((np.array(drawn) < true).sum(0) + rng.random(len(true))) / (len(drawn) + 1)
    return {"ranks": ranks, "ok": fit.verdict.ok} | covered


def row(name, runs):
    ranks = np.stack([run["ranks"] for run in runs])
    shares = {f"{2 * half:.0%}": abs(ranks - 0.5) < half for half in (0.25, 0.45)}
    shares |= {x: [run[x] for run in runs] for x in ("effects", "average") if x in runs[0]}
    return {
        "model": name,
        "tables": len(runs),
        "quantities": ranks.shape[1],
        "least p": f"{stats.kstest(ranks, 'uniform', axis=0).pvalue.min():.2f}",
        **{column: f"{np.mean(held):.0%}" for column, held in shares.items()},
        **fits.failures(*runs),
    }


def main():
    generators = {generate.__name__: generate for generate in (*MODELS, *REGRESSIONS)}
    options, rows = arguments.parse(__doc__, generators, simulations=100), []
    with ProcessPoolExecutor(all_cores(), multiprocessing.get_context("spawn")) as pool:
        for name in options.names:
            tasks = [(generators[name], seed) for seed in range(options.simulations)]
            rows.append(row(name, list(pool.map(simulate, tasks, chunksize=PIECE))))
    manual.write("ranks", rows)


if __name__ == "__main__":
    main()
