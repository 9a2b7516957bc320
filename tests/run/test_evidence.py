from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pytest
from known import LIMIT, LINEAR, linear_data
from made import SETTINGS
from scipy import signal, special, stats

import ergodica as eg
from ergodica.diagnostics.modes import RELABELLED
from ergodica.diagnostics.verdict import Fault, Finding, Verdict
from ergodica.run.settings import Cost

SHAPES = np.array([0.7, 1.0, 3.0])
GAMMAS = eg.Density(lambda x: jnp.sum((SHAPES - 1) * jnp.log(x) - x), eg.positive(3))


def fit_of(draws):
    return eg.Fit(draws, {"step_size": np.ones(draws.shape[:2])}, SETTINGS, Cost(1, 1), Verdict(()))


def gamma_draws(seed, count=250, correlation=0.8):
    """Exact, and autocorrelated."""
    noise = np.random.default_rng(seed).normal(size=(4, count + 50, 3))
    z = signal.lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], noise, axis=1)[:, 50:]
    return stats.gamma.ppf(special.ndtr(z), SHAPES)


def test_a_normal_posterior_of_many_rows_has_its_exact_evidence():
    data, mean, covariance = linear_data(20_000)
    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, (4, 100))
    height = -0.5 * (mean @ mean + np.sum((data["y"] - data["x"] @ mean) ** 2))
    expected = height + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    assert eg.log_evidence(fit_of(draws), LINEAR, data).value == pytest.approx(expected, abs=1e-6)
    with pytest.raises(eg.ModelError, match="do not come from this posterior"):
        eg.log_evidence(fit_of(draws), LINEAR, data | {"y": data["y"] + 0.1})


@pytest.mark.slow
def test_the_standard_error_is_honest_for_skewed_and_correlated_draws():
    runs = 40
    found = np.array([eg.log_evidence(fit_of(gamma_draws(i)), GAMMAS, seed=i) for i in range(runs)])
    z = (found[:, 0] - special.gammaln(SHAPES).sum()) / found[:, 1]
    assert abs(z.mean()) < LIMIT / runs**0.5
    assert abs(np.log(z.std())) < LIMIT / (2 * runs) ** 0.5


def test_a_fit_that_cannot_give_it_is_refused_or_warned_of():
    fit = fit_of(gamma_draws(0))
    for other, message in [
        (fit_of(fit.draws[:, :20]), "needs 256 draws"),
        (replace(fit, settings=replace(SETTINGS, temperature=2.0)), "temperature 1"),
        (fit_of(fit.draws * [0, 1, 1]), "edge of its support"),
    ]:
        with pytest.raises(eg.SettingError, match=message):
            eg.log_evidence(other, GAMMAS)
    with pytest.warns(UserWarning, match="failed its verdict"):
        eg.log_evidence(replace(fit, verdict=Verdict((Finding(Fault.SLOW, ""),))), GAMMAS)


@pytest.mark.slow
def test_a_numpyro_model_keeps_its_constants():
    import numpyro
    from numpyro import distributions

    def model(y):
        rate = numpyro.sample("rate", distributions.Gamma(2.0, 3.0))
        numpyro.sample("y", distributions.Poisson(rate), obs=y)

    y = np.random.default_rng(0).poisson(4, 5000)
    target, data = eg.from_numpyro(model, y)
    found = eg.log_evidence(eg.sample(target, data), target, data)
    shape = 2 + y.sum()
    expected = special.gammaln(shape) - shape * np.log(3 + len(y)) + 2 * np.log(3)
    assert abs(found.value - expected + special.gammaln(y + 1).sum()) < LIMIT * found.se


def test_the_evidence_of_one_relabelling_is_said_to_be_so():
    fit = replace(fit_of(gamma_draws(0)), verdict=Verdict((), notes=(RELABELLED,)))
    with pytest.warns(UserWarning, match="log K!"):
        eg.log_evidence(fit, GAMMAS)
