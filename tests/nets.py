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


def separable_data(first=0):
    """1,000 rows that are exact in binary, with labels that have no noise."""
    rows = np.arange(first, first + 1000)[:, None]
    x = (rows * [3, 7, 19, 31, 43, 59] % [61, 67, 71, 73, 79, 83] - 35) / np.float32(32)
    return {"x": x.astype(np.float32), "y": x[:, 0] * x[:, 1] > 0}


SEPARABLE = eg.Model(
    lambda p: standard_normal(p) / 0.1**2,
    lambda p, row: jax.nn.log_sigmoid(
        (2 * row["y"] - 1) * (jax.nn.relu(row["x"] @ p["v"] + p["b"]) @ p["w"])
    ),
    {"b": eg.real(16), "v": eg.real(6, 16), "w": eg.real(16)},
)
