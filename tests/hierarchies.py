"""Small hierarchical models in the forms that people write, and the exact eight schools."""

import jax.numpy as jnp
import numpy as np
from jax.scipy import stats

import ergodica as eg

SCHOOLS = {
    "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    "se": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
    "school": np.arange(8),
}
PARAMS = {"mu": eg.real(), "tau": eg.positive(), "theta": eg.real(8)}


def normal(x, mean=0.0, sd=1.0):
    return stats.norm.logpdf(x, mean, sd).sum()


def top(p):
    return normal(p["mu"], 0, 5) + stats.cauchy.logpdf(p["tau"], 0, 5)


def centred_prior(p):
    return top(p) + normal(p["theta"], p["mu"], p["tau"])


def school(p, row):
    return normal(row["y"], p["theta"][row["school"]], row["se"])


def non_centred_school(p, row):
    return normal(row["y"], p["mu"] + p["tau"] * p["theta"][row["school"]], row["se"])


CENTRED = eg.Model(centred_prior, school, PARAMS)
NON_CENTRED = eg.Model(lambda p: top(p) + normal(p["theta"]), non_centred_school, PARAMS)
WHOLE = eg.Density(lambda p: centred_prior(p) + school(p, SCHOOLS), PARAMS)
FUNNEL = eg.Density(lambda x: normal(x[0], 0, 3) + normal(x[1:], 0, jnp.exp(x[0] / 2)), eg.real(10))


def scale_posterior(means, variances, log_prior, tau):
    """The mass at each of an even grid of log tau, for effects N(mu, tau) with mu N(0, 5)."""
    totals = variances + tau[:, None] ** 2
    precision, pull = 1 / 25 + (1 / totals).sum(1), (means / totals).sum(1)
    misfit = (means**2 / totals + np.log(totals)).sum(1) - pull**2 / precision + np.log(precision)
    mass = tau * np.exp(log_prior(tau) - (misfit - misfit.min()) / 2)
    return mass / mass.sum()


def as_normal_scores(draws, mass, tau):
    """Draws of tau through its exact CDF and the normal's inverse: standard normal if right."""
    from scipy.special import ndtri

    return ndtri(np.interp(draws, tau, mass.cumsum() - mass / 2).clip(1e-9, 1 - 1e-9))


def school_scores(draws):
    tau = np.geomspace(1e-6, 1e3, 4000)
    mass = scale_posterior(SCHOOLS["y"], SCHOOLS["se"] ** 2, lambda t: -np.log1p(t**2 / 25), tau)
    return as_normal_scores(draws, mass, tau)
