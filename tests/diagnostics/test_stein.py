import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ergodica as eg
from ergodica.diagnostics.stein import BLOCK, kernel_discrepancy

NORMAL = eg.Density(lambda x: -0.5 * x @ x, eg.real(3))


def normal_draws(*shape):
    return np.random.default_rng(0).normal(size=shape)


def by_definition(points, scores):
    """Stein's operator applied to both sides of the kernel by automatic differentiation."""

    def kernel(x, y):
        return (1 + jnp.sum((x - y) ** 2)) ** -0.5

    def pair(x, x_score, y, y_score):
        def once(x):
            return y_score * kernel(x, y) + jax.grad(kernel, 1)(x, y)

        return x_score @ once(x) + jnp.trace(jax.jacfwd(once)(x))

    pairs = jax.vmap(jax.vmap(pair, (None, None, 0, 0)), (0, 0, None, None))
    with jax.enable_x64():
        return np.sqrt(np.mean(np.asarray(jax.jit(pairs)(points, scores, points, scores))))


def test_blocks_add_up_to_the_definition():
    draws = 0.3 + normal_draws(2, BLOCK + 7, 3)
    found, flat = eg.stein_discrepancy(draws, NORMAL), draws.reshape(-1, 3)
    assert type(found) is float
    assert found == pytest.approx(by_definition(flat, -flat), rel=1e-6)


def test_scores_are_unconstrained_and_use_every_row():
    counts = np.array([2.0, 0.0, 5.0, 1.0])
    model = eg.Model(
        lambda p: -p["rate"],
        lambda p, count: count * jnp.log(p["rate"]) - p["rate"],
        {"rate": eg.positive()},
    )
    rates = np.random.default_rng(0).gamma(9, 1 / 5, size=(2, 50))
    flat = rates.reshape(-1, 1)
    expected = by_definition(np.log(flat), 9 - 5 * flat)
    assert eg.stein_discrepancy({"rate": rates}, model, counts) == pytest.approx(expected, rel=1e-4)


def test_float32_draws_far_from_the_origin_lose_nothing():
    draws = np.round(64 * normal_draws(2, 300, 3)).astype(np.float32) / 64  # exact after the shift
    far = eg.Density(lambda x: -0.5 * jnp.sum((x - 65536) ** 2), eg.real(3))
    expected = eg.stein_discrepancy(draws, NORMAL)
    assert eg.stein_discrepancy(draws + 65536, far) == pytest.approx(expected, rel=1e-6)


def test_wide_and_repeated_draws_lose_nothing():
    points = np.repeat(1e4 * normal_draws(50, 3), 2, axis=0)
    expected = by_definition(points, -points / 1e8)
    assert kernel_discrepancy(points, -points / 1e8) == pytest.approx(expected, rel=1e-5)


def test_exact_draws_tend_to_zero_and_wide_ones_do_not():
    draws = normal_draws(4, 1000, 3)
    expected = np.sqrt(6 / 4000)  # the diagonal's mean, E|s|² + d; other pairs have mean 0
    assert eg.stein_discrepancy(draws, NORMAL) < 2 * expected
    assert eg.stein_discrepancy(1.5 * draws, NORMAL) > 5 * expected


@pytest.mark.parametrize("count", [4000, pytest.param(50_000, marks=pytest.mark.slow)])
def test_memory_grows_with_the_draws_and_not_their_pairs(count):
    points = normal_draws(count, 3)
    tracemalloc.start()
    kernel_discrepancy(points, -points)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * points.nbytes + 4e6


def test_refusals_name_the_parameter():
    model = eg.Density(lambda p: -jnp.sqrt(p["scale"][0] - 1), {"scale": eg.positive(2)})
    draws = np.full((2, 5, 2), 2.0)
    with pytest.raises(eg.ErgodicaError, match=r"`scale` must have shape \(2,\)"):
        eg.stein_discrepancy({"scale": draws[0]}, model)
    with pytest.raises(eg.DataError, match="no draws"):
        eg.stein_discrepancy({"scale": draws[:, :0]}, model)
    draws[0, 4, 0] = 0.5
    with pytest.raises(eg.ModelError, match=r"gradient .* `scale\[0\]` .*chain 0, draw 4"):
        eg.stein_discrepancy({"scale": draws}, model)
    draws[1, 3, 1] = -1
    with pytest.raises(eg.DataError, match=r"`scale\[1\]` .*chain 1, draw 3.* support"):
        eg.stein_discrepancy({"scale": draws}, model)
