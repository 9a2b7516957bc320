import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax.scipy.stats import norm
from known import LINEAR, linear_data
from scipy.signal import lfilter

import ergodica as eg
from ergodica.chains.compiled_driver import CompiledDriver
from ergodica.chains.setup import Setup
from ergodica.geometry.metrics import Dense
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.warmup.metric import NOTABLE, mismatch, refit
from ergodica.warmup.mode_search import search_for_modes
from ergodica.warmup.newton import TOLERANCE
from ergodica.warmup.stability import Stability, measure_noise
from ergodica.warmup.thinning import decorrelation_lag


def normal(mean, root):
    return Preconditioner(mean, Dense(root))


def mode_of(model, data=None):
    posterior, rng = AutodiffPosterior(model, data), np.random.default_rng(0)
    start = np.zeros(posterior.dimension)
    found, modes = search_for_modes(posterior, start[None], rng)
    return found[0], modes


def test_the_anchor_fits_a_gaussian_and_finds_its_rare_rows_from_subsamples():
    data, mean, covariance = linear_data(60_000)
    mode, modes = mode_of(LINEAR, data)
    truth = normal(mean, np.linalg.cholesky(covariance))
    assert mode.converged and len(modes.shares) == 1
    assert np.linalg.norm(truth.position(mode.theta)) < 1.5 * TOLERANCE
    assert mismatch(truth, mode.preconditioner) < 1.1
    assert set(np.argsort(mode.scores.values)[-3:]) == {0, 1, 2}


def test_the_anchor_of_a_centred_hierarchy_stays_out_of_the_funnel():
    rng = np.random.default_rng(0)
    effects, groups = 0.3 * rng.normal(size=30), rng.integers(30, size=6000)
    model = eg.Model(
        lambda p: norm.logpdf(p["effects"], 0, p["tau"]).sum() + norm.logpdf(p["tau"]),
        lambda p, row: norm.logpdf(row["y"], p["effects"][row["g"]]),
        {"effects": eg.real(30), "tau": eg.positive()},
    )
    mode, _ = mode_of(model, {"g": groups, "y": effects[groups] + rng.normal(size=6000)})
    assert mode.converged
    assert np.exp(mode.theta[-1]) == pytest.approx(np.sqrt(np.mean(effects**2)), rel=0.2)


def test_both_modes_of_a_mixture_are_found_with_their_shares():
    def log_density(x):
        return jnp.logaddexp(jnp.log(0.3) + norm.logpdf(x, -9), jnp.log(0.7) + norm.logpdf(x, 9, 2))

    mode, modes = mode_of(eg.Density(log_density, eg.real()))
    order = modes.centres[:, 0].argsort()
    assert mode.theta == pytest.approx(9, abs=0.5)
    assert modes.shares[order] == pytest.approx([0.3, 0.7], abs=0.01)


@given(seed=st.integers(0, 2**32), stuck=st.floats(0.3, 3))
def test_refitting_recovers_a_gaussian_from_draws_of_the_wrong_spread(seed, stuck):
    rng = np.random.default_rng(seed)
    truth = normal(np.zeros(3), rng.normal(size=(3, 3)) + np.diag([30, 5, 0]))
    z = stuck * rng.normal(size=(4, 500, 3))
    fitted = normal(np.zeros(3), np.eye(3))
    for _ in range(2):
        fitted = refit(fitted, truth.theta(z), -z @ truth.inverse)
    assert mismatch(truth, fitted) < 1.05 * NOTABLE


def test_thinning_follows_the_slowest_parameter():
    noise = np.random.default_rng(0).normal(size=(4, 20_000, 30))
    assert decorrelation_lag(noise) == 1
    noise[..., 7] = lfilter([1], [1, -0.9], noise[..., 7])
    assert 12 <= decorrelation_lag(noise) <= 16  # 0.9¹⁴ is 0.23


@pytest.mark.parametrize(
    ("sampler", "rate", "heating"), [(eg.sgld(), 100, 2), (eg.sghmc(friction=0.5), 10, 4)]
)
def test_the_fastest_rate_and_the_heating_match_the_linear_theory(sampler, rate, heating):
    sds, rng = np.array([0.1, 1.0]), np.random.default_rng(0)
    density = eg.Density(lambda x: -0.5 * jnp.sum((x / sds) ** 2), eg.real(2), gradient_noise=4.0)
    posterior, points = AutodiffPosterior(density), sds * rng.normal(size=(40, 2))
    setup = Setup(sampler, CompiledDriver, normal(np.zeros(2), np.eye(2)))
    stability = Stability(posterior, sampler, setup.transform, points)
    rates = stability.rates(normal(np.zeros(2), np.diag(sds)), None, rng)
    assert np.median(rates) == pytest.approx(rate, rel=0.05)
    noise = measure_noise(posterior, setup, points, rng)
    assert stability.heating(noise) == pytest.approx(heating, rel=4.5 * np.sqrt(2 / 960))
