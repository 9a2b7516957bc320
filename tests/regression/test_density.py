"""The density that is sampled is the model as written, times the Jacobian of the report."""

import re
from itertools import combinations

import jax
import numpy as np
import pandas as pd
import pytest
from posed import model_of
from scipy import special, stats

from ergodica.backend.resources import Backend
from ergodica.families.distributions import Prior
from ergodica.families.known import Known
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.regression.coordinates import gains
from ergodica.regression.fitting import anchoring
from ergodica.regression.problem import pose
from ergodica.target.density import log_prior

ROWS = 48
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": rng.gamma(5, 10, ROWS),
        "n": rng.poisson(4, ROWS),
        "x": rng.uniform(3, 5, ROWS),
        "z": rng.normal(-3, 2, ROWS),
        "w": rng.uniform(0, 2, ROWS),
        "g": rng.choice(list("abc"), ROWS),
        "h": np.tile(["u", "v"], ROWS // 2),
        "k": rng.choice([1, 2, 10, 20], ROWS),
    }
)
Y, N, X, Z, W = (TABLE[name].to_numpy() for name in "ynxzw")
IS_V, K = (TABLE["h"] == "v").to_numpy(), pd.factorize(TABLE["k"], sort=True)[0]


def of(point, template, *columns):
    """For each row, the parameter that `template` names with its labels."""
    return np.array([point.get(template.format(*row), 0) for row in TABLE[[*columns]].values])


def under(prefix, point):
    """The parameters of one formula, without their prefix."""
    return point.filter(regex=f"^{prefix}").rename(lambda name: name.removeprefix(prefix))


def population(point, group, effects, suffix="", concentration=1):
    """The log density of a group term's effects, and of their correlations."""
    names = [group if effect == "Intercept" else f"{effect}|{group}" for effect in effects]
    sd, correlation = point[[f"sd({name}){suffix}" for name in names]].values, np.eye(len(names))
    for (i, one), (j, other) in combinations(enumerate(effects), 2):
        correlation[i, j] = correlation[j, i] = point.get(f"cor({one},{other}|{group}){suffix}", 0)
    pattern = r"^{}\[[^]]*\]" + re.escape(suffix) + "$"
    values = np.transpose([point.filter(regex=pattern.format(re.escape(name))) for name in names])
    normal = stats.multivariate_normal(cov=correlation * np.outer(sd, sd))
    return normal.logpdf(values).sum() + (concentration - 1) * np.linalg.slogdet(correlation)[1]


def crossed(p):
    mean = p["Intercept"] + p["x"] * X + of(p, "g[{}]", "g") + of(p, "k[{}]", "k") + Z
    prior = population(p, "g", ["Intercept"]) + population(p, "k", ["Intercept"])
    return W * stats.t.logpdf(Y, 7, mean, p["sigma"]), prior


def slopes(p):
    mean = p["Intercept"] + p["x"] * X + of(p, "g[{}]", "g")
    mean += of(p, "x|g[{}]", "g") * X + of(p, "z|g[{}]", "g") * Z
    prior = population(p, "g", ["Intercept", "x", "z"], concentration=3)
    return stats.gamma.logpdf(Y, p["shape"], scale=np.exp(mean) / p["shape"]), prior


def independent(p):
    logit = of(p, "h={}", "h") + of(p, "x:h={}", "h") * X
    logit += of(p, "g[{}]", "g") + of(p, "x|g[{}]", "g") * X
    return stats.binom.logpmf(N, N + K, special.expit(logit)), population(
        p, "g", ["Intercept", "x"]
    )


def by_factor(p):
    log_mean = p["Intercept"] + p["h=v"] * IS_V + of(p, "h={}|g[{}]", "h", "g") + np.log(X) + W
    return stats.poisson.logpmf(N, np.exp(log_mean)), population(p, "g", ["h=u", "h=v"])


def nested(p):
    latent = p["x"] * X + of(p, "g[{}]", "g") + of(p, "g:h[{}:{}]", "g", "h")
    cuts = np.array([-np.inf, *p[["cutpoint[1|2]", "cutpoint[2|10]", "cutpoint[10|20]"]], np.inf])
    chance = special.expit(cuts[K + 1] - latent) - special.expit(cuts[K] - latent)
    return np.log(chance), population(p, "g", ["Intercept"]) + population(p, "g:h", ["Intercept"])


def categories(p):
    logits, suffixes = [np.zeros(ROWS)], ["[2]", "[10]", "[20]"]
    for s in suffixes:
        slope = p["x" + s] + of(p, "x|g[{}]" + s, "g")
        logits.append(p["Intercept" + s] + of(p, "g[{}]" + s, "g") + slope * X)
    prior = sum(population(p, "g", ["Intercept", "x"], s) for s in suffixes)
    return special.log_softmax(logits, axis=0)[K, np.arange(ROWS)], prior


def groups_alone(p):
    mean = of(p, "g[{}]", "g") + of(p, "g:h[{}:{}]", "g", "h") + of(p, "g:h:k[{}:{}:{}]", *"ghk")
    prior = sum(population(p, group, ["Intercept"]) for group in ["g", "g:h", "g:h:k"])
    return stats.norm.logpdf(Y, mean, p["sigma"]), prior


def spread(p):
    mean, s = p["Intercept"] + p["x"] * X + of(p, "g[{}]", "g") + W, under("sigma_", p)
    log_sigma = s["Intercept"] + s["h=v"] * IS_V + s["z"] * Z + np.log(X)
    log_sigma += of(s, "g[{}]", "g") + of(s, "w|g[{}]", "g") * W
    prior = population(p, "g", ["Intercept"]) + population(s, "g", ["Intercept", "w"])
    return stats.norm.logpdf(Y, mean, np.exp(log_sigma)), prior


def dispersed(p):
    mean, s = np.exp(p["Intercept"] + p["x"] * X), under("phi_", p)
    phi = np.exp(s["x"] * X + of(s, "k[{}]", "k"))
    return W * stats.nbinom.logpmf(N, phi, phi / (phi + mean)), population(s, "k", ["Intercept"])


def known_spread(p):
    mean = p["Intercept"] + of(p, "g[{}]", "g")
    return stats.t.logpdf(Y, 7, mean, 5 * X), population(p, "g", ["Intercept"])


MODELS = {
    spread: ("y ~ x + (1|g) + offset(w); sigma ~ h + z + (w|g) + offset(log(x))", "gaussian"),
    dispersed: ("n | weights(w) ~ x; phi ~ 0 + x + (1|k)", "negbinomial"),
    known_spread: ("y ~ (1|g); sigma ~ 0 + offset(log(5 * x))", "student"),
    crossed: ("y | weights(w) ~ x + (1|g) + offset(z) + (1|k)", "student"),
    slopes: ("y ~ x + (x + z|g)", "gamma"),
    independent: ("cbind(n, (k > 1) + (k > 2) + (k > 10)) ~ 0 + h + x:h + (1 + x||g)", "binomial"),
    by_factor: ("n ~ h + offset(log(x)) + (0 + h|g) + offset(w)", "poisson"),
    nested: ("k ~ x + (1|g/h)", "ordinal"),
    categories: ("k ~ x + (x|g)", "categorical"),
    groups_alone: ("y ~ 0 + (1|g/h/k)", "gaussian"),
}
PRIORS = {
    "every coefficient": (
        "student_t(3, 1, 2)",
        stats.t(3, 1, 2),
        r"^(?!sd|cor|sigma|phi|shape|[gk]\[|g:h|.*\|g)",
    ),
    "sd": ("lognormal(0.5, 2)", stats.lognorm(2, scale=np.exp(0.5)), r"^sd\("),
    "sigma_*": ("normal(1, 2)", stats.norm(1, 2), r"^sigma_(Intercept|h=v|z)$"),
    "sigma_sd": ("exponential(2)", stats.expon(scale=0.5), r"^sigma_sd\("),
    "phi_x": ("cauchy(0, 3)", stats.cauchy(0, 3), "^phi_x$"),
    "phi_sd(k)": ("halfnormal(2)", stats.halfnorm(scale=2), r"^phi_sd\("),
    "sigma": ("exponential(0.2)", stats.expon(scale=5), "^sigma$"),
    "shape": ("gamma(2, 0.1)", stats.gamma(2, scale=10), "^shape$"),
}


def reported(model, thetas):
    return pd.DataFrame({name: x[0] for name, x in model._draws(thetas[None]).by_name().items()})


def jacobians(model, points, step=1e-5):
    """Each point as written, and the log determinant of the map there, by central differences."""
    size = points.shape[1]
    moves = np.concatenate([np.zeros((1, size)), step * np.eye(size), -step * np.eye(size)])
    written = reported(model, (points[:, None] + moves).reshape(-1, size))
    ups, downs = np.split(written.values.reshape(len(points), -1, size)[:, 1:], 2, axis=1)
    return written[:: len(moves)], np.linalg.slogdet((ups - downs) / (2 * step))[1]


def keep_levels_apart(monkeypatch):
    """As in a term of many levels, each of which follows its own dispersion."""
    monkeypatch.setattr(anchoring, "FEW_LEVELS", 0)
    monkeypatch.setattr(gains, "MOST_SHARE", 0)


def posed(written):
    formula, family = MODELS[written]
    present = {"student": "sigma", "gaussian": "sigma", "gamma": "shape"}.get(family)
    keys = {spread: ["sd", "sigma_*", "sigma_sd"], dispersed: ["phi_x", "phi_sd(k)"]}
    keys = keys.get(written, ["sd"] if ";" in formula else ["sd", present])
    chosen = {key: PRIORS[key] for key in PRIORS if key in ("every coefficient", *keys)}
    priors = {key: text for key, (text, _, _) in chosen.items()}
    priors |= {"cor(g)": "lkj(3)"} if written is slopes else {}
    df = 7 if family == "student" else None
    return pose(formula, TABLE, family, priors=priors, df=df), chosen


@pytest.mark.parametrize("dense", [True, False], ids=["dense", "sparse"])
@pytest.mark.parametrize("written", MODELS, ids=lambda written: written.__name__)
def test_the_sampled_density_is_the_model_as_written(written, dense, monkeypatch, float64):
    if not dense:
        keep_levels_apart(monkeypatch)
    problem, chosen = posed(written)
    model = model_of(problem)
    posterior = model._posterior(problem.data, Backend())
    points = np.random.default_rng(1).normal(0, 0.4, (3, model._space.size))
    found, log_jacobians = jacobians(model, points)
    likelihoods = posterior.log_likelihoods(points, posterior.table.block(0))[:, :ROWS]
    log_priors = posterior.evaluate(points)[0] - likelihoods.sum(1)
    y, known = problem.data["y"].astype(float), Known.among(problem.data).astype(float)
    likelihoods += problem.regression.family.log_constant(y, known) * problem.cases.weights
    assert sorted(found) == sorted(model._coordinate_names())
    units = np.log(problem.regression.unit) * problem.cases.weights
    differences = log_priors - log_jacobians
    for i, (_, point) in enumerate(found.iterrows()):
        expected, prior = written(point)
        np.testing.assert_allclose(likelihoods[i] - units, expected, rtol=1e-5, atol=1e-5)
        differences[i] -= prior + sum(
            distribution.logpdf(point.filter(regex=pattern)).sum()
            for _, distribution, pattern in chosen.values()
        )
    assert np.ptp(differences) < 1e-5


@pytest.mark.parametrize("dense", [True, False], ids=["dense", "sparse"])
@pytest.mark.parametrize("written", MODELS, ids=lambda written: written.__name__)
def test_the_closed_form_has_the_slopes_of_its_values(written, dense, monkeypatch, float64):
    if not dense:
        keep_levels_apart(monkeypatch)
    problem = posed(written)[0]
    posterior = model_of(problem)._posterior(problem.data, Backend())
    theta = np.random.default_rng(1).normal(0, 0.4, posterior.dimension)
    steps = 1e-5 * np.eye(len(theta))
    for with_prior in (True, False):
        (ups, downs), _ = posterior.evaluate(theta + np.stack([steps, -steps]), None, with_prior)
        _, gradient = posterior.evaluate(theta, None, with_prior)
        np.testing.assert_allclose(gradient, (ups - downs) / 2e-5, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(posterior.gradients(theta[None])[0], posterior.evaluate(theta)[1])


@pytest.mark.parametrize("dense", [True, False], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "written",
    [pytest.param(one, marks=[] if one is nested else pytest.mark.slow) for one in MODELS],
    ids=lambda written: written.__name__,
)
def test_the_closed_form_is_the_autodiff_of_the_jax_form(written, dense, monkeypatch, float64):
    if not dense:
        keep_levels_apart(monkeypatch)
    problem = posed(written)[0]
    model = model_of(problem)
    points = np.random.default_rng(1).normal(0, 0.4, (3, model._space.size))
    values, gradients = model._posterior(problem.data, Backend()).evaluate(points)
    exact_values, exact_gradients = AutodiffPosterior(model, problem.data).evaluate(points)
    assert np.ptp(values - exact_values) < 1e-6
    np.testing.assert_allclose(gradients, exact_gradients, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("scales", [(-200, 0, 0), (0, -200, 0), (0, 200, 0), (8, 0, 0)])
def test_nothing_overflows_at_extreme_sds(scales):
    problem = pose("y ~ x + (x + z||g)", TABLE)
    model = model_of(problem)
    p = {name: np.ones(leaf.shape) for name, leaf in model.params.items()}
    theta = model._space.unconstrain(p | {"group0.scales": np.array(scales)})
    value, gradient = model._posterior(problem.data, Backend()).evaluate(theta)
    assert np.isfinite(value) and np.isfinite(gradient).all()


def test_priors_at_the_means_allow_for_every_numeric_column():
    problem = pose("y ~ x + z:h", TABLE, priors={"Intercept": Prior.normal(40, 3, True).text})
    model, points = (
        model_of(problem),
        np.random.default_rng(1).normal(0, 0.4, (3, 5)).astype(np.float32),
    )
    p, columns = reported(model, points), {"x": X, "z:h=u": Z * ~IS_V, "z:h=v": Z * IS_V}
    centred = p["Intercept"] + sum(p[name] * column.mean() for name, column in columns.items())
    expected = stats.norm.logpdf(centred, 40, 3) + np.log(p["sigma"])
    expected += stats.halfnorm.logpdf(p["sigma"], scale=Y.std())
    for name, column in columns.items():
        expected += stats.norm.logpdf(p[name], scale=2.5 * Y.std() / column.std())
    ours = jax.jit(jax.vmap(lambda theta: log_prior(model, theta)))(points)
    assert np.ptp(np.asarray(ours) - expected) < 1e-4
