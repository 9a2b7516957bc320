"""`eg.sample` with no step size."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats
from known import (
    LIMIT,
    LINEAR,
    LOGISTIC,
    NORMAL_MEAN,
    STANDARD_NORMAL,
    linear_data,
    moment_errors,
    normal_mean_data,
    rare_level_data,
)

import ergodica as eg
from ergodica.geometry.metrics import Dense
from ergodica.geometry.transforms import Preconditioner
from ergodica.warmup import traits, tuner

TUNED_BIAS = 0.04  # in a mean or a variance: what the choice of step and batch allows
slow = pytest.mark.slow


def test_defaults_get_a_rare_level_right_where_uniform_batches_do_not():
    data, mean, sd = rare_level_data(40_000)
    fit = eg.sample(LOGISTIC, data)
    assert fit.settings.batches == "influence-weighted" and fit.settings.control_variate
    assert moment_errors(fit.draws, mean, sd, TUNED_BIAS) < LIMIT
    assert fit.verdict.ok and fit.summary()["ess_bulk"].min() > 2000
    assert fit.cost.full_gradients < 2500

    textbook = eg.sgld(0.2, metric=sd**-2, batch_size=fit.settings.batch_size, control_variate=True)
    wrong = eg.sample(LOGISTIC, data, sampler=textbook, init=mean, thin=10)
    assert moment_errors(wrong.draws, mean, sd, TUNED_BIAS) > LIMIT
    assert not wrong.verdict.ok


def test_refits_on_new_data_compile_nothing(compilations):
    for seed in range(4):
        compilations.clear()
        data, mean, covariance = linear_data(10_000, seed)
        fit = eg.sample(LINEAR, data, seed=seed)
        assert moment_errors(fit.draws, mean, np.sqrt(covariance.diagonal()), TUNED_BIAS) < LIMIT
        assert seed == 0 or not compilations


SDS = np.geomspace(0.1, 3, 5)
COVARIANCE = SDS * 0.8 ** abs(np.subtract.outer(range(5), range(5))) * SDS[:, None]
CORRELATED = eg.Density(lambda x: -0.5 * (x - 1) @ np.linalg.inv(COVARIANCE) @ (x - 1), eg.real(5))
NAMED = ["sgld", "sgrld", "sghmc", "sgnht", "sgrhmc", "relativistic_sghmc", "relativistic_sgnht"]
NAMED += ["hmc", "relativistic_hmc", "nuts", "amagold"]


@pytest.mark.parametrize("name", NAMED)
def test_each_named_sampler_tunes_itself_on_scales_that_differ_thirtyfold(name):
    fit = eg.sample(CORRELATED, sampler=getattr(eg, name)(), draws=4000)
    table = fit.summary()
    assert abs((table["mean"] - 1) / SDS).max() < 0.1 and abs(table["sd"] / SDS - 1).max() < 0.1
    assert moment_errors(fit.draws, 1, SDS, TUNED_BIAS) < LIMIT
    assert fit.verdict.ok and fit.settings.sampler == name


def bent(theta):
    return eg.elementwise((1 + 0.5 * jnp.tanh(theta) ** 2) / SDS**2)


@pytest.mark.parametrize(
    "sampler",
    [
        eg.sghmc(temperature=0.3, friction=2.0, mass=4.0, integrator="symplectic"),
        eg.sgrhmc(metric=bent),
        pytest.param(eg.sgrld(metric=bent, temperature=2.0), marks=slow),
        pytest.param(eg.sgld(metric=np.linalg.inv(COVARIANCE)), marks=slow),
        pytest.param(eg.sgnht(integrator="euler"), marks=slow),
        pytest.param(eg.nuts(speed_limit=2.0, temperature=3.0), marks=slow),
        pytest.param(eg.hmc(metric=SDS**-2), marks=slow),
        pytest.param(eg.from_recipe(eg.sgnht(friction=0.5).recipe), marks=slow),
    ],
    ids=lambda sampler: sampler.name,
)
def test_tuning_respects_what_the_user_did_set(sampler):
    fit = eg.sample(CORRELATED, sampler=sampler)
    assert moment_errors(fit.draws, 1, SDS * np.sqrt(sampler.temperature), TUNED_BIAS) < LIMIT
    assert fit.settings.metric == ("given" if sampler.has_metric else "dense")


@slow
@pytest.mark.parametrize(
    "sampler",
    [
        eg.amagold(),
        eg.sgld(),
        eg.sgnht(batch_size=32),
        eg.sghmc(control_variate=False),
        eg.sghmc(noise_estimate="batch"),
    ],
    ids=lambda sampler: sampler.name,
)
def test_other_samplers_tune_themselves_on_a_tall_table(sampler):
    data, mean, covariance = linear_data(10_000)
    fit = eg.sample(LINEAR, data, sampler=sampler)
    assert moment_errors(fit.draws, mean, np.sqrt(covariance.diagonal()), TUNED_BIAS) < LIMIT


SCALES = np.array([1e-3, 0.03, 1.0])
UNEVEN = eg.Density(lambda x: -0.5 * jnp.sum((x / SCALES) ** 2), eg.real(3))
TURN = np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])


def with_momentum(block):
    blocks = {"diffusion": lambda z: {"r": 1.0}, "curl": lambda z: {("r", "theta"): block(z)}}
    return eg.from_recipe(eg.Recipe(kinetic={"r": eg.gaussian()}, **blocks))


def test_a_recipe_with_a_matrix_for_its_curl_is_whitened():
    blocks = {"diffusion": lambda z: {"theta": 1.0}, "curl": lambda z: {("theta", "theta"): TURN}}
    fit = eg.sample(UNEVEN, sampler=eg.from_recipe(eg.Recipe(**blocks)))
    assert fit.settings.metric == "dense" and fit.settings.step_size > 0.005
    assert fit.verdict.ok and moment_errors(fit.draws, 0, SCALES, TUNED_BIAS) < LIMIT


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_a_recipes_array_is_its_geometry_only_if_it_has_the_posteriors_scales(unit):
    fitted = Preconditioner(np.zeros(3), Dense.of_diagonal(unit * SCALES))
    for block, is_own in [(TURN, False), (np.ones(3), False), (TURN * unit * SCALES, True)]:
        sampler = with_momentum(lambda z, block=block: block)
        assert traits.has_own_geometry(sampler, 3, fitted) == is_own


def test_a_failed_run_that_was_not_whitened_says_why():
    sampler = with_momentum(lambda z: 1 + 0 * z["theta"][0])
    fit = eg.sample(UNEVEN, sampler=sampler, draws=50, thin=1, warmup=0)
    assert not fit.verdict.ok and "not whitened" in fit.verdict.notes[-1]


def test_tuning_absorbs_a_densitys_gradient_noise():
    noisy = eg.Density(STANDARD_NORMAL.log_density, eg.real(2), gradient_noise=4.0)
    fit = eg.sample(noisy)
    assert moment_errors(fit.draws, 0, 1, TUNED_BIAS) < LIMIT and fit.verdict.ok


def test_constrained_parameters_have_their_laws():
    alphas = np.array([[0.1, 1, 5], [5, 1, 0.1]])

    def log_density(p):
        shares = jnp.sum((alphas - 1) * jnp.log(p["shares"]))
        return stats.beta.logpdf(p["beta"], 13, 11) + stats.gamma.logpdf(p["gamma"], 2) + shares

    params = {"beta": eg.interval(0, 1), "gamma": eg.positive(), "shares": eg.simplex(2, 3)}
    fit = eg.sample(eg.Density(log_density, params))
    assert fit.settings.precision == "float64"  # a share of weight 0.1 is often below 10⁻³⁸
    draws = fit.draws
    shares = alphas / 6.1
    assert moment_errors(draws["beta"], 13 / 24, np.sqrt(13 * 11 / 24**2 / 25)) < LIMIT
    assert moment_errors(draws["gamma"], 2, np.sqrt(2)) < LIMIT
    assert moment_errors(draws["shares"], shares, np.sqrt(shares * (1 - shares) / 7.1)) < LIMIT
    assert draws["shares"].min() > 0 and np.allclose(draws["shares"].sum(-1), 1)


@pytest.mark.parametrize("sampler", [None, eg.sghmc()], ids=["default", "sghmc"])
def test_a_short_warm_up_is_kept_to_and_gives_a_sensible_step(sampler):
    for warmup in (0, 1, 5, 20):
        fit = eg.sample(CORRELATED, sampler=sampler, warmup=warmup, thin=5)
        assert fit.settings.warmup == warmup and 0.2 < fit.settings.step_size < 2
        assert moment_errors(fit.draws, 1, SDS, TUNED_BIAS) < LIMIT


def test_failures_beyond_a_hidden_bound_are_counted_and_the_step_falls():
    walled = eg.Density(lambda x: jnp.where(x[0] > -1.5, 0, jnp.nan) - 0.5 * x @ x, eg.real(2))
    fit, free = eg.sample(walled), eg.sample(STANDARD_NORMAL)
    assert fit.draws[..., 0].min() > -1.5 and fit.stats["diverging"].sum() > 0
    assert fit.settings.step_size < free.settings.step_size
    assert "followed a divergent path" in fit.verdict.reasons[0]
    assert free.settings.sampler == "hmc" and free.verdict.ok


@pytest.mark.parametrize("centre", [3e4, 1e6, 1e9])
def test_a_posterior_too_narrow_for_float32_gets_float64(centre):
    model = eg.Model(lambda p: 0.0, NORMAL_MEAN.log_likelihood, NORMAL_MEAN.params)
    y = centre + normal_mean_data(10_000)[0]["y"]
    fit = eg.sample(model, {"y": y})
    assert fit.settings.precision == "float64" and not jax.config.jax_enable_x64
    assert moment_errors(fit.draws["mean"], y.mean(), 0.01, TUNED_BIAS) < LIMIT


def test_a_biased_attempt_is_repaired(monkeypatch):
    monkeypatch.setattr(traits, "absorbs_noise", lambda *_: False)
    monkeypatch.setattr(tuner, "HEATING", 100.0)
    monkeypatch.setattr(tuner.Tuner, "_rounded", lambda *_: 2)
    data, mean, covariance = linear_data(3000)
    fit = eg.sample(LINEAR, data)
    assert fit.settings.sampler == "hmc" and "changed to HMC" in fit.settings.repairs[-1]
    assert fit.verdict.ok
    assert moment_errors(fit.draws, mean, np.sqrt(covariance.diagonal())) < LIMIT


def test_too_little_thinning_is_repaired():
    fit = eg.sample(CORRELATED, sampler=eg.sghmc(), warmup=0)
    assert "ran again with thin=" in fit.settings.repairs[0]
    assert fit.summary()["ess_bulk"].min() > 2000


def test_a_mode_that_no_chain_visits_fails_the_verdict():
    two = eg.Density(lambda x: jnp.logaddexp(-0.5 * (x - 12) ** 2, -0.5 * (x + 12) ** 2), eg.real())
    assert "about 50% of the mass" in eg.sample(two, sampler=eg.sghmc()).verdict.reasons[0]


@slow
def test_a_non_centred_hierarchy_leaves_its_untypical_mode_and_keeps_its_batches():
    rng = np.random.default_rng(0)
    groups, effects = np.arange(30_000) % 200, 0.3 * rng.normal(size=200)
    y = effects[groups] + rng.normal(size=len(groups))
    model = eg.Model(
        lambda p: -0.5 * (p["z"] @ p["z"] + p["tau"] ** 2),
        lambda p, row: -0.5 * (row["y"] - p["tau"] * p["z"][row["g"]]) ** 2,
        {"z": eg.real(200), "tau": eg.positive()},
    )
    fit = eg.sample(model, {"g": groups, "y": y})
    tau, means = np.linspace(0.1, 0.6, 1000), y.reshape(-1, 200).mean(0)
    variance = tau**2 + 1 / 150
    log_mass = -0.5 * (tau**2 + means @ means / variance + 200 * np.log(variance))
    mass = np.exp(log_mass - log_mass.max())
    mean, sd = np.average(tau, weights=mass), np.cov(tau, aweights=mass) ** 0.5
    assert fit.verdict.ok and fit.settings.batch_size
    assert moment_errors(fit.draws["tau"], mean, sd, TUNED_BIAS) < LIMIT


@slow
def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20, 60)), rng.normal(size=20)
    fit = eg.sample(
        eg.Model(LINEAR.log_prior, LINEAR.log_likelihood, eg.real(60)), {"x": x, "y": y}
    )
    covariance = np.linalg.inv(np.eye(60) + x.T @ x)
    assert fit.verdict.ok
    assert moment_errors(fit.draws, covariance @ x.T @ y, covariance.diagonal() ** 0.5) < LIMIT


@slow
def test_separated_classes_give_the_one_sided_posterior():
    x = np.linspace(-1, 1, 5000)
    model = eg.Model(
        lambda b: -0.5 * (b / 10) ** 2, lambda b, x: -jax.nn.softplus(-b * abs(x)), eg.real()
    )
    fit, b = eg.sample(model, x), np.linspace(30, 150, 1000)
    log_mass = -0.5 * (b / 10) ** 2 - np.logaddexp(0, -np.outer(b, abs(x))).sum(1)
    mass = np.exp(log_mass - log_mass.max())
    mean, sd = np.average(b, weights=mass), np.cov(b, aweights=mass) ** 0.5
    assert fit.verdict.ok and moment_errors(fit.draws, mean, sd, TUNED_BIAS) < LIMIT


@slow
def test_heavy_tails_have_their_quantiles():
    fit = eg.sample(eg.Density(lambda x: stats.t.logpdf(x, 1), eg.real()))
    assert moment_errors(np.arctan(fit.draws), 0, np.pi / 12**0.5) < LIMIT


def test_an_improper_posterior_is_refused_by_name():
    flat = eg.Density(lambda p: -((p["a"] + p["b"]) ** 2), {"a": eg.real(), "b": eg.real()})
    with pytest.raises(eg.ModelError, match=r"improper: nothing bounds [ab], [ab]"):
        eg.sample(flat)


@slow
def test_a_steep_wall_does_not_throw_chains_far_into_the_other_tail():
    """A level whose 200 rows all fail is bounded above by them, and below only by its prior."""
    model = eg.Model(
        lambda b: -0.5 * b @ b / 8**2,
        lambda b, rare: jnp.where(rare, -jax.nn.softplus(b[0]), -0.5 * b[1] ** 2),
        eg.real(2),
    )
    grid = np.linspace(-80, 10, 20_001)
    density = np.exp(-0.5 * (grid / 8) ** 2 - 200 * np.logaddexp(0, grid))
    mean, below = np.average(grid, weights=density), density.cumsum() / density.sum()
    sd = np.average((grid - mean) ** 2, weights=density) ** 0.5
    draws = eg.sample(model, np.arange(4000) < 200, draws=20_000).draws[..., :1]
    assert moment_errors(draws, mean, sd, bias=TUNED_BIAS) < LIMIT
    expected = 1e-5 * draws.size
    assert np.sum(draws < grid[np.searchsorted(below, 1e-5)]) < expected + LIMIT * expected**0.5
