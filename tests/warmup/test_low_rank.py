"""Thousands of parameters: crossed group effects of known scale, whose posterior is normal."""

import jax.numpy as jnp
import numpy as np
import pytest
from known import LIMIT, moment_errors
from scipy import sparse

import ergodica as eg
from ergodica.backend.threads import single_threaded_blas
from ergodica.diagnostics.bias import measure_bias
from ergodica.geometry.metrics import Dense, LowRank
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.warmup.metric import refit
from ergodica.warmup.newton import find_mode

ROWS, PUPILS, TEACHERS = 12_000, 800, 300
SIZE = 3 + PUPILS + TEACHERS
rng = np.random.default_rng(0)
year = rng.uniform(90, 110, ROWS)
DATA = {
    "x": np.column_stack([np.ones(ROWS), year, year + rng.normal(size=ROWS)]),
    "pupil": (PUPILS * rng.random(ROWS) ** 2).astype(int),
    "teacher": rng.integers(TEACHERS, size=ROWS),
    "y": rng.normal(size=ROWS),
}
MODEL = eg.Model(
    lambda p: -0.5 * sum(jnp.sum(x**2) for x in p),
    lambda p, row: (
        -0.5 * (row["y"] - row["x"] @ p[0] - p[1][row["pupil"]] - p[2][row["teacher"]]) ** 2
    ),
    (eg.real(3), eg.real(PUPILS), eg.real(TEACHERS)),
)
IN_ONE_VECTOR = eg.Model(
    lambda b: -0.5 * b @ b,
    lambda b, row: MODEL.log_likelihood(jnp.split(b, [3, 3 + PUPILS]), row),
    eg.real(SIZE),
)


@pytest.fixture(scope="module")
def truth():
    sizes = {"pupil": PUPILS, "teacher": TEACHERS}
    indicators = [sparse.eye_array(size, format="csr")[DATA[g]] for g, size in sizes.items()]
    design = sparse.hstack([sparse.csr_array(DATA["x"]), *indicators])
    covariance = np.linalg.inv(np.eye(SIZE) + (design.T @ design).toarray())
    return Preconditioner(
        covariance @ (design.T @ DATA["y"]), Dense(np.linalg.cholesky(covariance))
    )


def mismatch(truth, fitted):
    """The largest factor by which their sds differ in any direction."""
    ratios = np.linalg.svdvals(truth.inverse.factor @ fitted.factor)
    return max(ratios.max(), 1 / ratios.min())


@pytest.fixture(scope="module")
def mode():
    return find_mode(AutodiffPosterior(MODEL, DATA), np.zeros(SIZE), np.random.default_rng(0))


def test_a_few_directions_whiten_the_whole_posterior(truth, mode):
    assert mode.converged and mode.basis.rank < 50
    assert np.linalg.norm(truth.position(mode.theta)) < 1
    assert mismatch(truth, mode.preconditioner) < 1.5
    assert (
        mismatch(truth, Preconditioner(mode.theta, LowRank.of_diagonal(mode.basis.diagonal))) > 50
    )


@pytest.mark.slow
def test_the_structure_is_found_inside_one_vector_too(truth):
    posterior = AutodiffPosterior(IN_ONE_VECTOR, DATA)
    with single_threaded_blas():  # whose threads would spin beside the other tests
        mode = find_mode(posterior, np.zeros(SIZE), np.random.default_rng(0))
    assert mode.converged and mismatch(truth, mode.preconditioner) < 2


def test_refitting_finds_a_missed_direction_from_fewer_draws_than_parameters(truth, mode):
    rng = np.random.default_rng(0)
    axis = rng.normal(size=(SIZE, 1)) / SIZE**0.5
    wrong = Preconditioner(mode.theta, mode.basis @ LowRank.stretching(axis, np.array([0.1])))
    z = rng.normal(size=(4, 100, SIZE))
    refitted = refit(wrong, truth.theta(z), -z @ truth.inverse)
    assert mismatch(truth, wrong) > 5 and mismatch(truth, refitted) < 2


def test_refitting_leaves_an_exact_metric_as_it_is():
    exact = Preconditioner(np.zeros(SIZE), LowRank.of_diagonal(np.ones(SIZE)))
    z = np.random.default_rng(0).normal(size=(4, 30, SIZE))
    np.testing.assert_allclose(refit(exact, z, -z).sds, 1)


def test_the_bias_check_finds_one_wrong_parameter_among_a_thousand(truth, mode):
    theta = truth.theta(np.random.default_rng(0).normal(size=(4, 500, SIZE)))
    posterior = AutodiffPosterior(MODEL, DATA)
    sound = measure_bias(posterior, theta, None, 1.0, mode.preconditioner)
    assert max(sound.mean.at_least.max(), sound.sd.at_least.max()) < 0.05
    theta[..., 700] += 0.3 * truth.sds[700]
    shifted = measure_bias(posterior, theta, None, 1.0, mode.preconditioner).mean
    assert shifted.at_least.argmax() == 700 and shifted.at_least[700] > 0.1


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [None, eg.nuts(), eg.sghmc(batch_size=4096)])
def test_draws_have_the_exact_moments(truth, sampler):
    fit = eg.sample(MODEL, DATA, sampler=sampler)
    assert fit.verdict.ok and fit.settings.metric == "low-rank"
    bias = 0.0 if fit.settings.sampler in ("hmc", "nuts") else 0.02
    # The largest of 2,200 errors, where LIMIT is meant for a few dozen.
    assert moment_errors(np.concatenate(fit.draws, -1), truth.origin, truth.sds, bias) < LIMIT + 1


@pytest.mark.slow
@pytest.mark.cpu
def test_a_checkpoint_keeps_the_metric(tmp_path):
    options = {"warmup": 64, "thin": 1, "chains": 2}
    eg.sample(MODEL, DATA, draws=4, checkpoint=tmp_path / "run", **options)
    resumed = eg.sample(MODEL, DATA, draws=7, checkpoint=tmp_path / "run", **options)
    np.testing.assert_array_equal(
        resumed.draws[1], eg.sample(MODEL, DATA, draws=7, **options).draws[1]
    )
