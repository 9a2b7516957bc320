"""Simulation-based calibration (Talts et al. 2018) of `eg.sample` with no settings.

    python benchmarks/ranks.py [--simulations 100] [--workers 2]

Parameters are drawn from the prior and a tall table from them. If the sampler is right, each true
value's rank among the draws is uniform, and so is that of the log likelihood, which also sees
errors in the correlations.
"""

import argparse
import logging
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy.stats import norm, t
from scipy import stats
from scipy.special import expit

import ergodica as eg

ROWS, COLUMNS, GROUPS, PIECE = 8000, 5, 12, 10


def design(rng):
    """An intercept, two correlated columns, a heavy-tailed one, and a level of eight rows."""
    z = rng.normal(size=(2, ROWS))
    rare = np.arange(ROWS) < 8
    return np.column_stack([np.ones(ROWS), z[0], z[0] + 0.3 * z[1], rng.standard_t(3, ROWS), rare])


def log_normal(scale):
    return norm.logpdf(jnp.log(scale), -0.5, 0.5) - jnp.log(scale)


def bernoulli(y, logit):
    return y * logit - jax.nn.softplus(logit)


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


@cache
def quantities(model):
    def of_one(p, data):
        likelihood = jax.vmap(model.log_likelihood, (None, 0))(p, data).sum()
        return jnp.hstack([*jax.tree.leaves(p), likelihood])

    return jax.jit(jax.vmap(of_one, (0, None)))


def simulate(task):
    logging.getLogger("ergodica").setLevel(logging.ERROR)
    generate, seed = task
    model, rng = MODELS[generate], np.random.default_rng([seed, len(generate.__name__)])
    truth, data = generate(rng)
    fit = eg.sample(model, data, seed=seed, progress=False)
    points = jax.tree.map(lambda x, draws: np.concatenate([[x], *draws[:, ::10]]), truth, fit.draws)
    true, *drawn = np.asarray(quantities(model)(points, data))
    ranks = ((np.array(drawn) < true).sum(0) + rng.random(len(true))) / (len(drawn) + 1)
    return generate.__name__, ranks, fit.settings.batch_size is not None, fit.verdict.ok


def summary(runs):
    ranks = np.stack(runs["ranks"])
    least = stats.kstest(ranks, "uniform", axis=0).pvalue.min()
    return pd.Series(
        {
            "fits": len(runs),
            "minibatch": runs["minibatch"].sum(),
            "verdict ok": runs["ok"].sum(),
            "quantities": ranks.shape[1],
            "least KS p": least,
            "times quantities": min(1, least * ranks.shape[1]),
            "in 50% interval": np.mean(abs(ranks - 0.5) < 0.25),
            "in 90% interval": np.mean(abs(ranks - 0.5) < 0.45),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=100)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    tasks = [(generate, seed) for generate in MODELS for seed in range(options.simulations)]
    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
        results = list(pool.map(simulate, tasks, chunksize=PIECE))
    runs = pd.DataFrame(results, columns=["model", "ranks", "minibatch", "ok"])
    print(runs.groupby("model", sort=False).apply(summary).round(3).to_string())


if __name__ == "__main__":
    main()
