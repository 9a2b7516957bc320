from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from ergodica.families.catalogue import FAMILIES
from ergodica.families.known import Known


def density(name, extra=None):
    """The family's log density of a response, a linear predictor and any `extra` argument."""

    def function(y, eta, value=1.0):
        y, eta, value = (jnp.asarray(x, float)[..., None] for x in (y, eta, value))
        trials, aux = (value, value[None][:0]) if extra == "trials" else (1.0, value[None])
        return FAMILIES[name].log_density(y, Known(trials), eta[None], aux)[..., 0]

    return function


densities = SimpleNamespace(**{name: density(name) for name in FAMILIES})
densities.binomial = density("binomial", "trials")
COUNTS = np.array([0, 1, 2, 3, 4, 5, 17, 300, 10**4, 10**6])


def float32(*values):
    """The values as JAX gets them, and the same numbers in float64."""
    rounded = np.broadcast_arrays(*(np.asarray(value, np.float32) for value in values))
    return [jnp.asarray(value) for value in rounded], [value.astype(float) for value in rounded]


def negbinomial(y, log_mean, phi):
    return stats.nbinom.logpmf(y, phi, phi / (phi + np.exp(log_mean)))


@pytest.mark.parametrize(
    ("ours", "theirs"), [(densities.gaussian, stats.norm()), (densities.student, stats.t(4))]
)
def test_continuous_families_match_scipy(ours, theirs):
    given, (y, location, sigma) = float32([-1e4, -2, 0.3, 7], 0.3, [[0.01], [1], [30]])
    expected = theirs.logpdf((y - location) / sigma) - np.log(sigma)
    np.testing.assert_allclose(ours(*given), expected, rtol=1e-5)


def test_bernoulli_matches_scipy_and_survives_certainty():
    given, (y, logit) = float32([[0], [1]], [-12, -1, 0, 0.5, 12])
    expected = stats.bernoulli.logpmf(y, special.expit(logit))
    np.testing.assert_allclose(densities.bernoulli(*given), expected, rtol=1e-5)
    assert jax.value_and_grad(densities.bernoulli, 1)(0.0, 200.0) == (-200, -1)


def near(counts, sd):
    """Log means from far below each count to far above, in units of its relative sd."""
    return np.log(counts + 0.5) + np.array([[-5], [-1], [0], [0.3], [3]]) * sd


# A float32 log mean near 14 is known to 1e-6, and at a count of 10⁶, five sd from the mean, the
# slope is 5,000. The textbook formula is out by about 1 there.
def tolerance(y):
    return 1e-5 * (1 + np.sqrt(y))


def test_poisson_matches_scipy():
    given, (y, log_mean) = float32(COUNTS, near(COUNTS, (COUNTS + 1) ** -0.5))
    error = densities.poisson(*given) - stats.poisson.logpmf(y, np.exp(log_mean))
    np.testing.assert_array_less(abs(error), tolerance(y))


@pytest.mark.parametrize("phi", [0.3, 1, 3.9, 4.1, 50, 1e4, 1e7])
def test_negbinomial_matches_scipy(phi):
    given, exact = float32(COUNTS, near(COUNTS, np.sqrt(1 / (COUNTS + 1) + 1 / max(phi, 4))), phi)
    error = densities.negbinomial(*given) - negbinomial(*exact)
    np.testing.assert_array_less(abs(error), tolerance(exact[0]))


negbinomial_and_slopes = jax.jit(
    jax.value_and_grad(lambda z, y: densities.negbinomial(y, z[0], jnp.exp(z[1])))
)


@settings(max_examples=300)
@given(y=st.integers(0, 10**5), log_mean=st.floats(-15, 15), log_phi=st.floats(-6, 12))
def test_negbinomial_has_the_right_value_and_slopes_anywhere(y, log_mean, log_phi):
    z = np.float32([log_mean, log_phi])
    value, slopes = negbinomial_and_slopes(z, np.float32(y))
    mean, phi = np.exp(z.astype(float))
    share = (y - mean) / (phi + mean)
    by_phi = special.digamma(y + phi) - special.digamma(phi) - np.log1p(mean / phi) - share
    expected = (
        (special.gammaln(y + phi) - special.gammaln(phi) - special.gammaln(y + 1))
        - phi * np.log1p(mean / phi)
        - y * np.log1p(phi / mean)
    )
    margin = 1e-5 * (1 + abs(phi * share) + np.sqrt(y))
    np.testing.assert_allclose(value, expected, rtol=1e-5, atol=margin)
    np.testing.assert_allclose(slopes, [phi * share, phi * by_phi], rtol=1e-5, atol=margin)


@partial(jax.jit, static_argnums=0)
def curvature(log_likelihood, *arguments):
    return jax.hessian(log_likelihood, 1)(*arguments)


@pytest.mark.parametrize("y", [0.0, 1.0, 40.0])
def test_count_curvatures_are_right_where_the_branches_meet(y):
    mean, phi = max(y, 1), 4.0
    poisson = curvature(densities.poisson, y, np.log(mean))
    negbinomial = curvature(densities.negbinomial, y, np.log(mean), phi)
    expected = [-mean, -mean * phi * (y + phi) / (mean + phi) ** 2]
    np.testing.assert_allclose([poisson, negbinomial], expected, rtol=1e-5)


@pytest.mark.parametrize("trials", [0, 1, 12, 10**4, 10**7])
def test_binomial_matches_scipy(trials):
    y = np.round(trials * np.array([0, 1e-4, 0.3, 0.9, 1]))
    sd = (1 / (y + 1) + 1 / (trials - y + 1)) ** 0.5
    given, exact = float32(y, near(y, sd) - np.log(trials - y + 0.5), trials)
    expected = stats.binom.logpmf(y, trials, special.expit(exact[1]))
    error = jax.jit(densities.binomial)(*given) - expected
    np.testing.assert_array_less(abs(error), 2 * tolerance(trials))


@pytest.mark.parametrize("shape", [0.05, 1, 30, 1e6])
def test_gamma_matches_scipy(shape):
    given, (y, log_mean, _) = float32(
        [0.5, 1, 7e4], near(np.array([0, 0.5, 7e4]), min(shape**-0.5, 1)), shape
    )
    expected = stats.gamma.logpdf(y, shape, scale=np.exp(log_mean) / shape)
    np.testing.assert_allclose(jax.jit(densities.gamma)(*given), expected, 1e-5, tolerance(shape))


def over_levels(latent, gaps):
    y, latent, gaps = np.arange(4, dtype="f4")[:, None], np.full((1, 1, 1), latent), gaps[:, None]
    ordinal = FAMILIES["ordinal"].log_density(y, Known(), latent, gaps[:2])
    return np.hstack(
        [ordinal, FAMILIES["categorical"].log_density(y, Known(), latent * gaps[:, None], None)]
    )


@given(latent=st.floats(-200, 200), log_gaps=st.lists(st.floats(-12, 3), min_size=3, max_size=3))
def test_the_levels_probabilities_are_positive_and_add_up_to_one(latent, log_gaps):
    gaps = np.exp(np.float32(log_gaps))
    logs = np.asarray(over_levels(np.float32(latent), gaps))
    assert np.isfinite(logs).all()
    np.testing.assert_allclose(special.logsumexp(logs, axis=0), 0, atol=1e-5)
