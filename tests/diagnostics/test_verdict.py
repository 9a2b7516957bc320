import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known import LIMIT, LINEAR, STANDARD_NORMAL, linear_data

import ergodica as eg
from ergodica.diagnostics.checks import judge
from ergodica.diagnostics.moments import Moments
from ergodica.diagnostics.verdict import Sample
from ergodica.posterior.autodiff import AutodiffPosterior

DATA, MEAN, COVARIANCE = linear_data(3000)
SD = np.sqrt(COVARIANCE.diagonal())


def exact_draws(chains=4):
    return np.random.default_rng(0).multivariate_normal(MEAN, COVARIANCE, (chains, 4000 // chains))


@pytest.mark.parametrize("chains", [1, 3, 4])
def test_exact_draws_pass(chains):
    verdict = eg.diagnose(exact_draws(chains), LINEAR, DATA)
    assert verdict.ok and verdict.reasons == []


def test_exact_draws_of_many_parameters_pass():
    density = eg.Density(lambda x: -0.5 * x @ x, eg.real(400))
    assert eg.diagnose(np.random.default_rng(0).normal(size=(4, 150, 400)), density).bias[
        "sd"
    ].mean() == pytest.approx(0, abs=0.02)  # from the same draws it would be 400 / (2·600)


def test_a_shifted_mean_is_measured_and_named():
    draws = exact_draws()
    draws[..., 3] += 0.35 * SD[3]
    verdict = eg.diagnose(draws, LINEAR, DATA)
    assert verdict.reasons[0].startswith("The mean of theta[3] is off")
    assert verdict.bias.loc["theta[3]", "mean"] == pytest.approx(0.35, abs=LIMIT / 4000**0.5)


@pytest.mark.parametrize("factor", [0.65, 1.35])
def test_a_wrong_sd_is_measured_and_named(factor):
    draws = exact_draws()
    draws[..., 3] = MEAN[3] + factor * (draws[..., 3] - MEAN[3])
    verdict = eg.diagnose(draws, LINEAR, DATA)
    estimate, error = verdict.bias.loc["theta[3]", ["sd", "sd_se"]]
    assert verdict.reasons[0].startswith("The sd of theta[3] is off")
    assert estimate == pytest.approx(factor - 1, abs=LIMIT * np.hypot(error, factor / 8000**0.5))


def test_draws_that_are_too_wide_pass_r_hat_but_not_stein_or_the_temperature():
    draws = np.random.default_rng(0).normal(size=(4, 1000, 2))
    verdict = eg.diagnose(1.5 * draws, STANDARD_NORMAL)
    assert not any("R-hat" in reason for reason in verdict.reasons)
    assert any("configurational temperature of theta" in reason for reason in verdict.reasons)
    assert verdict.temperatures["theta"] == pytest.approx(2.25, rel=LIMIT / 200**0.5)
    wide, right = (eg.stein_discrepancy(scale * draws, STANDARD_NORMAL) for scale in (1.5, 1))
    assert wide > 5 * right
    assert eg.diagnose(1.5 * draws, STANDARD_NORMAL, temperature=2.25).ok


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x[2, :, 1].fill(0.3), "Chain 2 is frozen: theta[1]"),
        (lambda x: x[1, 5:6, 0].fill(np.nan), "theta[0] is not finite in chain 1"),
        (lambda x: np.add(x[0], 1, out=x[0]), "The chains disagree on theta"),
        (lambda x: np.copyto(x, x[:, :50].repeat(20, 1)), "too few effective draws"),
    ],
)
def test_each_fault_has_its_reason(spoil, message):
    draws = np.random.default_rng(0).normal(size=(4, 1000, 2))
    spoil(draws)
    assert message in " ".join(eg.diagnose(draws, STANDARD_NORMAL).reasons)


def test_draws_of_the_wrong_shape_or_outside_the_support_are_refused():
    density = eg.Density(lambda p: -jnp.sum(p["s"]), {"s": eg.positive()})
    with pytest.raises(eg.ErgodicaError, match="draw 0 of s lies outside"):
        eg.diagnose({"s": -np.ones((2, 50))}, density)
    with pytest.raises(eg.ErgodicaError, match="2 leading axes"):
        eg.diagnose({"s": np.ones(50)}, density)


@given(seed=st.integers(0, 2**32), cut=st.integers(0, 20))
def test_merged_moments_are_those_of_the_whole(seed, cut):
    rng = np.random.default_rng(seed)
    values, weights = 1e6 + rng.normal(size=(2, 20, 3)), rng.random((2, 20))
    first, second = (Moments.of(values[:, s], weights[:, s]) for s in (np.s_[:cut], np.s_[cut:]))
    covariance = np.cov(values.reshape(-1, 3).T, aweights=weights.ravel())
    np.testing.assert_allclose(first.merged(second).sd, np.sqrt(covariance.diagonal()), rtol=1e-8)


def test_float64_draws_are_judged_on_data_that_32_bits_cannot_hold():
    centre, stamps = np.array([2.0**40 + 0.5]), 2**40 + np.arange(100) % 2
    model = eg.Model(lambda p: 0.0, lambda p, t: -0.5 * ((t - centre - p) ** 2).sum(), eg.real())
    draws = np.random.default_rng(0).normal(0, 0.1, (4, 1000))
    assert eg.diagnose(draws, model, stamps).ok
    assert not eg.diagnose(draws + 0.05, model, stamps).ok


def test_wild_draws_that_blunt_the_bias_check_fail_an_unadjusted_run():
    posterior = AutodiffPosterior(eg.Density(lambda x: -0.5 * x**2, eg.real()))
    theta = np.random.default_rng(0).normal(size=(4, 48, 1))  # so few that all are scored
    theta[0, 5], stats = 300, {"step_size": np.ones((4, 48))}
    exact, unadjusted = (
        judge(posterior, Sample(theta, theta, own)).reasons
        for own in (stats | {"acceptance_rate": np.ones((4, 48))}, stats)
    )
    assert "is known only to" in unadjusted[-1] and exact == unadjusted[:-1]


@pytest.mark.parametrize("stat", ["step_size", "acceptance_rate"])
def test_bias_is_blamed_on_the_step_only_where_there_is_no_metropolis_test(stat):
    draws = np.random.default_rng(0).normal(0.5, 1.5, (4, 1000, 2))
    sample = Sample(draws, draws, {stat: np.ones((4, 1000))})
    reasons = judge(AutodiffPosterior(STANDARD_NORMAL), sample).reasons
    advice = "smaller step_size" if stat == "step_size" else "look for a jump"
    assert len(reasons) == 3 and all(advice in reason for reason in reasons)
