import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ergodica as eg

COUNTS = np.arange(25)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (eg.polynomial_schedule(0.3, delay=4), 0.3 * (1 + COUNTS / 4) ** -0.55),
        (eg.cyclical_schedule(0.3, period=10), 0.15 * (1 + np.cos(np.pi * (COUNTS % 10) / 10))),
        (lambda count: jnp.where(count < 3, 0.2, 0.1), np.where(COUNTS < 3, 0.2, 0.1)),
    ],
)
def test_each_step_takes_and_reports_its_scheduled_size(schedule, expected):
    sampler, key = eg.sgld(schedule, temperature=0), jax.random.key(0)

    def move(state, _):
        state, info = sampler.step(key, state, 1.0)
        return state, (state.position, info["step_size"])

    _, (positions, sizes) = jax.lax.scan(move, sampler.init(key, 0.0), length=len(COUNTS))
    np.testing.assert_allclose(sizes, expected, rtol=1e-5)
    np.testing.assert_allclose(positions, expected.cumsum(), rtol=1e-5)


def test_exploration_is_a_share_of_the_period():
    assert eg.cyclical_schedule(0.1, period=200, exploration=0.25).exploring_steps == 50
