"""Beside NUTS: a small network's curve, and the last layer of a pretrained ResNet."""

import runpy
import time

import jax
import jax.numpy as jnp
import manual
import numpy as np

import ergodica as eg
from networks.images import Images
from networks.with_jax import normal_prior

GRID = [-4, -2.5, -1.5, 0, 1.5, 2.5, 4]


def curve():
    """A 1-20-20-1 tanh network, on data with a gap."""
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, 500) * rng.choice([-1, 1], 500)
    data = {"x": x, "y": np.sin(2 * x) + rng.normal(0, 0.2, len(x))}

    def mean(p, x):
        return jnp.tanh(jnp.tanh(x * p[0] + p[1]) @ p[2] + p[3]) @ p[4]

    def row(method, fit):
        curves = fit.predict(jax.vmap(mean, (None, 0)), np.array(GRID))
        cells = map("{:.2f} ± {:.3f}".format, curves.mean((0, 1)), curves.std((0, 1)))
        at = {f"x = {x:g}": cell for x, cell in zip(GRID, cells, strict=True)}
        return {"method": method} | at

    model = eg.Model(
        normal_prior(1),
        lambda p, row: -0.5 * ((row["y"] - mean(p, row["x"])) / 0.2) ** 2,
        [eg.real(20), eg.real(20), eg.real(20, 20), eg.real(20), eg.real(20)],
    )
    ours = eg.sample(model, data, chains=2, draws=100, progress=False)
    options = {"chains": 1, "draws": 400, "warmup": 50, "init": ours, "progress": False}
    exact = eg.sample(model, data, sampler=eg.nuts(0.0015), **options)
    return {"rows": [row("default", ours), row("NUTS", exact)]}


def head(folders):
    """The example's head, and NUTS on the same logistic regression written in JAX."""
    import torch

    example = runpy.run_path(str(manual.ROOT / "examples/pretrained_head.py"))
    data = Images.read(*folders)
    x, y = example["shirts"](255 * data.x.reshape(-1, 28, 28), data.y)
    began, resnet = time.perf_counter(), example["pretrained"]()
    _, fit = example["sample_head"](resnet, x, y)
    seconds = time.perf_counter() - began
    with torch.no_grad():
        resnet.eval().fc = torch.nn.Identity()
        features = torch.cat([resnet(part) for part in x.split(100)]).numpy()

    def log_likelihood(p, row):
        return jax.nn.log_sigmoid((2 * row[1] - 1) * (p["fc.weight"] @ row[0] + p["fc.bias"]))[0]

    params = {"fc.weight": eg.real(1, features.shape[1]), "fc.bias": eg.real(1)}
    model = eg.Model(normal_prior(example["PRIOR_SCALE"]), log_likelihood, params)
    exact = eg.sample(model, (features, y.numpy()), sampler=eg.nuts(), draws=2500, progress=False)
    ours, reference = fit.summary(), exact.summary()
    return {
        "weights": len(ours),
        "mean's error": (abs(ours["mean"] - reference["mean"]) / reference["sd"]).max(),
        "sd's error": abs(ours["sd"] / reference["sd"] - 1).max(),
        "least ESS": ours["ess_bulk"].min(),
        "seconds": seconds,
        "NUTS's least ESS": reference["ess_bulk"].min(),
        "NUTS's seconds": exact.cost.seconds,
        "verdicts passed": fit.verdict.ok and exact.verdict.ok,
    }
