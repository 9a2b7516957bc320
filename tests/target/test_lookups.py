import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ergodica.target.lookups import with_lookups_apart

PARENTS = np.array([0, 0, 1, 2])


def unused_lookup(b, row):
    b[row["code"]]
    return b.sum() ** 2


ROW_FUNCTIONS = {
    "index": lambda b, row: jnp.sin(b[row["code"]]),
    "take": lambda b, row: jnp.take(b, row["code"]) ** 3,
    "nested": lambda b, row: jnp.exp(b[jnp.asarray(PARENTS)[row["code"]]]),
    "several": lambda b, row: jnp.prod(b[jnp.array([0, 1]) * row["code"]]),
    "matrix row": lambda b, row: b.reshape(2, 2)[row["code"] % 2] @ row["x"][:2] ** 2,
    "flag": lambda b, row: jnp.where((b > 0)[row["code"]], b[0], b[1]) ** 2,
    "product": lambda b, row: jax.nn.softplus(row["x"] @ b),
    "key": lambda b, row: (
        b[0] * jax.random.normal(jax.random.split(jax.random.key(0), 4)[row["code"]])
    ),
    "unused": unused_lookup,
}


@pytest.mark.parametrize("name", ROW_FUNCTIONS)
def test_fences_change_no_value_or_derivative(name):
    rng, function = np.random.default_rng(0), ROW_FUNCTIONS[name]
    rows = {"code": rng.integers(4, size=6), "x": rng.normal(size=(6, 4))}

    def derivatives(of_a_row, points):
        def total(b):
            return jax.vmap(of_a_row, (None, 0))(b, rows).sum()

        return jax.vmap(lambda b: jax.jvp(jax.value_and_grad(total), (b,), (b,)))(points)

    def both(points):
        fenced = derivatives(lambda *given: with_lookups_apart(function, *given), points)
        return jax.tree.leaves(fenced), jax.tree.leaves(derivatives(function, points))

    for found, expected in zip(*jax.jit(both)(rng.normal(size=(3, 4))), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["index", "take", "product"])
def test_a_lookup_is_followed_by_a_barrier(name):
    row = {"code": 1, "x": np.ones(4)}
    traced = jax.make_jaxpr(lambda b: with_lookups_apart(ROW_FUNCTIONS[name], b, row))(np.ones(4))
    assert str(traced).count("optimization_barrier") == 1
