import jax
import jax.numpy as jnp
import numpy as np
import pytest
from known import LIMIT
from scipy import stats

from ergodica.backend.random import quick_normal, threefry


@pytest.mark.parametrize(
    ("rounds", "counter", "key", "expected"),
    [  # from the kat_vectors of Random123
        (13, (0, 0), (0, 0), (0x9D1C5EC6, 0x8BD50731)),
        (13, (0x243F6A88, 0x85A308D3), (0x13198A2E, 0x03707344), (0xBA3E4725, 0xF27D669E)),
        (20, (0xFFFFFFFF,) * 2, (0xFFFFFFFF,) * 2, (0x1CB996FC, 0xBB002BE7)),
    ],
)
def test_threefry_gives_its_published_answers(rounds, counter, key, expected):
    words, counter = jnp.asarray(np.array([key, counter], np.uint32))
    assert tuple(map(int, threefry(words, *counter, rounds))) == expected


@pytest.fixture(scope="module")
def normals():
    """(step, coordinate), under keys that count up as the loop's do."""

    def draw(step):
        key = jax.random.wrap_key_data(jnp.stack([jnp.uint32(7), step]))
        return quick_normal(key, (2000,), jnp.float32)

    return np.asarray(jax.jit(jax.vmap(draw))(jnp.arange(2000, dtype=jnp.uint32)), float)


def test_quick_normals_are_normal_far_into_both_tails(normals):
    edges = np.r_[-np.inf, np.linspace(-4.25, 4.25, 171), np.inf]
    counts = np.histogram(normals, edges)[0]
    assert stats.chisquare(counts, np.diff(stats.norm.cdf(edges)) * normals.size).pvalue > 1e-4
    for power, mean, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs(np.mean(normals**power) - mean) < LIMIT * np.sqrt(variance / normals.size)


@pytest.mark.parametrize("lag", [(0, 1), (0, 2), (0, 16), (1, 0), (1, 1), (1, -1), (2, 0)])
def test_quick_normals_are_independent_across_steps_and_coordinates(normals, lag):
    for values in (normals, (normals**2 - 1) / 2**0.5):
        assert abs(np.mean(values * np.roll(values, lag, (0, 1)))) < LIMIT / values.size**0.5
