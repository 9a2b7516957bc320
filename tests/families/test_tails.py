"""Each family's log CDF and log survival function, against sums and integrals of its density."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from ergodica.families.catalogue import FAMILIES, find_family

ORDERED = [name for name, family in FAMILIES.items() if family.response != "unordered"]


def tails(family, y, eta, aux=(), trials=1.0):
    arguments = np.array(y, float)[:, None], trials, np.full((1, 1, 1), eta), np.c_[list(aux)]
    return np.hstack([family.log_cdf(*arguments), family.log_survival(*arguments)]).T


def assert_tails(found, lower, upper):
    """The larger of two tails is known best as the complement of the smaller."""
    rest = np.log1p(-np.exp(np.minimum(lower, upper)))
    expected = np.where(lower > upper, [rest, upper], [lower, rest])
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-300)


def negbinomial(y, eta, phi):
    """SciPy's loses its digits where phi is large."""
    rising = np.r_[0, np.log1p(y[:-1] / phi).cumsum()]
    return rising + y * eta - special.gammaln(y + 1) - (y + phi) * np.log1p(np.exp(eta) / phi)


def binomial(y, eta, trials):
    choices = -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)
    return choices + y * special.log_expit(eta) + (trials - y) * special.log_expit(-eta)


COUNTS = np.arange(40_000.0)
DISCRETE = [
    *(
        ("poisson", eta, (), COUNTS * eta - np.exp(eta) - special.gammaln(COUNTS + 1))
        for eta in (-800, -3, 2, 8)
    ),
    *(
        ("negbinomial", eta, [phi], negbinomial(COUNTS, eta, phi))
        for eta, phi in [(-800, 2), (0, 0.01), (3, 2), (8, 500), (1, 1e6), (7, 1e9)]
    ),
    *(
        ("binomial", eta, (), binomial(COUNTS[: trials + 1], eta, trials))
        for eta, trials in [(0.3, 0), (-900, 5), (900, 5), (1, 12), (0.2, 9000), (30, 100)]
    ),
    *(("bernoulli", eta, (), binomial(COUNTS[:2], eta, 1)) for eta in (-900, 0.3, 50)),
]


@pytest.mark.parametrize(("name", "eta", "aux", "logs"), DISCRETE)
def test_counts_tails_are_sums_of_probabilities(name, eta, aux, logs):
    lower = np.r_[-np.inf, np.logaddexp.accumulate(logs)]
    upper = np.r_[np.logaddexp.accumulate(logs[::-1])[::-1], -np.inf]
    y = np.arange(-1, min(len(logs), 10_000))
    found = tails(FAMILIES[name], y, eta, aux, len(logs) - 1.0)
    assert_tails(found, lower[y + 1], upper[y + 1])


def integral(log_density, low, high):
    found = integrate.tanhsinh(log_density, low, high, log=True, rtol=np.log(1e-13), minlevel=7)
    return found.integral.real


@pytest.mark.parametrize("df", [None, 0.5, 4, 3000])
def test_normal_and_student_tails_are_integrals_of_the_density(df):
    family = find_family("student", df) if df else FAMILIES["gaussian"]
    z = np.array([1e-9, 0.5, 3, 30, 45, 500] + [1e60] * bool(df))
    density = stats.t(df) if df else stats.norm()
    outer = integral(lambda u: density.logpdf(np.exp(u)) + u, np.log(z), np.log(z) + 90)
    assert_tails(tails(family, 2 + 3 * z, 2.0, [3.0]), 0 * z, outer)
    assert_tails(tails(family, 2 - 3 * z, 2.0, [3.0]), outer, 0 * z)
    ends = tails(family, [-np.inf, 2, np.inf], 2.0, [3.0])
    np.testing.assert_allclose(np.exp(ends), [[0, 0.5, 1], [1, 0.5, 0]])


@pytest.mark.parametrize("shape", [0.05, 1, 30, 2000])
def test_gamma_tails_are_integrals_of_the_density(shape):
    logs = np.log(shape) + np.array([-600, -30, -1, -0.01, 0.01, 1, 4, 10])

    def log_density(u):
        return shape * u - np.exp(u) - special.gammaln(shape)

    lower, upper = integral(log_density, logs - 900, logs), integral(log_density, logs, 25.0)
    found = tails(FAMILIES["gamma"], np.exp(logs + 2) / shape, 2.0, [shape])
    is_low = logs < np.log(special.gammaincinv(shape, 0.5))
    assert_tails(found, np.where(is_low, lower, 0), np.where(is_low, 0, upper))
    ends = tails(FAMILIES["gamma"], [-1, 0, np.inf], 2.0, [shape])
    np.testing.assert_equal(np.exp(ends), [[0, 0, 1], [1, 1, 0]])


@given(st.floats(-900, 900), st.lists(st.floats(1e-3, 30), min_size=2, max_size=2))
def test_ordinal_tails_are_sums_of_probabilities(eta, gaps):
    family, y = FAMILIES["ordinal"], np.arange(4.0)
    logs = family.log_density(y[:, None], 1.0, np.full((1, 1, 1), eta), np.c_[gaps])[:, 0]
    upper = np.r_[np.logaddexp.accumulate(logs[::-1])[-2::-1], -np.inf]
    assert_tails(tails(family, y, eta, gaps), np.logaddexp.accumulate(logs), upper)


@pytest.mark.parametrize("name", ORDERED)
def test_simulations_follow_the_cdf(name):
    family, rows = FAMILIES[name], 20_000
    aux = [2.5] * (2 * family.has_cutpoints + bool(family.dispersion))
    uniforms = np.random.default_rng(0).uniform(1e-9, 1, (2, rows, 1))
    y = family.simulate(np.full((rows, 1), 7.0), np.full((1, rows, 1), 0.8), np.c_[aux], uniforms)
    points = np.quantile(y, [0.05, 0.3, 0.7, 0.95], method="lower")
    chances = np.exp(tails(family, points, 0.8, aux, 7.0)[0])
    errors = abs((y <= points).mean(0) - chances)
    assert (errors <= 4.5 * np.sqrt(chances * (1 - chances) / rows)).all()
