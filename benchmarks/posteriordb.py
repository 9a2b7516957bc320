"""Eleven small posteriors from posteriordb (Magnusson, Bürkner and Vehtari), as models."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy import stats

import ergodica as eg


@dataclass
class Posterior:
    model: eg.Model | eg.Density
    data: dict | None
    derive: Callable = lambda p: p  # what the reference reports, from one draw
    needs_float64: bool = False


def normal(x, mean=0.0, sd=1.0):
    return stats.norm.logpdf(x, mean, sd).sum()


def half_cauchy(x, scale):
    return -jnp.log1p((x / scale) ** 2)


def linear(x, y, log_prior=lambda p: 0.0, derive=lambda p: p):
    x = np.column_stack(x) if isinstance(x, list) else x
    model = eg.Model(
        log_prior,
        lambda p, row: normal(row["y"], row["x"] @ p["beta"], p["sigma"]),
        {"beta": eg.real(x.shape[1]), "sigma": eg.positive()},
    )
    return Posterior(model, {"x": x, "y": y}, derive)


def with_ones(*columns):
    return [np.ones(len(columns[0])), *columns]


def ar_k(d):
    order, y = int(d["K"]), d["y"]
    return linear(
        with_ones(*(y[order - lag : -lag] for lag in range(1, order + 1))),
        y[order:],
        lambda p: normal(p["beta"], sd=10) + half_cauchy(p["sigma"], 2.5),
        lambda p: {"alpha": p["beta"][0], "beta": p["beta"][1:], "sigma": p["sigma"]},
    )


def arma11(d):
    def log_density(p):
        def step(last, y):
            error = y - p["mu"] - p["phi"] * last[0] - p["theta"] * last[1]
            return (y, error), error

        _, errors = jax.lax.scan(step, (p["mu"], 0 * p["mu"]), jnp.asarray(d["y"]))
        prior = normal(p["mu"], sd=10) + normal(p["phi"], sd=2) + normal(p["theta"], sd=2)
        return prior + half_cauchy(p["sigma"], 2.5) + normal(errors, sd=p["sigma"])

    params = {"mu": eg.real(), "phi": eg.real(), "theta": eg.real(), "sigma": eg.positive()}
    return Posterior(eg.Density(log_density, params), None)


def diamonds(d):
    def log_prior(p):
        wide = stats.t.logpdf(p["beta"][0], 3, 8, 10) + stats.t.logpdf(p["sigma"], 3, 0, 10)
        return wide + normal(p["beta"][1:])

    return linear(
        with_ones(d["X"][:, 1:] - d["X"][:, 1:].mean(0)),
        d["Y"],
        log_prior,
        lambda p: {"Intercept": p["beta"][0], "b": p["beta"][1:], "sigma": p["sigma"]},
    )


def earnings(d):
    return linear(with_ones(d["height"], d["male"], d["height"] * d["male"]), np.log(d["earn"]))


def eight_schools(d):
    def effects(p):
        return p["mu"] + p["tau"] * p["z"]

    model = eg.Model(
        lambda p: normal(p["mu"], sd=5) + half_cauchy(p["tau"], 5) + normal(p["z"]),
        lambda p, row: normal(row["y"], effects(p)[row["school"]], row["sigma"]),
        {"z": eg.real(len(d["y"])), "mu": eg.real(), "tau": eg.positive()},
    )
    data = {"y": d["y"], "sigma": d["sigma"], "school": np.arange(len(d["y"]))}
    return Posterior(model, data, lambda p: p | {"theta": effects(p)})


def gp_poisson(d):
    distances = (d["x"][:, None] - d["x"][None, :]) ** 2

    def latent(p):
        kernel = p["alpha"] ** 2 * jnp.exp(-distances / (2 * p["rho"] ** 2))
        return jnp.linalg.cholesky(kernel + 1e-10 * jnp.eye(len(kernel))) @ p["z"]

    def log_density(p):
        f = latent(p)
        prior = stats.gamma.logpdf(p["rho"], 25, scale=1 / 4) + normal(p["alpha"], sd=2)
        return prior + normal(p["z"]) + jnp.sum(d["k"] * f - jnp.exp(f))

    params = {"rho": eg.positive(), "alpha": eg.positive(), "z": eg.real(len(distances))}
    return Posterior(eg.Density(log_density, params), None, lambda p: p | {"f": latent(p)}, True)


def kidiq(d):
    x = with_ones(d["mom_hs"], d["mom_iq"], d["mom_hs"] * d["mom_iq"])
    return linear(x, d["kid_score"], lambda p: half_cauchy(p["sigma"], 2.5))


def kilpisjarvi(d):
    means, sds = np.array([d["pmualpha"], d["pmubeta"]]), np.array([d["psalpha"], d["psbeta"]])
    return linear(
        with_ones(d["x"]),
        d["y"],
        lambda p: normal(p["beta"], means, sds),
        lambda p: {"alpha": p["beta"][0], "beta": p["beta"][1], "sigma": p["sigma"]},
    )


def gauss_mix(d):
    def log_prior(p):
        return (
            normal(p["mu"], sd=2) + normal(p["sigma"], sd=2) + stats.beta.logpdf(p["theta"], 5, 5)
        )

    def log_likelihood(p, y):
        first, second = stats.norm.logpdf(y, p["mu"], p["sigma"])
        return jnp.logaddexp(jnp.log(p["theta"]) + first, jnp.log1p(-p["theta"]) + second)

    params = {"mu": eg.ordered(2), "sigma": eg.positive(2), "theta": eg.interval(0, 1)}
    return Posterior(eg.Model(log_prior, log_likelihood, params), d["y"])


def mesquite(d):
    sizes = ["diam1", "diam2", "canopy_height", "total_height", "density"]
    return linear(with_ones(*(np.log(d[size]) for size in sizes), d["group"]), np.log(d["weight"]))


def sblrc(d):
    return linear(d["X"], d["y"], lambda p: normal(p["beta"], sd=10) + normal(p["sigma"], sd=10))


POSTERIORS = {
    "arK": ar_k,
    "arma11": arma11,
    "diamonds": diamonds,
    "earnings_logearn_interaction": earnings,
    "eight_schools_noncentered": eight_schools,
    "gp_pois_regr": gp_poisson,
    "kidiq_interaction": kidiq,
    "kilpisjarvi": kilpisjarvi,
    "low_dim_gauss_mix": gauss_mix,
    "mesquite_logmesquite": mesquite,
    "sblrc_blr": sblrc,
}


def load(folder, name):
    """The posterior, and the reference's summary of each parameter."""
    data, reference = (
        json.loads((Path(folder) / "posteriordb" / name / file).read_text())
        for file in ("data.json", "reference.json")
    )
    arrays = {key: np.array(value, float) for key, value in data.items()}
    return POSTERIORS[name](arrays), reference["parameters"]


def named_draws(posterior, draws):
    """A column of draws for each quantity, under the reference's name."""
    columns = {}
    for name, value in jax.vmap(jax.vmap(posterior.derive))(draws).items():
        flat = np.reshape(value, (-1, *value.shape[2:]))
        if flat.ndim == 1:
            columns[name] = flat
        else:
            columns |= {f"{name}[{index + 1}]": column for index, column in enumerate(flat.T)}
    return pd.DataFrame(columns, dtype=np.float64)
