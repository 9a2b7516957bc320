import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ergodica.geometry.metrics import Dense, LowRank
from ergodica.geometry.transforms import Preconditioner

KINDS = pytest.mark.parametrize("kind", [Dense, LowRank])


def random(kind, rng, rank):
    """A factor, and the matrix that it stands for."""
    factor = LowRank(rng.uniform(1, 3, 9), *(0.3 * rng.normal(size=(2, 9, rank))))
    matrix = np.diag(factor.diagonal) + factor.left @ factor.right.T
    return factor if kind is LowRank else Dense(matrix), matrix


@KINDS
@given(seed=st.integers(0, 2**32), rank=st.integers(0, 3))
def test_a_factor_acts_as_the_matrix_that_it_stands_for(kind, seed, rank):
    rng = np.random.default_rng(seed)
    (factor, matrix), (other, other_matrix) = random(kind, rng, rank), random(kind, rng, 2)
    x = rng.normal(size=(2, 4, 9))
    assert_allclose(x @ factor, x @ matrix)
    assert_allclose(factor @ x[0].T, matrix @ x[0].T)
    assert_allclose(x @ (factor @ other.T), x @ matrix @ other_matrix.T)
    assert_allclose(x @ factor.inverse(), x @ np.linalg.inv(matrix))
    assert_allclose(factor.row_norms(), np.linalg.norm(matrix, axis=1))
    assert_allclose(x @ factor.aligned() @ factor.aligned().T, x @ matrix @ matrix.T)
    assert factor.singular_values().max() <= np.linalg.norm(matrix, 2) * (1 + 1e-9)


def test_a_stretch_is_measured_exactly():
    axes, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(50, 2)))
    found = LowRank.stretching(axes, np.array([0.1, 30])).singular_values()
    assert_allclose([found.min(), found.max()], [0.1, 30])


@KINDS
def test_a_preconditioner_is_the_same_in_numpy_in_jax_and_once_stored(kind):
    rng = np.random.default_rng(0)
    (factor, matrix), origin, z = random(kind, rng, 2), rng.normal(size=9), rng.normal(size=(4, 9))
    transform, theta = Preconditioner(origin, factor), origin + z @ matrix.T
    traced = jax.jit(jax.vmap(Preconditioner.theta, (None, 0)))
    assert_allclose(traced(transform, z), theta, atol=1e-5)
    assert_allclose(Preconditioner.restored(transform.stored()).position(theta), z)
    assert_allclose(transform.pull_back(z, theta), theta @ matrix)
