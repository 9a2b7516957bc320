import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ergodica.geometry.matrices import LowRank, inverse, row_lengths, stretches


def random(rng, rank):
    matrix = LowRank(rng.uniform(1, 3, 9), *(0.3 * rng.normal(size=(2, 9, rank))))
    return matrix, np.diag(matrix.diagonal) + matrix.left @ matrix.right.T


@given(seed=st.integers(0, 2**32), rank=st.integers(0, 3))
def test_it_acts_as_the_matrix_that_it_stands_for(seed, rank):
    rng = np.random.default_rng(seed)
    (matrix, dense), (other, other_dense) = random(rng, rank), random(rng, 2)
    x = rng.normal(size=(2, 4, 9))
    assert_allclose(x @ matrix, x @ dense)
    assert_allclose(matrix @ x[0].T, dense @ x[0].T)
    assert_allclose(x @ (matrix @ other.T).padded(), x @ dense @ other_dense.T)
    assert_allclose(x @ inverse(matrix), x @ np.linalg.inv(dense))
    assert_allclose(row_lengths(matrix), row_lengths(dense))
    assert stretches(matrix).max() <= stretches(dense).max() * (1 + 1e-9)


def test_a_stretch_is_measured_exactly():
    axes, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(50, 2)))
    found = stretches(LowRank.stretching(axes, np.array([0.1, 30])))
    assert_allclose([found.min(), found.max()], [0.1, 30])


def test_it_passes_through_jit_and_vmap():
    rng = np.random.default_rng(0)
    (matrix, dense), x = random(rng, 2), rng.normal(size=(4, 9))
    product = jax.jit(jax.vmap(lambda matrix, x: matrix @ x, (None, 0)))
    assert_allclose(product(matrix, x), x @ dense.T, atol=1e-5)
