"""PyMC models in the styles of its example gallery. Each maker gives a model."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from interop.bridged import table

COUNTIES = ["Aitkin", "Anoka", "Becker", "Benton", "Carver"]


def bare_arrays(rows):
    x, y, _ = table(rows)
    frame = pd.DataFrame({"u": x[:, 0], "v": x[:, 1], "y": y})
    with pm.Model() as model:
        level, b = pm.Normal("level", 0, 10), pm.Normal("b", 0, 10, shape=2)
        sigma = pm.HalfNormal("sigma", 1)
        pm.Normal(
            "y", level + b[0] * frame["u"] + b[1] * frame["v"].values, sigma, observed=frame.y
        )
    return model


def hierarchical(rows):
    x, y, group = table(rows)
    with pm.Model(coords={"county": COUNTIES, "row": np.arange(rows)}) as model:
        county, floor = pm.Data("index", group, dims="row"), pm.Data("floor", x[:, 0], dims="row")
        mean, spread = pm.Normal("mean", 0, 3), pm.LogNormal("spread", 0, 0.3)
        z = pm.Normal("z", dims="county")
        effect = pm.Deterministic("effect", mean + spread * z, dims="county")
        rate = pm.math.exp(effect[county] + pm.Normal("slope") * floor)
        counts = np.random.default_rng(1).poisson(np.exp(0.3 * y - 1))
        pm.Poisson("y", rate, observed=counts, dims="row")
    return model


def logistic(rows):
    x, y, _ = table(rows)
    with pm.Model(coords={"feature": ["u", "v", "w"]}) as model:
        x, b = pm.Data("x", x), pm.Normal("b", 0, 2, dims="feature")
        chance = pm.Deterministic("chance", pm.math.invlogit((x - x.mean(0)) @ b))
        pm.Bernoulli(
            "y", chance, observed=pm.Data("outcome", (y > 1).astype(int)), shape=x.shape[0]
        )
    return model


def minibatched(rows, batch=10):
    x, y, _ = table(rows)
    if batch:
        x, y = pm.Minibatch(x, y, batch_size=batch)
    with pm.Model() as model:
        b, sigma = pm.Normal("b", shape=3), pm.Exponential("sigma", 1, initval=2.0)
        pm.Normal("y", pm.math.dot(x, b), sigma, observed=y, total_size=rows if batch else None)
    return model


def ordinal(rows):
    x, y, _ = table(rows)
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", [0, 1], 2, transform=ordered, initval=[0.0, 1.0])
        eta = x @ pm.Normal("b", shape=3)
        pm.OrderedLogistic("y", eta, cuts, compute_p=False, observed=np.digitize(y, [0, 1.5]))
    return model


def correlated(rows):
    with pm.Model() as model:
        scales = pm.Exponential.dist(1, shape=3)
        root, _, _ = pm.LKJCholeskyCov("root", n=3, eta=2, sd_dist=scales)
        y = table(rows)[0] @ np.triu(np.ones((3, 3)))
        pm.MvNormal("y", pm.Normal("centre", shape=3), chol=root, observed=y)
    return model


def mixture(rows):
    x, _, group = table(rows)
    with pm.Model() as model:
        weights, centres = (
            pm.Dirichlet("weights", np.ones(3)),
            pm.Normal("centres", [-5, 0, 5], 0.5),
        )
        pm.NormalMixture("y", weights, centres, 1, observed=x[:, 0] + 5 * (group % 3 - 1))
    return model


def dependent_bounds(rows):
    _, y, group = table(rows)
    with pm.Model() as model:
        scale = pm.Uniform("scale", 0.1, pm.Uniform("high", 0.5, 4))
        centre = pm.TruncatedNormal("centre", 0, 2, lower=-scale)
        effect = pm.ZeroSumNormal("effect", shape=5)
        pm.StudentT("y", 4, mu=centre + effect[group], sigma=scale, observed=y)
    return model


def several_sites(rows):
    x, y, _ = table(rows)
    with pm.Model() as model:
        b, sigma = pm.Normal("b", shape=3), pm.HalfCauchy("sigma", 1)
        mean, seen = x @ b, y < 2
        pm.Normal("seen", mean[seen], sigma, observed=y[seen])
        pm.Potential("censored", pm.logcdf(pm.Logistic.dist(-mean[~seen], sigma), -2).sum())
        pm.Normal("pilot", b[0], 1, observed=[0.3, 0.6, 0.1])
        pm.Potential("penalty", -abs(b).sum())
    return model


def softmax(rows):
    x, _, group = table(rows)
    with pm.Model() as model:
        logits = pt.concatenate([pt.zeros((rows, 1)), x @ pm.Normal("b", shape=(3, 4))], axis=1)
        pm.Categorical("y", logit_p=logits, observed=group)
    return model


def censored(rows):
    x, y, _ = table(rows)
    with pm.Model() as model:
        latent = pm.Normal.dist(x @ pm.Normal("b", shape=3), pm.HalfNormal("sigma"))
        pm.Censored("y", latent, lower=None, upper=2, observed=np.minimum(y, 2))
    return model


def varying_slopes(rows):
    x, y, group = table(rows)
    with pm.Model() as model:
        scales = pm.Exponential.dist(0.5, shape=2)
        root, _, _ = pm.LKJCholeskyCov("root", n=2, eta=2, sd_dist=scales)
        effects = pm.Deterministic("effects", (root @ pm.Normal("z", shape=(2, 5))).T)
        pm.Normal("y", effects[group, 0] + effects[group, 1] * x[:, 0], observed=y)
    return model


def observed_afterwards(rows):
    x, y, _ = table(rows)
    with pm.Model() as generative:
        mean = pm.Data("x", x) @ pm.Normal("b", shape=3)
        pm.Normal("y", mean, pm.HalfNormal("sigma"), shape=rows)
    return pm.do(pm.observe(generative, {"y": y}), {"sigma": 2.0})


def built_by_bambi(rows):
    bambi = pytest.importorskip("bambi", reason="Bambi is not installed")
    x, y, group = table(rows)
    frame = pd.DataFrame({"u": x[:, 0], "v": x[:, 1], "g": group.astype(str), "y": y})
    model = bambi.Model("y ~ u + (v|g)", frame)
    model.build()
    return model.backend.model


def survival_by_hand(rows):
    def logp(time, rate, died):
        return died * pt.log(rate) - rate * time

    x, y, group = table(rows)
    with pm.Model() as model:
        rate = pt.exp(x @ pm.Normal("b", shape=3))
        pm.CustomDist("time", rate, group > 0, logp=logp, observed=abs(y))
    return model


def basis_functions(rows):
    x, y, _ = table(rows)
    with pm.Model() as model:
        kernel = pm.gp.cov.Matern52(1, ls=pm.Gamma("length", 2, 1))
        curve = pm.gp.HSGP(m=[6], c=1.5, cov_func=kernel).prior("curve", X=x[:, :1])
        pm.Normal("y", curve, observed=y)
    return model


def missing_responses(rows):
    _, y, group = table(rows)
    with pm.Model() as model, pytest.warns(UserWarning, match="missing values"):
        pm.Normal("y", pm.Normal("mean"), observed=np.where(group == 0, np.nan, y))
    return model


def autoregressive(rows):
    with pm.Model() as model:
        lags = pm.Normal("lags", 0, 0.3, shape=3)
        pm.AR("y", lags, constant=True, init_dist=pm.Normal.dist(), observed=table(rows)[1])
    return model


SPLIT = [
    bare_arrays,
    hierarchical,
    logistic,
    minibatched,
    ordinal,
    correlated,
    mixture,
    dependent_bounds,
    several_sites,
    softmax,
    censored,
    varying_slopes,
    observed_afterwards,
    built_by_bambi,
    survival_by_hand,
    basis_functions,
    missing_responses,
    autoregressive,
]


def random_walk(rows):
    with pm.Model() as model:
        level = pm.GaussianRandomWalk("level", sigma=0.3, init_dist=pm.Normal.dist(), shape=rows)
        pm.Normal("y", level, observed=table(rows)[1])
    return model


def centred_predictor(rows):
    x, y, _ = table(rows)
    with pm.Model() as model:
        mean = pt.tanh(x @ pm.Normal("b", shape=3))
        pm.Normal("y", mean - mean.mean(), observed=y)
    return model


WHOLE = [
    (random_walk, "`level` has an entry for each row"),
    (centred_predictor, "at `y`, its rows depend on one another"),
]
