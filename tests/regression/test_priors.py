import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ergodica import SettingError
from ergodica.families.distributions import IndependentPriors, Prior
from ergodica.regression.problem import pose

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": rng.normal(1e9, 4, 30),
        "n": rng.poisson(1, 30).clip(0, 2),
        "x": rng.uniform(1, 5, 30),
        "g": np.tile(["a", "b", "c"], 10),
        "k": np.repeat([1, 2, 3], 10),
    }
)
DISTRIBUTIONS = {
    "normal(1, 2)": stats.norm(1, 2),
    "Normal(sigma=2, mu=-1)": stats.norm(-1, 2),
    "student_t(3, 1, 2)": stats.t(3, 1, 2),
    "cauchy(1, 2)": stats.cauchy(1, 2),
    "laplace(1, 2)": stats.laplace(1, 2),
    "half_normal(2)": stats.halfnorm(0, 2),
    "halfstudent_t(3, 2)": stats.t(3, 0, 2),
    "HalfCauchy(2)": stats.halfcauchy(0, 2),
    "half-laplace(2)": stats.expon(0, 2),
    "exponential(4)": stats.expon(0, 1 / 4),
    "Exponential(mean 4)": stats.expon(0, 4),
    "gamma(3, 0.5)": stats.gamma(3, 0, 2),
    "lognormal(-1, 2)": stats.lognorm(2, 0, np.exp(-1)),
}


def test_distributions_match_scipy_and_read_back():
    priors, values = [Prior.parse(text) for text in DISTRIBUTIONS], rng.uniform(0.1, 2, (4, 13))
    assert [Prior.parse(prior.text) for prior in priors] == priors
    product = IndependentPriors(priors, gains=3.0)
    ours = product.log_density(values.T, np.log(values.T))
    slopes = jax.grad(lambda x: product.log_density(x, jax.numpy.log(x)).sum())(values.T)
    np.testing.assert_allclose(product.gradient(values.T, np.log(values.T)), slopes, 1e-4, 1e-5)
    expected = sum(d.logpdf(3 * x) for d, x in zip(DISTRIBUTIONS.values(), values.T, strict=True))
    assert np.ptp(np.asarray(ours) - expected) < 1e-4


@given(st.floats(-1e12, 1e12), st.floats(1e-2, 1e6), st.booleans())
def test_a_printed_normal_has_the_digits_that_matter(mean, sd, at_means):
    read = Prior.parse(Prior.normal(mean, sd, at_means).text)
    assert abs(read.location - mean) < 0.01 * sd
    assert (read.scale, read.at_means) == (pytest.approx(sd, rel=1e-3), at_means)


def test_the_most_specific_prior_wins():
    priors = {
        "g": "cauchy(0, 1)",
        "g=c": "normal(1, 2)",
        "I(x^2)": "n(0, 3)",
        "sd(1|k)": "gamma(2,1)",
    }
    assert pose("n ~ g + x + I(x**2) + (x|k)", TABLE, "poisson", 5, priors=priors).priors == {
        "every coefficient": "Normal(0, 5)",
        "g": "Cauchy(0, 1)",
        "g=c": "Normal(1, 2)",
        "I(x ** 2)": "Normal(0, 3)",
        "sd(1|k)": "Gamma(2, 1)",
        "sd(x|k)": f"HalfNormal({1 / TABLE['x'].std(ddof=0):.4g})",
        "cor(k)": "LKJ(1)",
    }


@pytest.mark.parametrize(
    ("formula", "family", "prior_scale"),
    [
        ("y ~ x * g + (x|k)", "gaussian", None),
        ("n ~ 0 + g + poly(x, 2)", "negbinomial", None),
        ("n ~ 0 + C(k) + x + (1|g)", "categorical", None),
        ("n ~ x + g", "ordinal", None),
        ("x ~ (1|g/k)", "gamma", 2.5),
    ],
)
def test_printed_priors_read_back(formula, family, prior_scale):
    printed = pose(formula, TABLE, family, prior_scale).priors
    again = pose(formula, TABLE, family, priors=printed).priors
    assert {key: Prior.parse(text) for key, text in again.items()} == {
        key: Prior.parse(text) for key, text in printed.items()
    }


def test_a_groups_sd_keeps_its_default_under_a_prior_scale():
    priors = pose("I(n > 0) ~ (1|g)", TABLE, "bernoulli", 2.5).priors
    assert priors == {"every coefficient": "Normal(0, 2.5)", "sd(g)": "HalfNormal(1)"}


def test_whole_weights_give_the_defaults_of_repeated_rows():
    formula, repeated = "y ~ x * g + (x|k)", TABLE.loc[TABLE.index.repeat(TABLE["n"])]
    assert pose(formula, TABLE, weights="n").priors == pose(formula, repeated).priors


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"sgima": "exponential(1)"}, "prior for `sgima`.*Did you mean `sigma`"),
        ({"phi": "exponential(1)"}, "Choose from .*`Intercept`, `x`, `sigma`"),
        ({"x": "nromal(0, 1)"}, "Did you mean Normal"),
        ({"x": "normal(0)"}, r"as Normal\(mu, sigma\)"),
        ({"x": "normal(0, one)"}, "in numbers"),
        ({"x": "normal(0, -1)"}, "sigma must be a positive"),
        ({"x": "normal(nan, 1)"}, "mu must be a finite"),
        ({"x": "exponential(1)"}, "either sign"),
        ({"sigma": "lkj(2)"}, "positive number"),
        ({"cor(g)": "normal(0, 1)"}, "lkj"),
        ({"x": 2}, "A prior is text"),
        (["normal(0, 1)"], "priors is a dict"),
    ],
)
def test_refusals(priors, message):
    with pytest.raises(SettingError, match=message):
        pose("y ~ x + (x|g)", TABLE, priors=priors)
