"""A regression's marginal likelihood, against closed forms and quadrature."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats
from unfitted import unfitted

import ergodica as eg
from ergodica.backend.resources import Backend
from ergodica.families.distributions import IndependentPriors, Prior
from ergodica.regression.answers.evidence import UnreportedModel
from ergodica.regression.fitting.prior_only import PriorOnlyPosterior, prior_of
from ergodica.regression.likelihood.closed_form import Likelihood
from ergodica.regression.problem import pose
from ergodica.run.evidence import bridged, usable_draws

ROWS, LIMIT = 48, 4.5
rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.normal(3, 2, ROWS), "g": np.arange(ROWS) % 4})
TABLE["y"] = 500 + 100 * TABLE["x"] + rng.normal(0, 300, 4)[TABLE["g"]] + rng.normal(0, 200, ROWS)
TABLE["n"], TABLE["w"] = rng.poisson(3, ROWS), rng.integers(1, 3, ROWS)
TABLE["t"], TABLE["k"] = rng.lognormal(2, 1, ROWS), rng.integers(4, size=ROWS)


@pytest.mark.parametrize("lowest", [-np.inf, 0])
def test_each_priors_integral(lowest):
    texts = ["normal(1, 2)", "student_t(3, -1, 2)", "cauchy(2, 3)", "laplace(1, 2)"]
    if not lowest:
        texts += ["halfnormal(2)", "halfstudent_t(3, 2)", "halfcauchy(2)", "halflaplace(2)"]
        texts += ["exponential(3)", "gamma(2.5, 3)", "lognormal(1, 0.5)", "beta(2, 3)"]

    def kernel(x, prior):
        return np.exp(prior.log_density(np.array([[x]]), np.log([[abs(x) or 1]])))[0]

    priors, total = [Prior.parse(text) for text in texts], 0
    for prior in priors:
        ends = [(lowest, 1), (1, np.inf)]
        total += np.log(
            sum(integrate.quad(kernel, *x, (IndependentPriors([prior], 0.7),))[0] for x in ends)
        )
    assert IndependentPriors(priors, 0.7).log_integral(lowest) == pytest.approx(total, abs=1e-5)


def test_the_chance_that_cutpoints_are_in_order():
    alike = IndependentPriors(
        [Prior.parse("normal(9, 1)")] + [Prior.parse("cauchy(0, 2)")] * 12, 1.0
    )
    assert alike.log_chance_of_order(12) == pytest.approx(-math.lgamma(13), abs=2e-3)
    unlike = IndependentPriors([Prior.normal(2, 3), Prior.normal(-1, 4)], 1.0, 7.0)
    assert unlike.log_chance_of_order(2) == pytest.approx(stats.norm.logcdf(-3 / 5), abs=1e-4)


def assert_near(evidence, exact):
    assert abs(evidence.value - exact) < LIMIT * evidence.se < 0.15


def log_integral(log_density, *axes):
    """By the rectangle rule, for a function of a grid that has a further axis for the rows."""
    grid = [x[..., None] for x in np.meshgrid(*axes)]
    return special.logsumexp(log_density(*grid)) + sum(np.log(x[1] - x[0]) for x in axes)


def test_merged_and_weighted_counts_from_a_saved_fit(tmp_path):
    unfitted("n | weights(w) ~ 1", TABLE, "poisson", prior_scale=2).save(tmp_path / "fit.nc")

    def log_density(b):
        rows = stats.poisson.logpmf(TABLE["n"].to_numpy(), np.exp(b))
        return rows @ TABLE["w"].to_numpy() + stats.norm.logpdf(b[:, 0], 0, 2)

    loaded = eg.load(tmp_path / "fit.nc")
    assert_near(loaded.log_evidence(TABLE[::-1]), log_integral(log_density, np.linspace(0, 2, 400)))
    with pytest.raises(eg.SettingError, match="Pass the table"):
        loaded.log_evidence()


@pytest.mark.slow
def test_a_normal_model_with_groups_in_large_units():
    """Given the two sds, the responses are jointly normal."""
    priors = {"sigma": "normal(100, 200)", "sd(g)": "exponential(0.004)"}
    fit = unfitted("y ~ x + (1|g)", TABLE, prior_scale=400, priors=priors)
    x, g = np.column_stack([np.ones(ROWS), TABLE["x"]]), np.eye(4)[TABLE["g"]]

    def log_density(sigma, sd):
        covariance = 400**2 * x @ x.T + sd[..., None] ** 2 * (g @ g.T)
        covariance = covariance + sigma[..., None] ** 2 * np.eye(ROWS)
        squares = np.linalg.solve(covariance, TABLE["y"].to_numpy()) @ TABLE["y"].to_numpy()
        rows = -(squares + np.linalg.slogdet(2 * np.pi * covariance)[1]) / 2
        prior = stats.truncnorm.logpdf(sigma, -0.5, np.inf, 100, 200) + np.log(0.004) - 0.004 * sd
        return rows + prior[..., 0]

    exact = log_integral(log_density, np.linspace(100, 400, 30), np.linspace(10, 2010, 101))
    assert_near(fit.log_evidence(), exact)


@pytest.mark.slow
def test_censored_times():
    table = TABLE.assign(t=TABLE["t"].clip(upper=12), alive=TABLE["t"] > 12)
    priors = {"sigma": "lognormal(0, 1)"}
    fit = unfitted("t | cens(alive) ~ 1", table, "lognormal", prior_scale=3, priors=priors)

    def log_density(mu, sigma):
        law, t = stats.lognorm(sigma, scale=np.exp(mu)), table["t"].to_numpy()
        rows = np.where(table["alive"], law.logsf(t), law.logpdf(t)).sum(-1)
        return rows + (stats.norm.logpdf(mu, 0, 3) + stats.lognorm.logpdf(sigma, 1))[..., 0]

    exact = log_integral(log_density, np.linspace(0, 4, 100), np.linspace(0.3, 3, 100))
    assert_near(fit.log_evidence(), exact)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family", "priors"),
    [
        ("y ~ x + (1 + x + t|g)", "gaussian", {"cor": "lkj(2)"}),
        ("k ~ x + t", "ordinal", {}),
        ("k ~ s(x, k=4) + (1|w)", "categorical", {"sds": "lognormal(0, 1)"}),
        ("n ~ x + t; phi ~ x", "zero_inflated_negbinomial", {"x": "horseshoe(3, df_global=5)"}),
    ],
)
def test_the_normalised_prior_integrates_to_one(formula, family, priors):
    problem = pose(formula, TABLE, family, priors=priors)
    model, row = prior_of(problem.regression, problem.data)
    raw = type("Raw", (UnreportedModel, type(model)), {})(model)
    theta = usable_draws(eg.sample(raw, row), model)
    prior = PriorOnlyPosterior(
        model, Likelihood(model.regression, row, Backend(1), np.dtype(float))
    )
    found = bridged(prior, theta, np.random.default_rng(0))
    assert_near(found, problem.regression.log_prior_integral())


def test_refusals():
    many = pd.DataFrame({"y": np.arange(2002.0) % 7, "g": np.arange(2002) // 2})
    with pytest.raises(eg.SettingError, match="up to 1,000 parameters, and the model has 1,004"):
        unfitted("y ~ (1|g)", many, count=1).log_evidence()
    with pytest.raises(eg.SettingError, match="Give a prior to every cutpoint"):
        unfitted("k ~ x", TABLE, "ordinal", priors={"cutpoint[0|1]": "normal(0, 1)"}).log_evidence()
