"""Splitting is exact for any chain of operations, or else refused."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ergodica.interop.columns import GatheredColumns
from ergodica.interop.graph import Node, evaluate, trace
from ergodica.interop.rules import Unsplittable
from ergodica.interop.sums import RowSums

ROWS = 41
rng = np.random.default_rng(0)
X, ORDER, LABELS = rng.normal(size=(ROWS, 3)), rng.permutation(ROWS), rng.integers(3, size=ROWS)
X, ROOT = X.astype(np.float32), np.tril(np.ones((3, 3), np.float32))

# Each takes an array of shape (ROWS, 3) to another.
BY_ROW = {
    "softplus": jax.nn.softplus,
    "relu": jax.nn.relu,
    "softmax": jax.nn.log_softmax,
    "product": lambda x: (ROOT @ x.T).T,
    "batched product": lambda x: jnp.einsum("ni,nj,nj->ni", x, X, x),
    "solve": lambda x: jax.scipy.linalg.solve_triangular(ROOT, x.T, lower=True).T,
    "cholesky": lambda x: jnp.linalg.cholesky(jnp.eye(3)[None] + x[:, None] * x[..., None]).sum(1),
    "diagonal": lambda x: jnp.diagonal(x[:, None] * X[..., None], axis1=1, axis2=2),
    "running": lambda x: jnp.sort(x, axis=1).cumsum(1)[:, ::-1],
    "columns": lambda x: x[:, np.array([2, 0, 0])],
    "labels": lambda x: x * jnp.take_along_axis(x, LABELS[:, None], 1),
    "pairs": lambda x: x + x[np.arange(ROWS), LABELS][:, None],
    "set": lambda x: x.at[:, 1].set(x[:, 0]),
    "stack": lambda x: jnp.stack(jnp.unstack(x, axis=1)[::-1], 1),
    "pad": lambda x: jnp.pad(jnp.split(x, [1], 1)[1], [(0, 0), (1, 0)]),
    "shuffle": lambda x: x[ORDER],
    "roll": lambda x: jnp.concatenate([x[5:], x[:5]]) - x,
    "tile": lambda x: jnp.tile(x, (2, 1))[3 : 3 + ROWS],
    "window": lambda x: jax.lax.dynamic_slice(jnp.concatenate([x, x]), (7, 0), x.shape),
    "flat": lambda x: x * x.T.ravel()[1::3, None],
    "convolve": lambda x: jax.lax.conv(x[:, None], ROOT[None, 1:2], (1,), "SAME")[:, 0],
    "pool": lambda x: jax.lax.reduce_window(x, 0.0, jax.lax.add, (1, 2), (1, 1), "SAME"),
    "centred data": lambda x: x * (jnp.cumsum(X, 0) - jnp.mean(X, 0)[None]),
}
ACROSS_ROWS = {
    "centre": lambda x: x - x.mean(0),
    "cumsum": lambda x: x.cumsum(0),
    "sort": lambda x: jnp.sort(x, 0),
    "softmax": lambda x: jax.nn.softmax(x, 0),
    "gram": lambda x: x @ (x.T @ x),
    "refold": lambda x: x.reshape(3, ROWS).T,
    "groups": lambda x: jax.ops.segment_sum(x, LABELS, 3)[LABELS],
}


def assert_exact(steps):
    def whole(b):
        x = X * b[None]
        for step in steps:
            x = step(x)
        return 2 - jnp.tanh(x / 4).sum() * b[0] + b @ b

    b, columns = Node((3,), np.float32), GatheredColumns({})
    term = trace(whole, b)
    sums = RowSums({"term": term}, columns)
    rest, row = sums.parts(term)

    def by_rows(value, data):
        each = jax.vmap(lambda own: evaluate(row, (b, sums.rows.variables), (value, own)))(data)
        return evaluate(rest, b, value) + each.sum()

    @jax.jit
    def both(value, data):
        return [jax.value_and_grad(f)(value, data) for f in (by_rows, lambda b, _: whole(b))]

    ours, theirs = both(jnp.array([0.7, -0.4, 0.2]), columns.arrays)
    np.testing.assert_allclose(np.hstack(ours), np.hstack(theirs), rtol=1e-3, atol=1e-3)


@settings(max_examples=8)
@given(st.lists(st.sampled_from(list(BY_ROW)), min_size=2, max_size=4))
def test_any_chain_of_operations_on_rows_is_split_exactly(names):
    assert_exact([BY_ROW[name] for name in names])


@pytest.mark.slow
@pytest.mark.parametrize("name", BY_ROW)
def test_each_operation_on_rows_is_split_exactly(name):
    assert_exact([BY_ROW[name]])


@pytest.mark.parametrize("name", ACROSS_ROWS)
def test_an_operation_across_rows_is_refused(name):
    with pytest.raises(Unsplittable):
        assert_exact([ACROSS_ROWS[name]])


def test_a_custom_derivative_is_kept():
    """At 0, differentiating the code of softplus gives neither its slope nor its curvature."""
    b, columns = Node((), np.float32), GatheredColumns({})
    term = trace(lambda b: jax.nn.softplus(b * X[:, 0]).sum(), b)
    sums = RowSums({"term": term}, columns)
    row, (x,) = sums.parts(term).row, sums.rows.variables.values()
    slope = jax.grad(lambda value: evaluate(row, (b, x), (value, 3.0)))
    np.testing.assert_allclose(jax.jit(jax.value_and_grad(slope))(0.0), (3 / 2, 9 / 4), rtol=1e-6)
