"""A small regression network, whose data has a known curve and noise."""

import jax
import jax.numpy as jnp
import numpy as np

import ergodica as eg

NOISE, HIDDEN = 0.1, 12
WEIGHTS = {
    "w1": eg.real(1, HIDDEN),
    "b1": eg.real(HIDDEN),
    "w2": eg.real(HIDDEN, HIDDEN),
    "b2": eg.real(HIDDEN),
    "w3": eg.real(HIDDEN),
}


def curve(x):
    return np.sin(3 * x[:, 0])


def curve_data(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 1)).astype(np.float32)
    return {"x": x, "y": (curve(x) + NOISE * rng.normal(size=rows)).astype(np.float32)}


def output(p, x):
    return jnp.tanh(jnp.tanh(x @ p["w1"] + p["b1"]) @ p["w2"] + p["b2"]) @ p["w3"]


def standard_normal(p):
    return -0.5 * sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(p))


def outputs(fit, x):
    """With axes (chain, draw, row)."""
    return fit.predict(lambda p, x: jax.vmap(output, (None, 0))(p, x), x)


CURVE = eg.Model(
    standard_normal,
    lambda p, row: jax.scipy.stats.norm.logpdf(row["y"], output(p, row["x"]), p["noise"]),
    WEIGHTS | {"noise": eg.positive()},
)
