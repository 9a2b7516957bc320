"""The race's grading, and the gradients that it derives by hand for the rivals."""

import itertools

import numpy as np
import pytest
from race import by_hand, table
from race.track import Grader, Moments, follow, time_to_grade, typical
from scipy import sparse, stats
from scipy.special import expit


def ticking():
    return itertools.count().__next__


def standard():
    return Grader(np.zeros(2), np.ones(2))


def test_running_errors_are_those_of_all_draws():
    draws = np.random.default_rng(0).normal([5.0, 1.0], [2.0, 0.1], (300, 2))
    mean, sd = np.array([4.0, 1.0]), np.array([2.0, 0.2])
    grader = Grader(mean, sd)
    for block in np.split(draws, [7, 100]):
        grader.add(block)
    expected = [abs((draws.mean(0) - mean) / sd).max(), abs(draws.std(0, ddof=1) / sd - 1).max()]
    assert grader.errors() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shift", "scale", "graded"), [(0, 1, True), (0.5, 1, False), (0, 2, False)]
)
def test_only_right_draws_reach_the_grade(shift, scale, graded):
    rng = np.random.default_rng(0)
    blocks = (rng.normal(shift, scale, (100, 2)) for _ in itertools.count())
    run = follow(itertools.chain([[], []], blocks), standard(), cap=100, clock=ticking())
    assert run["curve"][0][0] == 3  # the warm-up is on the clock
    assert (time_to_grade(run) is not None) == graded == (run["seconds"] < 100)


def test_a_grade_that_is_lost_does_not_count():
    curve = [[1, 0.09, 0.09], [2, 0.05, 0.2], [3, 0.09, 0.09], [4, 0.05, 0.05]]
    assert time_to_grade({"curve": curve}) == 3
    assert time_to_grade({"curve": curve[:2]}) is None


@pytest.mark.parametrize("answer", [[], np.full((5, 2), np.nan), Moments(np.zeros(2))])
def test_no_draws_a_divergence_and_a_point_have_no_grade(answer):
    run = follow(iter([answer]), standard(), cap=10, clock=ticking())
    assert time_to_grade(run) is None
    assert not table.outcome("glum", {"glum": run | {"notes": {}}})[0].isdigit()


@pytest.fixture
def design():
    rng = np.random.default_rng(0)
    factors = [np.eye(levels)[rng.integers(levels, size=200)][:, 1:] for levels in (4, 6)]
    return np.column_stack([np.ones(200), rng.normal(size=200), *factors])


def test_an_indexed_design_multiplies_as_the_dense_one(design):
    pytest.importorskip("numba")
    from race.indexed import Indexed

    rng = np.random.default_rng(1)
    b, residuals = rng.normal(size=10), rng.normal(size=200)
    np.testing.assert_allclose(Indexed(design) @ b, design @ b, atol=1e-12)
    np.testing.assert_allclose(residuals @ Indexed(design), residuals @ design, atol=1e-12)


def test_the_fused_gradient_is_the_plain_one(design):
    pytest.importorskip("numba")
    from race.fused import FusedLogistic
    from race.indexed import Indexed

    rng = np.random.default_rng(1)
    b, y = rng.normal(3.0, 1.0, 10), rng.integers(2, size=200)  # odds whose product would overflow
    value, gradient = by_hand.Logistic(design, y)(b)
    fused = FusedLogistic(Indexed(design), y)(b)
    assert fused[0] == pytest.approx(value, rel=1e-6)
    np.testing.assert_allclose(fused[1], gradient, atol=1e-4)


@pytest.mark.parametrize("counts", [False, True])
def test_densities_by_hand_match_scipy_and_their_own_differences(design, counts):
    rng = np.random.default_rng(1)
    y = rng.integers(20 if counts else 2, size=200)
    family = by_hand.NegativeBinomial if counts else by_hand.Logistic
    density = family(sparse.csr_array(design), y)

    def expected(theta):
        b, phi = theta[:10], np.exp(theta[-1])
        prior = stats.norm.logpdf(b, scale=2.5).sum()
        if not counts:
            return prior + stats.bernoulli.logpmf(y, expit(design @ b)).sum()
        prior += stats.expon.logpdf(phi, scale=10) + theta[-1]
        return prior + stats.nbinom.logpmf(y, phi, phi / (phi + np.exp(design @ b))).sum()

    def slopes(function, theta):
        nudges = 1e-5 * np.eye(len(theta))
        return (
            np.array([function(theta + nudge) - function(theta - nudge) for nudge in nudges]) / 2e-5
        )

    theta, other = rng.normal(0, 0.5, (2, density.dimension))
    assert density(theta)[0] - density(other)[0] == pytest.approx(expected(theta) - expected(other))
    np.testing.assert_allclose(density(theta)[1], slopes(expected, theta), atol=1e-5)
    curvature = slopes(lambda theta: -density(theta)[1], theta)
    np.testing.assert_allclose(density.precision(theta), curvature, atol=1e-5)


def finishing_at(seconds):
    return {"seconds": seconds, "curve": [[seconds, 0.05, 0.05]], "notes": {}}


def test_a_close_finish_is_the_middle_of_three_seeds():
    lost = {"seconds": 1, "curve": [[1, 0.5, 0.5]]}
    run = typical([finishing_at(2.0), lost, finishing_at(40)].__getitem__)
    assert time_to_grade(run) == 40
    assert table.rows({"a": {"hmc": run}}) == [{"entrant": "whitened HMC", "a": "40 (2.0–never)"}]
    assert typical([finishing_at(40)].__getitem__) == finishing_at(40)
