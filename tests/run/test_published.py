"""`eg.sample` with a step size, where nothing is tuned."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from known import LIMIT, NORMAL_MEAN, STANDARD_NORMAL, moment_errors, normal_mean_data

import ergodica as eg


@pytest.mark.parametrize(("rows", "batch"), [(100, 10), (100, 50), (10_000, 10), (10_000, 50)])
def test_a_conjugate_mean_has_its_variance_with_no_scaling_by_the_user(rows, batch):
    data, mean, sd = normal_mean_data(rows)
    sampler = eg.sgld(0.1 * sd**2, batch_size=batch, control_variate=True)
    fit = eg.sample(NORMAL_MEAN, data, sampler=sampler, thin=10)
    assert moment_errors(fit.draws["mean"], mean, sd * np.sqrt(2 / 1.9)) < LIMIT
    assert moment_errors(fit.draws["mean"], mean, sd * 1.25) > LIMIT


@pytest.mark.parametrize("noise_estimate", [None, "batch"])
def test_uniform_batches_add_their_known_noise_unless_it_is_estimated(noise_estimate):
    data, mean, sd = normal_mean_data(100)
    step, noise = 0.1 * sd**2, 100 * (100 - 10) / 10 * data["y"].var(ddof=1)
    sampler = eg.sgld(step, batch_size=10, noise_estimate=noise_estimate)
    fit = eg.sample(NORMAL_MEAN, data, sampler=sampler, thin=20)
    cold, hot = (sd * np.sqrt((2 + heat) / 1.9) for heat in (0, step * noise))
    right, wrong = (cold, hot) if noise_estimate else (hot, cold)
    assert moment_errors(fit.draws["mean"], mean, right) < LIMIT
    assert moment_errors(fit.draws["mean"], mean, wrong) > LIMIT
    assert fit.verdict.ok == bool(noise_estimate)
    assert fit.cost.full_gradients == pytest.approx(4 * 21_000 * 0.1 + 193)


def test_gradient_noise_heats_a_chain_by_the_known_amount_and_exact_samplers_refuse_it():
    noisy = eg.Density(STANDARD_NORMAL.log_density, eg.real(2), gradient_noise=4.0)
    fit = eg.sample(noisy, sampler=eg.sgld(0.4), thin=4)
    assert moment_errors(fit.draws, 0, 1.5) < LIMIT
    for exact in (eg.hmc(0.1), eg.nuts()):
        with pytest.raises(eg.SettingError, match="gradient_noise"):
            eg.sample(noisy, sampler=exact)


def test_a_schedule_is_recorded_and_weights_the_summary():
    schedule = eg.polynomial_schedule(0.5, delay=10)
    fit = eg.sample(STANDARD_NORMAL, sampler=eg.sgld(schedule), warmup=5, thin=2, init=[3, 3])
    steps = np.broadcast_to(schedule(np.arange(6, 2005, 2)), (4, 1000))
    np.testing.assert_allclose(fit.stats["step_size"], steps, rtol=1e-6)
    weighted = np.average(fit.draws.reshape(-1, 2), axis=0, weights=steps.ravel())
    np.testing.assert_allclose(fit.summary()["mean"], weighted, atol=1e-6)
    assert abs(weighted - fit.draws.mean((0, 1))).max() > 1e-3


def test_no_draw_is_kept_while_a_cycle_explores():
    schedule = eg.cyclical_schedule(0.5, period=10, exploration=0.6)
    fit = eg.sample(STANDARD_NORMAL, sampler=eg.sgld(schedule), warmup=17, draws=8)
    kept = np.array([17, 18, 19, 26, 27, 28, 29, 36])
    np.testing.assert_allclose(fit.stats["step_size"][0], schedule(kept), rtol=1e-5)


@pytest.mark.usefixtures("float64")
def test_gradients_from_elsewhere_give_the_loops_update():
    sampler = eg.relativistic_sgnht(0.1, friction=0.7, mass=2.0, temperature=0.0)
    fit = eg.sample(STANDARD_NORMAL, sampler=sampler, warmup=0, draws=20, init=[3.0, -1.0])
    state, step = sampler.init(jax.random.key(0), jnp.array([3.0, -1.0])), jax.jit(sampler.step)
    for draw in fit.draws[0]:
        state, _ = step(jax.random.key(0), state, -np.asarray(state.position))
        np.testing.assert_allclose(draw, state.position, rtol=1e-5)


def test_an_overflow_is_reported_with_chain_and_step_and_the_earlier_draws_are_kept():
    cliff = eg.Density(lambda p: jnp.exp(p["x"]), {"x": eg.real()})
    fit = eg.sample(cliff, sampler=eg.sgld(0.02), warmup=0)
    kept = fit.draws["x"].shape[1]
    assert 5 < kept < 1000 and np.isfinite(fit.draws["x"]).all()
    assert f"x stopped being finite at step {kept}." in fit.verdict.reasons[0]
    assert fit.verdict.reasons[0].startswith("In chain ")
    assert eg.sample(cliff, sampler=eg.sgld(0.02)).summary().isna().all(axis=None)


@pytest.mark.parametrize("x64", [False, True])
def test_dtypes_follow_jax_and_not_the_start(x64):
    with jax.enable_x64(x64), jax.numpy_dtype_promotion("strict"):
        for dtype in (np.float32, np.float64, np.int64):
            fit = eg.sample(STANDARD_NORMAL, sampler=SGHMC, init=np.ones(2, dtype), draws=10)
            assert fit.draws.dtype == (np.float64 if x64 else np.float32)


SGHMC = eg.sghmc(0.3)


@pytest.mark.cpu
def test_the_seed_decides_the_draws_and_chains_differ():
    first, again, other = (eg.sample(STANDARD_NORMAL, sampler=SGHMC, seed=s) for s in (1, 1, 2))
    np.testing.assert_array_equal(first.draws, again.draws)
    assert len(np.unique([first.draws[:, -1], other.draws[:, -1]])) == 16


def test_a_million_steps_keep_only_summaries_with_one_compilation(compilations):
    options = {"sampler": replace(SGHMC, step_size=0.2), "chains": 1, "draws": 1_000_000}
    summaries = eg.sample(STANDARD_NORMAL, keep_draws=False, **options)
    assert compilations.count("run_walkers") <= 1
    stored = eg.sample(STANDARD_NORMAL, **options).draws[0].astype(float)
    table = summaries.summary()
    np.testing.assert_allclose(table["mean"], stored.mean(0), atol=1e-10)
    np.testing.assert_allclose(table["sd"], stored.std(0, ddof=1), rtol=1e-10)
    assert summaries.stats["step_size"].size <= 2000 and summaries.verdict.ok
    with pytest.raises(eg.ErgodicaError, match="keep_draws=True"):
        _ = summaries.draws


@pytest.mark.parametrize(
    "options",
    [
        {"chains": 0},
        {"draws": 2.5},
        {"warmup": -1},
        {"thin": 0},
        {"seed": "a"},
        {"sampler": eg.sgld},
        {"sampler": eg.sgld(0.1, batch_size=101)},
        {"sampler": eg.sgld(0.1, batch_size=1, noise_estimate="batch")},
        {"sampler": eg.sgld(0.1, noise_estimate=100.0)},
        {"sampler": eg.sgld(0.1), "thin": 10**9},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(eg.SettingError):
        eg.sample(NORMAL_MEAN, normal_mean_data(100)[0], **options)


def test_progress_goes_to_standard_error_only_when_asked_for(capsys):
    eg.sample(STANDARD_NORMAL, sampler=SGHMC, progress=True)
    shown = capsys.readouterr()
    assert "ergodica: sampling" in shown.err and not shown.out
    eg.sample(STANDARD_NORMAL, sampler=SGHMC, progress=False)
    assert "ergodica:" not in capsys.readouterr().err
