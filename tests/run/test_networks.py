import shutil
import tracemalloc
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from interrupted import interrupted
from known import LIMIT, LINEAR, linear_data
from nets import CURVE, NOISE, WEIGHTS, curve, curve_data, output, outputs, standard_normal

import ergodica as eg
from ergodica.diagnostics.mixing import effective_size
from ergodica.warmup import network_step as motion
from ergodica.warmup.network_step import ForceResponse

DATA = curve_data(1000)
GRID = np.linspace(-1.9, 1.9, 200, dtype=np.float32)[:, None]
BRIEF = {"chains": 2, "draws": 12, "warmup": 4000, "thin": 300}


def assert_follows_the_curve(fit, temperature=1.0):
    """The error is within the draws' own spread, and the noise within its standard error."""
    draws = outputs(fit, GRID).reshape(-1, len(GRID))
    error = np.sqrt(np.mean((draws.mean(0) - curve(GRID)) ** 2))
    expected = NOISE * np.sqrt(20 / len(DATA["y"]))  # about 20 degrees of freedom
    assert error < 2 * expected
    assert 0.5 < draws.std(0).mean() / (expected * temperature**0.5) < 2
    assert abs(fit.draws["noise"].mean() / NOISE - 1) < LIMIT / np.sqrt(2 * len(DATA["y"]))


@pytest.fixture(scope="module")
def fit():
    return eg.sample(CURVE, DATA, chains=2, draws=12)


def test_a_network_of_zeros_is_fitted_with_nothing_set(fit):
    assert fit.verdict.ok, fit.verdict
    assert_follows_the_curve(fit)
    assert (fit.settings.metric, fit.settings.batches) == ("diagonal", "reshuffled epochs")
    assert (fit.settings.temperature, fit.settings.prior_widening) == (1, 1)
    assert "no clear gain" in repr(fit) and "not from the posterior" not in repr(fit)
    assert "does not mean that the draws follow the posterior" in repr(fit)


def test_chains_find_other_weights_and_draws_fall_on_the_smallest_steps(fit):
    first, second = fit.draws["w1"].mean(1)
    assert np.linalg.norm(first - second) > 0.5 * np.linalg.norm(first)
    assert fit.weights is None and fit.stats["step_size"].max() < 0.02 * motion.DECAY


def test_the_fit_is_summarised_and_saved_like_any_other(fit, tmp_path):
    assert fit.summary().loc["noise", "mean"] == pytest.approx(fit.draws["noise"].mean(dtype=float))
    fit.save(tmp_path / "fit.nc")
    loaded = eg.load(tmp_path / "fit.nc")
    np.testing.assert_equal(loaded.draws, fit.draws)
    assert loaded.settings == fit.settings


@pytest.mark.cpu
@pytest.mark.parametrize("pilots", [0, 2, 3])
def test_a_run_resumes_from_any_stage_with_the_same_draws(tmp_path, pilots):
    straight = eg.sample(CURVE, DATA, **BRIEF)
    assert (straight.settings.warmup, straight.settings.thin) == (4000, 300)
    with interrupted(pilots, 300):
        eg.sample(CURVE, DATA, **BRIEF, checkpoint=tmp_path / "run")
    resumed = eg.sample(CURVE, DATA, **BRIEF, checkpoint=tmp_path / "run")
    np.testing.assert_equal((resumed.draws, resumed.stats), (straight.draws, straight.stats))
    assert resumed.settings == straight.settings


def test_a_stored_checkpoint_of_a_network_resumes(tmp_path):
    path = shutil.copy(Path(__file__).parent / "formats/checkpoint-2-network.npz", tmp_path)
    stored = np.load(path)["draws/theta"]
    fit = eg.sample(CURVE, stored_data(), **BRIEF, checkpoint=path)
    np.testing.assert_array_equal(fit.draws["b1"][:, :2], stored[..., :12])
    assert fit.draws["b1"].shape[:2] == (2, 12) and fit.settings.metric == "diagonal"


def stored_data():
    """Exact in binary, so that the checksum is the same everywhere."""
    rows = np.arange(1000, dtype=np.float32)
    return {"x": (rows % 17 / 8)[:, None], "y": abs(rows % 17 / 8 - 1) + rows % 5 / 16}


@pytest.mark.parametrize("warmup", [0, 1, 5])
def test_a_run_that_is_still_learning_fails(warmup):
    verdict = eg.sample(CURVE, DATA, chains=2, draws=24, warmup=warmup, thin=5).verdict
    assert not verdict.ok and "Raise warmup" in verdict.reasons[0]


def test_steps_that_blow_up_are_made_smaller(monkeypatch):
    scales = ForceResponse.scales
    monkeypatch.setattr(ForceResponse, "scales", lambda *given: 8 * scales(*given))
    fit = eg.sample(CURVE, DATA, **BRIEF)
    assert fit.draws["noise"].shape == (2, 12) and np.isfinite(fit.draws["w2"]).all()


def test_draws_that_would_fill_the_memory_are_refused():
    with pytest.raises(eg.SettingError, match=r"GB.*room here for draws=\d+.*keep_draws=False"):
        eg.sample(CURVE, DATA, draws=10**10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": eg.nuts(), "network": True}, "exact sampler eg.nuts"),
        ({"sampler": eg.sgld(metric=2.0), "network": True}, "with a metric"),
        ({"sampler": eg.sghmc(control_variate=True), "network": True}, "control_variate"),
        ({"sampler": eg.sghmc(friction=0)}, "friction above 0"),
        ({"draws": 10**8, "keep_draws": False}, "draws=8.*thin=50"),
        ({"network": "yes"}, "True, False or None"),
    ],
)
def test_settings_that_cannot_work_on_a_network_are_refused(options, message):
    with pytest.raises(eg.SettingError, match=message):
        eg.sample(CURVE, DATA, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "sampler",
    [
        eg.sghmc(friction=0.4, mass=2.0, temperature=0.5),
        eg.sgld(temperature=2.0),
        eg.sgnht(friction=2.0, temperature=0.5),
        eg.relativistic_sghmc(friction=3.0, mass=0.5, integrator="splitting"),
        eg.relativistic_sgnht(temperature=0.5),
    ],
    ids=lambda sampler: sampler.name,
)
def test_the_route_recovers_a_known_posterior_at_each_temperature(sampler):
    data, mean, covariance = linear_data(1000)
    fit = eg.sample(LINEAR, data, sampler=sampler, network=True, chains=2, draws=200, thin=2000)
    z = (fit.draws - mean) / np.sqrt(sampler.temperature * np.diag(covariance))
    assert fit.verdict.ok and fit.settings.metric == "diagonal"
    assert (abs(z.mean((0, 1))) < LIMIT / np.sqrt(effective_size(z))).all()
    assert (abs(np.mean(z**2, (0, 1)) - 1) < LIMIT * np.sqrt(2 / effective_size(z**2))).all()


@pytest.mark.slow
def test_the_default_four_thousand_draws_share_a_bounded_number_of_steps():
    fit = eg.sample(CURVE, DATA)
    assert fit.verdict.ok and fit.draws["noise"].shape == (4, 1000) and fit.settings.thin == 200
    assert_follows_the_curve(fit)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step_size", "message"),
    [(10.0, r"In chain \d, \w+(\[.*\])? stopped being finite"), (1e-7, "creep"), (1e-30, "frozen")],
)
def test_a_published_sampler_is_judged_by_its_predictions(fit, step_size, message):
    init = jax.tree.map(lambda draws: draws[0, -1], fit.draws)
    sampler = eg.sghmc(step_size, batch_size=100)
    bad = eg.sample(CURVE, DATA, sampler=sampler, init=init, chains=2, draws=50, thin=20)
    assert (bad.settings.metric, bad.settings.batches) == ("identity", "uniform")
    with pytest.raises(AssertionError, match=message):
        assert bad.verdict.ok, bad.verdict


@pytest.mark.slow
@pytest.mark.cpu
def test_a_memory_map_gives_the_same_draws_and_summaries_need_no_draws(tmp_path):
    np.save(tmp_path / "x.npy", DATA["x"])
    mapped = DATA | {"x": np.load(tmp_path / "x.npy", mmap_mode="r")}
    options = {"chains": 2, "draws": 8, "warmup": 40, "thin": 15}
    streamed = eg.sample(CURVE, mapped, keep_draws=False, **options).summary()
    kept = eg.sample(CURVE, DATA, **options).summary()
    np.testing.assert_allclose(streamed["mean"], kept["mean"], atol=1e-3)


@pytest.mark.slow
def test_a_prior_scale_that_is_sampled_too_does_not_collapse():
    def log_prior(p):
        weights = jnp.concatenate([p[name].ravel() for name in WEIGHTS])
        return jax.scipy.stats.norm.logpdf(weights, 0, p["scale"]).sum() - p["scale"] ** 2 / 2

    model = eg.Model(log_prior, CURVE.log_likelihood, CURVE.params | {"scale": eg.positive()})
    fit = eg.sample(model, DATA, chains=2, draws=12)
    assert fit.verdict.ok and fit.draws["scale"].min() > 0.1
    assert_follows_the_curve(fit)


@pytest.mark.slow
def test_a_million_weights_take_memory_in_proportion(monkeypatch):
    shapes = {"w1": (1, 1000), "b1": (1000,), "w2": (1000, 1000), "b2": (1000,), "w3": (1000,)}
    model = eg.Model(
        standard_normal,
        lambda p, row: -0.5 * (row["y"] - output(p, row["x"])) ** 2,
        {name: np.zeros(shape, np.float32) for name, shape in shapes.items()},
    )
    monkeypatch.setattr("ergodica.target.space.entry_names", None)
    tracemalloc.start()
    fit = eg.sample(model, DATA, chains=1, draws=8, warmup=40, thin=5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.draws["w2"].shape == (1, 8, 1000, 1000) and peak < 50 * 4e6


@pytest.mark.slow
def test_idle_units_that_wake_do_not_heat_the_chains():
    """Labels that are noise, on inputs far from 0, leave most units idle after the warm start."""
    rng = np.random.default_rng(0)
    data = rng.random((8000, 400), np.float32), rng.integers(10, size=8000)
    model = eg.Model(
        standard_normal,
        lambda p, row: jax.nn.log_softmax(jax.nn.relu(row[0] @ p[0] + p[1]) @ p[2] + p[3])[row[1]],
        [eg.real(400, 50), eg.real(50), eg.real(50, 10), eg.real(10)],
    )
    options = {"chains": 2, "draws": 8, "warmup": 1000, "thin": 300}
    assert eg.sample(model, data, sampler=eg.sghmc(temperature=0.1), **options).verdict.ok


def test_a_pilot_that_runs_hot_is_followed_by_smaller_steps(monkeypatch):
    monkeypatch.setattr(motion, "HEATING", 400)
    monkeypatch.setattr(motion, "ROUGH", 1e6)
    options = BRIEF | {"sampler": eg.sghmc(temperature=0.01)}
    assert eg.sample(CURVE, DATA, **options).verdict.ok
    monkeypatch.setattr("ergodica.warmup.network.HOT", np.inf)
    assert "kinetic temperature" in eg.sample(CURVE, DATA, **options).verdict.reasons[0]
