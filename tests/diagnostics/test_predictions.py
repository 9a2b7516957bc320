"""Each row has a parameter that is its log likelihood, so any fault can be planted."""

import numpy as np
import pytest

import ergodica as eg
from ergodica.diagnostics.predictions import judge_predictions
from ergodica.posterior.autodiff import AutodiffPosterior

ROWS, DRAWS = 50, 24
POSTERIOR = AutodiffPosterior(
    eg.Model(lambda p: 0.0, lambda p, row: p[row], eg.real(ROWS)), np.arange(ROWS)
)
NOISE = np.random.default_rng(0).normal(0, 0.1, (2, DRAWS, ROWS)).astype(np.float32)
TIME = np.linspace(0, 1, DRAWS, dtype=np.float32)[:, None]
SECOND = np.array([0, 1], np.float32)[:, None, None]


def verdict(theta, kinetic=0.5):
    return judge_predictions(
        POSTERIOR, theta, {"kinetic_temperature": np.full((2, 1), kinetic)}, 0.5
    )


def test_settled_chains_pass_and_the_limits_are_stated():
    passed = verdict(NOISE)
    assert passed.ok and "held-out rows" in passed.notes[1]
    assert "not from the posterior: their temperature is 0.5, not 1." in passed.notes[0]


@pytest.mark.parametrize(
    ("theta", "message"),
    [
        (NOISE + 0.3 * TIME, "have not settled"),
        (1e-3 * (NOISE[:, :1] * TIME + 0.01 * NOISE), "only creep"),
        (NOISE - 0.3 * SECOND, "chain 1 gives the rows"),
        (NOISE + 15 * NOISE[:, :1], "disagree"),
        (NOISE * (1 - SECOND), "Chain 1 is frozen"),
        (np.where(SECOND * TIME > 0.9, -np.inf, NOISE), "In chain 1"),
        (NOISE[:, :5], "too few"),
        (NOISE[:, :0], "too few"),
    ],
)
def test_a_planted_fault_is_named(theta, message):
    (reason,) = verdict(theta).reasons
    assert message in reason


def test_weights_far_wider_than_their_prior_fail_without_a_momentum():
    model = eg.Model(lambda p: -0.5 * p @ p / 0.05**2, lambda p, row: 1e-3 * p[row], eg.real(ROWS))
    posterior = AutodiffPosterior(model, np.arange(ROWS))
    assert judge_predictions(posterior, NOISE / 2, {}, 1.0).ok
    assert "configurational" in judge_predictions(posterior, NOISE, {}, 1.0).reasons[0]
    widened = judge_predictions(posterior, NOISE, {}, 0.5, prior_weight=1 / 8)
    assert widened.ok and "prior is 2.8 times as wide" in widened.notes[0]


@pytest.mark.parametrize(("kinetic", "message"), [(1.5, "is 3 times"), (0.1, "is 0.2 times")])
def test_chains_that_run_hot_or_cold_fail(kinetic, message):
    assert message in verdict(NOISE, kinetic).reasons[0]
