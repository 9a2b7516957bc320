"""A Bayesian regression network from an Equinox model, with its noise scale sampled too.

The data is generated, with a gap in which the draws should disagree. Needs `pip install equinox`.
"""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

import ergodica as eg


class Regressor(eqx.Module):
    body: eqx.nn.MLP
    dropout: eqx.nn.Dropout
    head: eqx.nn.Linear

    def __init__(self, key):
        first, second = jax.random.split(key)
        self.body = eqx.nn.MLP("scalar", 32, 32, 1, jnp.tanh, jnp.tanh, key=first)
        self.dropout = eqx.nn.Dropout(0.1)
        self.head = eqx.nn.Linear(32, "scalar", key=second)

    def __call__(self, x, key=None):
        return self.head(self.dropout(self.body(x), key=key))


def main():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, 2000) * rng.choice([-1, 1], 2000)
    y = np.sin(2 * x) + rng.normal(0, 0.1, len(x))

    # Dropout off. The arrays are sampled, and the rest of the module stays as it is.
    network = eqx.nn.inference_mode(Regressor(jax.random.key(0)))
    weights, rest = eqx.partition(network, eqx.is_inexact_array)

    def mean(p, x):
        return eqx.combine(p["weights"], rest)(x)

    model = eg.Model(
        log_prior=lambda p: -0.5 * sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(p)),
        log_likelihood=lambda p, row: jax.scipy.stats.norm.logpdf(
            row["y"], mean(p, row["x"]), p["noise"]
        ),
        params={"weights": weights, "noise": eg.positive()},
    )
    fit = eg.sample(model, {"x": x, "y": y}, chains=2, draws=25)
    print(fit)

    grid = np.arange(-4.0, 4.1)
    curves = fit.predict(jax.vmap(mean, (None, 0)), grid)
    print(f"Noise {fit.draws['noise'].mean():.3f}\n    x   true   mean     sd")
    for row in zip(grid, np.sin(2 * grid), curves.mean((0, 1)), curves.std((0, 1)), strict=True):
        print("{:5.1f} {:6.2f} {:6.2f} {:6.2f}".format(*row))
    return fit, grid, curves


if __name__ == "__main__":
    main()
