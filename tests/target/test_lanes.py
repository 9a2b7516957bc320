"""Mapping over points with the points last gives what `jax.vmap` does."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ergodica.target.lanes import over_points

FUNCTIONS = {
    "rows of two tables": lambda p, i: p["a"][i[0]] @ p["b"][:, i[1]],
    "an entry, from the end": lambda p, i: p["a"][i[0] - 7, i[1] % 3] * p["c"],
    "several rows": lambda p, i: jax.nn.softplus(p["a"][i] @ p["b"][:, :2]).prod(),
    "within a call": lambda p, i: jnp.take(p["b"], i, axis=1).std() + jnp.arange(9.0)[i[0]],
    "at a parameter's index": lambda p, i: p["a"][p["b"][0].argmax(), 1] + p["a"][i[0], 0],
    "in a branch": lambda p, i: jax.lax.cond(i[0] > 2, lambda: p["a"][i[1], 0], lambda: p["c"]),
    "a window past the end": lambda p, i: jax.lax.dynamic_slice(p["a"], (i[0], 0), (4, 3)).sum(),
    "no look-up": lambda p, i: p["c"] * i[0],
    "no parameter": lambda p, i: jnp.arange(9.0)[i[0]],
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_values_and_gradients_are_those_of_vmap(function):
    rng = np.random.default_rng(0)
    shapes = {"a": (7, 3), "b": (3, 7), "c": ()}
    params = {name: rng.normal(size=(*shape, 3)).astype("f") for name, shape in shapes.items()}
    rows, weights = rng.integers(7, size=(5, 2)), rng.normal(size=(5, 3)).astype("f")

    def found(of_row):
        values, pull_back = jax.vjp(lambda p: jax.vmap(lambda row: of_row(p, row))(rows), params)
        return jax.tree.leaves((values, pull_back(weights)))

    ways = (lambda p, row: over_points(function, p, row)), jax.vmap(function, (-1, None))
    for ours, theirs in zip(*jax.jit(lambda: list(map(found, ways)))(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
