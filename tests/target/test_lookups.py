from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ergodica as eg
from ergodica.posterior.autodiff import Posterior
from ergodica.recipe.variates import _FENCED_NORMALS
from ergodica.target.lookups import FENCED_ROWS, with_lookups_apart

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
    traced = jax.make_jaxpr(partial(with_lookups_apart, ROW_FUNCTIONS[name]))(np.ones(4), row)
    assert str(traced).count("optimization_barrier") == 1


sine_with_a_rule = jax.custom_jvp(lambda x: jnp.sin(x))
sine_with_a_rule.defjvps(lambda step, _, x: step * jax.lax.optimization_barrier(jnp.cos(x)))


@pytest.mark.parametrize("sine", [jax.checkpoint(jnp.sin), sine_with_a_rule], ids=["remat", "rule"])
def test_a_model_with_barriers_of_its_own_in_a_tiny_loop_is_compiled(sine):
    """Were they kept, XLA would abort."""

    def log_prior(mean):
        return jax.lax.scan(lambda x, _: (sine(x) / 2, None), mean, length=3)[0]

    model = eg.Model(log_prior, lambda mean, y: -0.5 * (y - mean) ** 2, eg.real())
    _, gradient = Posterior(model, np.ones(1000)).evaluate(np.zeros(1))
    np.testing.assert_allclose(gradient, 1000 + 1 / 8)


@pytest.mark.parametrize(
    ("size", "batch_size"), [(1, None), (1, 2), (1, FENCED_ROWS), (_FENCED_NORMALS, None)]
)
def test_no_barrier_is_kept_in_too_small_a_loop(size, batch_size):
    """The rows are a byte each, and on all of them the gradient is the same at every step."""

    def log_likelihood(b, one):
        return b[jnp.asarray(0)] * one

    model = eg.Model(lambda b: -b @ b / 2, log_likelihood, eg.real(size))
    sampler = eg.sgld(step_size=1.0, temperature=1e-12, batch_size=batch_size)
    fit = eg.sample(model, np.ones(600, np.int8), sampler=sampler, chains=1, draws=3, warmup=1)
    np.testing.assert_allclose(fit.draws[..., 0], 600, rtol=1e-5)
