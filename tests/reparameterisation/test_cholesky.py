import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ergodica.reparameterisation.assembly import PrecisionAssembly, SparsityPattern
from ergodica.reparameterisation.cholesky import SparseNormal
from ergodica.reparameterisation.elimination import plan_elimination

graphs = given(size=st.integers(1, 30), density=st.floats(0, 1), seed=st.integers(0, 2**16))
quickly = settings(max_examples=40, deadline=None, derandomize=True)


def random_matrix(size, density, rng):
    edges = np.argwhere(np.triu(rng.random((size, size)) < density**3, 1))
    matrix = np.zeros((size, size))
    matrix[*edges.T] = rng.normal(size=len(edges))
    matrix += matrix.T
    return matrix + np.diag(1 + abs(matrix).sum(1)), edges


def in_slots(matrix, plan):
    return np.concatenate([matrix.diagonal(), matrix[*plan.edges.T]])[:, None]


@quickly
@graphs
def test_standard_normals_get_the_mean_and_the_covariance(size, density, seed):
    rng = np.random.default_rng(seed)
    matrix, edges = random_matrix(size, density, rng)
    plan, pull, z = plan_elimination(size, edges), rng.normal(size=(size, 1)), np.eye(size + 1)[1:]
    found = SparseNormal(plan, *(x.repeat(size + 1, 1) for x in (in_slots(matrix, plan), pull)), z)
    mean, root = found.x[:, :1], found.x[:, 1:] - found.x[:, :1]
    np.testing.assert_allclose(matrix @ mean, pull, atol=1e-10)
    np.testing.assert_allclose(root @ root.T @ matrix, np.eye(size), atol=1e-10)
    np.testing.assert_allclose(found.log_jacobian, np.linalg.slogdet(root)[1], atol=1e-10)
    np.testing.assert_allclose(found.z_at(found.x[:, ::-1]), z[:, ::-1], atol=1e-10)


@quickly
@graphs
def test_the_pull_back_matches_differences(size, density, seed):
    rng = np.random.default_rng(seed)
    matrix, edges = random_matrix(size, density, rng)
    plan, (pull, z, weights) = plan_elimination(size, edges), rng.normal(size=(3, size, 1))
    arguments = in_slots(matrix, plan), pull, z
    moves = [1e-6 * rng.normal(size=x.shape) for x in arguments]

    def value(sign):
        found = SparseNormal(plan, *(x + sign * dx for x, dx in zip(arguments, moves, strict=True)))
        return np.vdot(weights, found.x) + 0.7 * found.log_jacobian[0]

    gradients = SparseNormal(plan, *arguments).pull_back(weights, 0.7)
    change = sum(map(np.vdot, gradients, moves))
    assert (value(1) - value(-1)) / 2 == pytest.approx(change, abs=1e-12)


@quickly
@graphs
def test_the_probes_show_every_entry(size, density, seed):
    matrix, edges = random_matrix(size, density, np.random.default_rng(seed))
    assembly = PrecisionAssembly.of(SparsityPattern(np.arange(size), edges, edges[:0]))
    probe, row, slots = assembly.readings.T
    stored = in_slots(matrix, assembly.elimination)[:, 0]
    np.testing.assert_allclose((assembly.probes @ matrix)[probe, row], stored[slots])
    assert np.count_nonzero(stored) == len(slots)


def test_groups_and_a_random_walk_take_few_levels_and_probes():
    steps = np.arange(999)
    star, path = np.column_stack([0 * steps, steps + 1]), np.column_stack([steps, steps + 1])
    for edges, levels, probes in [(star, 2, 2), (path, 10, 3)]:
        assembly = PrecisionAssembly.of(SparsityPattern(np.arange(1000), edges, edges[:0]))
        assert len(assembly.elimination.levels) <= levels and len(assembly.probes) <= probes


def test_a_large_dense_matrix_is_declined():
    assert plan_elimination(100, np.argwhere(np.tri(100, k=-1))) is None
