"""The distribution functions at extreme parameters, against sums and integrals of the densities."""

import jax
import numpy as np
import pytest
from scipy import integrate, special, stats

from ergodica.families.catalogue import FAMILIES, find_family
from ergodica.families.known import Known
from ergodica.families.tails import beta_log_odds, gamma_log_odds


def tails(family, y, eta, aux=(), trials=1.0):
    arguments = np.array(y, float)[:, None], Known(trials), np.full((1, 1, 1), float(eta))
    log_odds = family.log_odds(*arguments, np.c_[list(aux)])[:, 0]
    return special.log_expit([log_odds, -log_odds])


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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_jaxs_continued_fractions_agree_with_scipy_up_to_shapes_of_ten_thousand(dtype):
    a, b, z = np.meshgrid([0.05, 1, 30, 1e4], [0.5, 8, 1e4, 1e7], [-30, -3, -0.01, 0.01, 1, 8])
    logs = np.log(a) + z / np.sqrt(1 + a), np.log(a / b) + z * np.sqrt(1 / (1 + a) + 1 / (1 + b))
    for function, arguments in [(gamma_log_odds, (a, logs[0])), (beta_log_odds, (a, b, logs[1]))]:
        narrow = [x.astype(np.float32) for x in arguments]
        with jax.enable_x64(dtype == np.float64):
            found = jax.jit(function)(*(x.astype(dtype) for x in narrow))
        tolerance = 1e-6 if dtype == np.float64 else 1e-3  # a log near 9 has an error of 10⁻⁴ sd
        np.testing.assert_allclose(found, function(*narrow), tolerance, tolerance)
