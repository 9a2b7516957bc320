"""Posteriors with local modes: an ordered mixture of five normals, and a dose-response curve."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import numpyro
from jax.nn import logsumexp
from jax.scipy import stats
from numpyro import distributions as dist

import ergodica as eg
from hard.problem import Problem, cached, summarised
from hard.with_numpyro import importance_sample, nuts

MIXTURE = {
    "weights": np.array([0.35, 0.3, 0.2, 0.13, 0.02]),
    "means": np.array([-8.0, -3, 0, 6, 14]),
    "sds": np.array([1, 0.7, 1, 1.5, 0.5]),
}
CURVE = {"base": 2.0, "top": 12.0, "ed50": 40.0, "hill": 1.5, "sigma": 4.0}


def log_normal(x, mean, sd):
    return (stats.norm.logpdf(jnp.log(x), mean, sd) - jnp.log(x)).sum()


def mixture_data(rows):
    rng = np.random.default_rng(0)
    part = rng.choice(5, rows, p=MIXTURE["weights"])
    return rng.normal(MIXTURE["means"][part], MIXTURE["sds"][part])


def mixture(rows):
    def log_prior(p):
        means = stats.norm.logpdf(p["means"], 0, 10).sum()
        return jnp.log(p["weights"]).sum() + means + log_normal(p["sds"], 0, 1)

    def log_likelihood(p, y):
        return logsumexp(jnp.log(p["weights"]) + stats.norm.logpdf(y, p["means"], p["sds"]))

    params = {"weights": eg.simplex(5), "means": eg.ordered(5), "sds": eg.positive(5)}
    return eg.Model(log_prior, log_likelihood, params), mixture_data(rows)


def mixture_in_numpyro(y):
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.full(5, 2.0)))
    means = numpyro.sample("means", dist.ImproperUniform(dist.constraints.ordered_vector, (), (5,)))
    numpyro.factor("prior", dist.Normal(0, 10).log_prob(means).sum())
    sds = numpyro.sample("sds", dist.LogNormal(0, 1).expand([5]).to_event())
    with numpyro.plate("rows", len(y)):
        parts = dist.MixtureSameFamily(dist.Categorical(weights), dist.Normal(means, sds))
        numpyro.sample("y", parts, obs=y)


@cached
def mixture_reference(rows):
    return summarised(*importance_sample(mixture_in_numpyro, mixture_data(rows), near=MIXTURE))


def mixture_rival(rows, seed):
    return nuts(mixture_in_numpyro, mixture_data(rows), seed=seed, dense_mass=True)


def response(p, dose):
    return p["base"] + p["top"] * dose ** p["hill"] / (p["ed50"] ** p["hill"] + dose ** p["hill"])


def curve_data(rows):
    rng = np.random.default_rng(0)
    dose = rng.uniform(0, 200, rows)
    return {"dose": dose, "y": rng.normal(response(CURVE, dose), CURVE["sigma"])}


def curve(rows):
    def log_prior(p):
        levels = stats.norm.logpdf(jnp.array([p["base"], p["top"], p["sigma"]]), 0, 10).sum()
        return levels + log_normal(p["ed50"], 3, 2) + log_normal(p["hill"], 0, 1)

    def log_likelihood(p, row):
        return stats.norm.logpdf(row["y"], response(p, row["dose"]), p["sigma"])

    params = dict.fromkeys(CURVE, eg.positive()) | {"base": eg.real(), "top": eg.real()}
    return eg.Model(log_prior, log_likelihood, params), curve_data(rows)


def curve_in_numpyro(data):
    priors = {"base": dist.Normal(0, 10), "top": dist.Normal(0, 10), "sigma": dist.HalfNormal(10)}
    priors |= {"ed50": dist.LogNormal(3, 2), "hill": dist.LogNormal(0, 1)}
    p = {name: numpyro.sample(name, prior) for name, prior in priors.items()}
    with numpyro.plate("rows", len(data["y"])):
        numpyro.sample("y", dist.Normal(response(p, data["dose"]), p["sigma"]), obs=data["y"])


@cached
def curve_reference(rows):
    return summarised(*importance_sample(curve_in_numpyro, curve_data(rows), near=CURVE))


def curve_rival(rows, seed):
    return nuts(curve_in_numpyro, curve_data(rows), seed=seed, dense_mass=True)


def _problem(rows, *functions):
    return Problem(*(partial(function, rows) for function in functions), limit=60)


PROBLEMS = {
    "mixture": _problem(20_000, mixture, mixture_reference, mixture_rival),
    "tall_mixture": _problem(200_000, mixture, mixture_reference, mixture_rival),
    "curve": _problem(100_000, curve, curve_reference, curve_rival),
}
