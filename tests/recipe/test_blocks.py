import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ergodica.recipe.blocks import Block, divergence, elementwise
from ergodica.recipe.claims import is_semidefinite

AXES, SEEDS = st.integers(0, 2), st.integers(0, 2**16)


def as_matrix(value):
    return value if value.ndim == 2 else value * np.eye(3)


@given(AXES, AXES, SEEDS)
def test_blocks_act_as_their_matrices(first_axes, second_axes, seed):
    rng = np.random.default_rng(seed)
    a, b, vector = (rng.normal(size=(3,) * axes) for axes in (first_axes, second_axes, 1))
    first, second = Block(jnp.asarray(a)), Block(jnp.asarray(b))
    a, b = as_matrix(a), as_matrix(b)
    np.testing.assert_allclose((2 * first.T + second).matrix(3), 2 * a.T + b, atol=1e-5)
    np.testing.assert_allclose(first.sandwich(second).matrix(3), a @ b @ a.T, atol=1e-4)
    np.testing.assert_allclose(first @ jnp.asarray(vector), a @ vector, atol=1e-5)


@given(st.integers(1, 40), st.floats(0, 6), SEEDS)
def test_a_root_is_accurate_at_any_rank_and_any_scales(rank, decades, seed):
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=(30, rank)) * 10 ** rng.uniform(-decades, decades, (30, 1))
    block, scales = Block(jnp.asarray(factor @ factor.T)), np.linalg.norm(factor, axis=1)
    root = np.asarray(block.root().value, float)
    assert is_semidefinite(block)
    assert abs((root @ root.T - factor @ factor.T) / np.outer(scales, scales)).max() < 1e-4


@pytest.mark.usefixtures("float64")
def test_a_large_scale_hides_no_negative_eigenvalue():
    block = Block(jnp.array([[1e8, 0.0], [0.0, -1.0]]))
    assert not is_semidefinite(block)
    assert np.isnan(block.root().value).any()
    np.testing.assert_allclose(block.root(clip=True).value, np.diag([1e4, 0]))


def test_the_divergence_of_a_coupled_diagonal_longer_than_one_batch():
    point = jnp.linspace(0, 1, 300)
    found = jax.jit(lambda x: divergence(lambda x: Block(x * x.sum()), x))(point)
    np.testing.assert_allclose(found, point + point.sum(), rtol=1e-5)


def test_an_elementwise_divergence_costs_linear_time():
    def flops(size):
        found = jax.jit(lambda x: divergence(lambda x: elementwise(1 + x**3), x))
        return found.lower(jnp.ones(size)).compile().cost_analysis()["flops"]

    assert flops(100_000) == pytest.approx(100 * flops(1000), rel=0.05)
