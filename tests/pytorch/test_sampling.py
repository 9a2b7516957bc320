"""Whole runs on PyTorch modules."""

import copy
from pathlib import Path

import jax
import numpy as np
import pytest
import torch
from interrupted import interrupted
from known import LIMIT, moment_errors
from nets import NOISE, curve, curve_data
from scipy.special import softmax
from torch import nn
from torch_nets import Classifier, classes, curve_network, seeded

import ergodica as eg
from ergodica.diagnostics.mixing import effective_size

X, Y = classes(1000)
BRIEF = {"chains": 2, "draws": 8, "warmup": 800, "thin": 50}


@pytest.fixture(scope="module")
def sampled():
    module = seeded(Classifier)
    before, generator = copy.deepcopy(module), torch.get_rng_state()
    model = eg.from_torch(module, "categorical")
    with torch.no_grad():
        fit = eg.sample(model, (torch.tensor(X), torch.tensor(Y)), **BRIEF)
    assert torch.equal(torch.get_rng_state(), generator)
    return module, before, model, fit


def test_the_users_module_is_left_as_it_was(sampled):
    module, before, *_ = sampled
    torch.testing.assert_close(module.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert all(part.training for part in module.modules())
    assert all(x.requires_grad and x.grad is None for x in module.parameters())


def test_a_classifier_predicts_nearly_as_well_as_the_truth(sampled):
    *_, model, fit = sampled
    x, _ = classes(500, seed=1)
    truth = softmax(2 * x[:, :3], 1)
    found = softmax(fit.predict(model.forward, x), -1).mean((0, 1))
    divergence = np.sum(truth * np.log(truth / found), axis=1).mean()
    weights = sum(np.size(x) for x in model.params.values())
    assert divergence < weights / (2 * len(Y)) and fit.settings.metric == "diagonal"


def test_a_draw_loads_as_a_state_dict_and_every_way_to_predict_agrees(sampled, tmp_path):
    _, before, model, fit = sampled
    fit.save(tmp_path / "fit.nc")
    fit, module, x = eg.load(tmp_path / "fit.nc"), copy.deepcopy(before).eval(), X[:7]
    module.load_state_dict(model.state_dict(fit, 1, 3))
    expected = module(torch.tensor(x)).detach().numpy()
    for outputs in (
        fit.predict(model.forward, x),
        fit.predict(model.forward, torch.tensor(x)),
        -fit.predict(lambda p, x: model.forward(p, x).neg(), torch.tensor(x)),
        -fit.predict(lambda p, x: jax.numpy.negative(model.forward(p, x)), x),
    ):
        assert outputs.shape == (2, 8, 7, 3)
        np.testing.assert_allclose(outputs[1, 3], expected, rtol=1e-4, atol=1e-5)
    pointwise = fit.to_arviz(log_likelihood=True, model=model, table=(x, Y[:7])).log_likelihood
    chances = softmax(expected, 1)[np.arange(7), Y[:7]]
    np.testing.assert_allclose(pointwise["rows"][1, 3], np.log(chances), rtol=1e-4, atol=1e-5)
    with pytest.raises(eg.SettingError, match="no draw 8 of chain 0"):
        model.state_dict(fit, 0, 8)
    with pytest.raises(eg.ModelError, match="no `weight` among"):
        eg.from_torch(nn.Linear(5, 3), "categorical").state_dict(fit)


@pytest.mark.parametrize("pilots", [0, 2])
def test_a_run_resumes_with_the_same_draws(sampled, tmp_path, pilots):
    *_, model, straight = sampled
    with interrupted(pilots, 50):
        eg.sample(model, (X, Y), **BRIEF, checkpoint=tmp_path / "run")
    resumed = eg.sample(model, (X, Y), **BRIEF, checkpoint=tmp_path / "run")
    np.testing.assert_equal((resumed.draws, resumed.stats), (straight.draws, straight.stats))


class Adapted(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base, self.down, self.up = base, nn.Linear(5, 16, False), nn.Linear(16, 3, False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))


def test_adapters_start_from_the_trained_model_and_the_rest_stays(sampled):
    _, before, model, fit = sampled
    trained = copy.deepcopy(before)
    trained.load_state_dict(model.state_dict(fit))
    module = seeded(lambda: Adapted(trained)).eval()
    adapters = eg.from_torch(module, "categorical", only=["down", "up"])
    brief = eg.sample(adapters, (X, Y), chains=1, draws=1, warmup=4, thin=1)
    start = module(torch.tensor(X)).detach().numpy()
    assert np.std(brief.predict(adapters.forward, X) - start) < 0.1 * start.std()
    state = adapters.state_dict(brief)
    moved = {name for name, x in module.state_dict().items() if not torch.equal(x, state[name])}
    assert moved == set(brief.draws) == {"down.weight", "up.weight"}


def head_regression(rows):
    """A Gaussian head with a noise scale, and its posterior's moments by quadrature over that."""
    module, x = seeded(lambda: Classifier(1)).eval(), classes(rows)[0]
    features = module.block(module.body(torch.tensor(x))).detach().numpy().astype(float)
    design = np.column_stack([np.ones(rows), features])
    y = design @ np.linspace(-1, 1, 7) + np.random.default_rng(1).normal(0, 0.5, rows)
    sigmas = np.geomspace(0.2, 1.5, 2000)
    covariances = np.linalg.inv(design.T @ design / sigmas[:, None, None] ** 2 + np.eye(7) / 4)
    pulls = design.T @ y / sigmas[:, None] ** 2
    means = np.einsum("sij,sj->si", covariances, pulls)
    log_mass = np.linalg.slogdet(covariances)[1] + np.vecdot(pulls, means) - y @ y / sigmas**2
    mass = softmax(log_mass / 2 - rows * np.log(sigmas) - np.log(sigmas) ** 2 / 18)
    firsts = np.column_stack([means, sigmas])
    seconds = firsts**2 + np.column_stack([np.einsum("sii->si", covariances), 0 * sigmas])
    mean = mass @ firsts
    model = eg.from_torch(module, "gaussian", prior_scale=2, only="head")
    return model, (x, y), mean, np.sqrt(mass @ seconds - mean**2)


def flat(fit):
    shape = fit.stats["step_size"].shape
    return np.concatenate([fit.draws[name].reshape(*shape, -1) for name in sorted(fit.draws)], -1)


@pytest.mark.parametrize("rows", [60, pytest.param(40_000, marks=pytest.mark.slow)])
def test_a_linear_head_has_its_exact_posterior(rows):
    model, data, mean, sd = head_regression(rows)
    fit = eg.sample(model, data)
    assert fit.verdict.ok and fit.settings.temperature == 1
    assert moment_errors(flat(fit), mean, sd) < LIMIT < moment_errors(flat(fit), mean, 1.2 * sd)
    assert eg.diagnose(fit.draws, model, data).ok


@pytest.mark.slow
def test_a_logistic_head_agrees_with_nuts():
    model = eg.from_torch(seeded(lambda: Classifier(1)), "bernoulli", 2.5, only="head")
    data = (X[:300], Y[:300] == 0)
    ours = flat(eg.sample(model, data))
    exact = flat(eg.sample(model, data, sampler=eg.nuts(), chains=2))
    mean, sd = exact.mean((0, 1)), exact.std((0, 1))
    for power in (1, 2):
        one, other = (((draws - mean) / sd) ** power for draws in (ours, exact))
        error = np.sqrt(sum(x.var((0, 1)) / effective_size(x) for x in (one, other)))
        assert (abs(one.mean((0, 1)) - other.mean((0, 1))) < LIMIT * error).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "sampler",
    [
        eg.sghmc(friction=0.4, mass=2.0, temperature=0.5),
        eg.sgld(temperature=2.0),
        eg.relativistic_sghmc(friction=3.0, mass=0.5, integrator="splitting"),
    ],
    ids=lambda sampler: sampler.name,
)
def test_the_network_route_recovers_a_known_posterior_at_each_temperature(sampler):
    """At 1,000 rows the posterior is normal enough that its variances are in proportion to T."""
    model, data, mean, sd = head_regression(1000)
    fit = eg.sample(model, data, sampler=sampler, network=True, chains=2, draws=50, thin=200)
    assert fit.verdict.ok and fit.settings.metric == "diagonal"
    assert moment_errors(flat(fit), mean, sd * sampler.temperature**0.5) < LIMIT


@pytest.mark.slow
def test_a_thermostat_reaches_the_module_through_jax():
    model, data, mean, sd = head_regression(1000)
    options = {"chains": 1, "draws": 40, "warmup": 2000, "thin": 200}
    fit = eg.sample(model, data, sampler=eg.sgnht(temperature=0.5), network=True, **options)
    assert moment_errors(flat(fit), mean, sd * 0.5**0.5) < LIMIT


@pytest.mark.slow
def test_a_regression_network_finds_its_curve_and_its_noise():
    data, grid = curve_data(1000), np.linspace(-1.9, 1.9, 200, dtype=np.float32)[:, None]
    model = eg.from_torch(seeded(curve_network), "gaussian")
    fit = eg.sample(model, (data["x"], data["y"]), chains=2, draws=12)
    draws, expected = fit.predict(model.forward, grid)[..., 0], NOISE * np.sqrt(20 / 1000)
    assert fit.verdict.ok and fit.settings.temperature == 1
    assert np.sqrt(np.mean((draws.mean((0, 1)) - curve(grid)) ** 2)) < 2 * expected
    assert 0.5 < draws.std((0, 1)).mean() / expected < 2
    assert abs(fit.draws["sigma"].mean() / NOISE - 1) < LIMIT / np.sqrt(2 * 1000)


@pytest.mark.slow
def test_the_manuals_example_runs():
    page = (Path(__file__).parents[2] / "docs/pytorch.md").read_text(encoding="utf-8")
    names = {}
    seeded(lambda: exec(page.split("```python")[1].split("```")[0], names))
    assert names["fit"].verdict.ok and names["probabilities"].shape == (5, 2)
