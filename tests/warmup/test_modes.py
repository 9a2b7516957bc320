"""The search from many starts, and runs on posteriors with several modes."""

import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hard.modes import PROBLEMS
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.nn import logsumexp
from jax.scipy.stats import norm
from known import LIMIT, LINEAR, linear_data, moment_errors

import ergodica as eg
from ergodica.diagnostics.bias import measure_bias_within_modes
from ergodica.geometry.metrics import Dense
from ergodica.geometry.mixture import Mixture
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.warmup import general, mode_search
from ergodica.warmup.mode_search import search_for_modes
from ergodica.warmup.relabelling import ModeRelation, relation_between
from ergodica.warmup.start_distribution import StartDistribution, fitted_prior

slow = pytest.mark.slow


def skewed_and_normal(x):
    """30% is the logarithm of Gamma(1/2) about -12, where Laplace's approximation sees 25%."""
    skewed = jnp.sum((x + 12) / 2 - jnp.exp(x + 12)) - jnp.log(jnp.pi)
    return jnp.logaddexp(jnp.log(0.3) + skewed, jnp.log(0.7) + norm.logpdf(x, 5, 0.5).sum())


def normals(x):
    narrow, wide = norm.logpdf(x, -9, 0.5).sum(), norm.logpdf(x, 9, 2).sum()
    return jnp.logaddexp(jnp.log(0.2) + narrow, jnp.log(0.8) + wide)


NORMALS = eg.Density(normals, eg.real(2))
MOMENTS = 5.4, (0.2 * 0.25 + 0.8 * 4 + 0.16 * 18**2) ** 0.5


def search(model, data=None, starts=None):
    posterior = AutodiffPosterior(model, data)
    starts = np.zeros((1, posterior.dimension)) if starts is None else starts
    return search_for_modes(posterior, starts, np.random.default_rng(0))[1]


def share_error(is_in, share):
    return moment_errors(is_in, share, (share * (1 - share)) ** 0.5)


def test_modes_of_unlike_widths_get_their_weights_whatever_the_approximation(monkeypatch):
    def rough(*arguments):
        mixture = found(*arguments)
        return Mixture(mixture.origins + 0.3, mixture.factors * [[[0.7]], [[1.5]]], np.ones(2) / 2)

    found = general.mixture_for_jumps
    monkeypatch.setattr(general, "mixture_for_jumps", rough)
    fit = eg.sample(NORMALS, warmup=0, thin=3)
    assert fit.verdict.ok and fit.settings.sampler == "jumping_hmc"
    assert share_error(fit.draws[..., 0] < -4, 0.2) < LIMIT
    assert moment_errors(fit.draws, *MOMENTS) < LIMIT
    assert np.array_equal(fit.stats["mode"], fit.draws[..., 0] < -4)
    assert fit.stats["lp"] == pytest.approx(
        np.array(jax.vmap(jax.vmap(normals))(fit.draws)), abs=1e-3
    )
    assert "starts reached the best" in fit.verdict.notes[0] and "2 modes" in fit.verdict.notes[1]


@pytest.mark.cpu
def test_a_run_that_jumps_resumes_exactly(tmp_path):
    eg.sample(NORMALS, draws=300, checkpoint=tmp_path / "run.npz")
    resumed, straight = eg.sample(NORMALS, checkpoint=tmp_path / "run.npz"), eg.sample(NORMALS)
    np.testing.assert_equal((resumed.draws, resumed.stats), (straight.draws, straight.stats))
    assert resumed.verdict.notes == straight.verdict.notes


def test_a_stored_checkpoint_of_jumps_resumes(tmp_path):
    path = shutil.copy(Path(__file__).parent / "formats/jumps-checkpoint-5.npz", tmp_path)
    stored, fit = np.load(path)["draws/theta"], eg.sample(NORMALS, checkpoint=path)
    np.testing.assert_array_equal(fit.draws[:, :20], stored)
    assert fit.verdict.ok and moment_errors(fit.draws, *MOMENTS) < LIMIT


def test_the_check_of_bias_sees_an_error_within_a_mode():
    rng, posterior = np.random.default_rng(0), AutodiffPosterior(NORMALS)
    factors = np.array([2 * np.eye(2), 0.5 * np.eye(2)])
    mixture = Mixture(np.array([[9.0, 9], [-9, -9]]), factors, np.array([0.8, 0.2]))
    modes, z = rng.choice(2, 4000, p=mixture.shares), rng.normal(size=(4000, 2)) * [1, 1.4]
    theta = (mixture.origins[modes] + mixture.offset(z, modes)).reshape(4, 1000, 2)
    error = measure_bias_within_modes(posterior, theta, modes, mixture).sd
    assert error.value == pytest.approx([0, 0.4], abs=LIMIT * 1.4 / 8000**0.5)


@settings(max_examples=20)
@given(seed=st.integers(0, 2**32), count=st.integers(2, 4), size=st.integers(1, 3))
def test_memberships_sum_to_one_and_have_their_gradients(seed, count, size):
    rng = np.random.default_rng(seed)
    factors = rng.uniform(-1, 1, (count, size, size)) + 4 * np.eye(size)
    mixture = Mixture(rng.normal(0, 5, (count, size)), factors, rng.dirichlet(np.ones(count)))
    theta, modes = np.tile(rng.normal(0, 5, size), (count, 1)), np.arange(count)
    (logs, slopes), move = mixture.log_membership(theta, modes), 1e-6 * rng.normal(size=size)
    assert np.exp(logs).sum() == pytest.approx(1)
    changes = mixture.log_membership(theta + move, modes)[0] - logs
    assert changes == pytest.approx(slopes @ move, abs=1e-10)
    there = mixture.carried(theta, modes, modes[::-1])
    assert mixture.carried(there, modes[::-1], modes) == pytest.approx(theta)


def test_starts_follow_the_prior_where_it_is_proper():
    model = eg.Model(
        lambda p: norm.logpdf(p["a"], 300, 50) - p["b"],
        lambda p, row: 0.0,
        {"a": eg.real(), "b": eg.positive(), "flat": eg.real()},
    )
    posterior, rng = AutodiffPosterior(model, np.zeros(4)), np.random.default_rng(0)
    mean, sd = fitted_prior(posterior, np.zeros(3), np.zeros(3, bool), rng)
    assert (mean[0], sd[0], sd[2]) == pytest.approx((300, 50, np.inf), rel=0.2)
    chain = StartDistribution(np.zeros(3), np.ones(3), 2, mean, sd)._prior_chain(posterior, rng)
    draws = np.stack([next(chain) for _ in range(500)], axis=1)[..., :2]
    assert moment_errors(draws, [300, -np.euler_gamma], [50, np.pi / 6**0.5]) < LIMIT


def test_starts_that_agree_cost_little_and_leave_no_note():
    posterior = AutodiffPosterior(LINEAR, linear_data(60_000)[0])
    start, rng = np.zeros((1, 4)), np.random.default_rng
    mode_search.find_mode(posterior, start[0], rng(0))
    one_climb = posterior.passes
    _, modes = search_for_modes(posterior, start, rng(0))
    assert posterior.passes - 2 * one_climb < 15
    assert len(modes.shares) == 1 and not modes.starts


@slow
def test_a_mode_that_draws_most_starts_is_confirmed_from_small_pools(monkeypatch):
    wells = eg.Density(lambda x: jnp.logaddexp(-((x + 20) ** 2), -40 - (x - 20) ** 2), eg.real())

    def passes():
        posterior = AutodiffPosterior(wells)
        _, modes = search_for_modes(posterior, np.zeros((1, 1)), np.random.default_rng(0))
        assert modes.is_settled and modes.starts >= 96 and len(modes.shares) == 1
        return posterior.passes

    few = passes()
    monkeypatch.setattr(mode_search, "EASY", 1)
    assert few < passes() / 2


PARTS = {"means": eg.real(3), "weights": eg.simplex(3)}
ONE = {"means": [-4, 0, 5], "weights": [0.5, 0.3, 0.2]}
TURNED = {"means": [0, 5, -4], "weights": [0.3, 0.2, 0.5]}


@pytest.mark.parametrize(
    ("other", "in_a_model", "in_a_density"),
    [
        (TURNED, ModeRelation.RELABELLING, ModeRelation.RELABELLING),
        (ONE | {"means": [4, 0, -5]}, ModeRelation.RELABELLING, ModeRelation.MIRROR_IMAGE),
        (ONE | {"means": [4, 0, 5]}, ModeRelation.MIRROR_IMAGE, ModeRelation.MIRROR_IMAGE),
        (TURNED | {"means": [0, 5, -3]}, ModeRelation.NONE, ModeRelation.NONE),
    ],
)
def test_relabellings_are_told_from_images_and_from_other_modes(other, in_a_model, in_a_density):
    model, basis = eg.Model(sum, sum, PARTS), Dense.of_diagonal(np.full(5, 0.02))
    mode, other = map(model._space.unconstrain, (ONE, other))
    assert relation_between(model, mode, basis, other + 0.005) is in_a_model
    assert relation_between(eg.Density(sum, PARTS), mode, basis, other) is in_a_density


def test_a_mode_that_only_a_given_start_leads_to_is_found():
    needle = eg.Density(lambda x: jnp.logaddexp(norm.logpdf(x), norm.logpdf(x, 500)), eg.real())
    assert len(search(needle).shares) == 1
    assert search(needle, starts=np.array([[0.0], [480]])).shares == pytest.approx(0.5, abs=0.01)


def test_endless_modes_fail_the_verdict(monkeypatch):
    monkeypatch.setattr(mode_search, "BUDGET", 2**15)
    comb = eg.Density(lambda x: jnp.sum(30 * jnp.cos(3 * x) - (x / 30) ** 2), eg.real(2))
    assert any("has not settled" in reason for reason in eg.sample(comb, draws=50).verdict.reasons)


@slow
def test_a_skewed_mode_gets_its_true_weight():
    fit = eg.sample(eg.Density(skewed_and_normal, eg.real(2)), draws=5000)
    assert fit.verdict.ok and share_error(fit.draws[..., 0] < 0, 0.3) < LIMIT


@slow
def test_an_unordered_mixture_keeps_to_one_labelling_and_says_so():
    def log_likelihood(p, y):
        return logsumexp(jnp.log(p["weights"]) + norm.logpdf(y, p["means"]))

    rng, counts = np.random.default_rng(0), np.array([1500, 900, 600])
    parts = [rng.normal(mean, 1, count) for mean, count in zip([-12, 0, 15], counts, strict=True)]
    model = eg.Model(lambda p: norm.logpdf(p["means"], 0, 30).sum(), log_likelihood, PARTS)
    fit = eg.sample(model, np.hstack(parts))
    means = fit.draws["means"][..., fit.draws["means"][0, 0].argsort()]
    assert fit.verdict.ok and any("relabelling" in note for note in fit.verdict.notes)
    assert moment_errors(means, [x.mean() for x in parts], counts**-0.5, 0.04) < LIMIT


@slow
@pytest.mark.parametrize("name", ["mixture", "curve"])
def test_the_best_of_many_local_modes_is_sampled(name):
    problem = PROBLEMS[name]
    fit = eg.sample(*problem.build())
    with jax.numpy_rank_promotion("allow"):  # for NumPyro, which gives the reference
        assert fit.verdict.ok and problem.errors(fit.draws).max() < LIMIT / 2000**0.5
