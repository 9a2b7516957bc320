"""Batch normalisation and dropout: frozen they are a model of rows, and otherwise are refused."""

import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from known import LIMIT
from nets import WEIGHTS, curve_data, output, standard_normal

import ergodica as eg
from ergodica.target.density import log_likelihoods
from ergodica.target.table import Table

DATA = curve_data(200)


def example(name, library):
    pytest.importorskip(library)
    return runpy.run_path(str(Path(__file__).parents[2] / f"examples/{name}.py"))


def normalised(p, x):
    hidden = x[None] @ p["w1"] + p["b1"][None]
    hidden = (hidden - hidden.mean(0, keepdims=True)) / jnp.sqrt(
        hidden.var(0, keepdims=True) + 1e-5
    )
    return jnp.tanh(jnp.tanh(hidden[0]) @ p["w2"] + p["b2"]) @ p["w3"]


@pytest.mark.parametrize(
    ("predict", "message"),
    [
        (normalised, "weights `w1`.*Freeze batch normalisation"),
        (lambda p, x: jax.lax.pmean(output(p, x), "batch"), "Freeze batch normalisation"),
        (lambda p, x: output(p, x * jax.random.bernoulli(jax.random.key(0))), "dropout off"),
        (lambda p, x: output(p, x * np.random.default_rng().random(1)), "dropout off"),
    ],
)
def test_a_network_in_training_mode_is_refused(predict, message):
    model = eg.Model(
        standard_normal, lambda p, row: -((row["y"] - predict(p, row["x"])) ** 2), WEIGHTS
    )
    with pytest.raises(eg.ModelError, match=message):
        eg.sample(model, DATA)


def test_frozen_a_rows_log_likelihood_is_the_same_in_any_batch():
    flax = example("flax_classifier", "flax")
    data = flax["bars"](12, np.random.default_rng(0))
    model, logits = flax["frozen_model"](data["image"])
    theta, table = model._space.start(model.params).astype(np.float32), Table(data)
    whole = jax.nn.log_softmax(logits(model.params, data["image"]))[np.arange(12), data["label"]]
    values = jax.jit(log_likelihoods, static_argnums=0)
    for batch in np.array([[0, 1, 2], [0, 7, 11], [5, 0, 0]]):
        found = values(model, theta, table.take(batch, np.ones(3)))
        np.testing.assert_allclose(found, np.asarray(whole)[batch], rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["norm", "dropout"])
def test_flax_in_training_mode_is_refused(layer):
    nn, key = pytest.importorskip("flax.linen"), jax.random.key(0)
    live = nn.BatchNorm(False) if layer == "norm" else nn.Dropout(0.5, deterministic=False)
    network = nn.Sequential([nn.Dense(64), live, nn.tanh, nn.Dense(1)])
    variables = network.init(key, DATA["x"])

    def log_likelihood(p, row):
        options = {"mutable": "batch_stats", "rngs": {"dropout": key}}
        mean, _ = network.apply(variables | {"params": p}, row["x"][None], **options)
        return -((row["y"] - mean[0, 0]) ** 2)

    with pytest.raises(eg.ModelError, match=layer):
        eg.sample(eg.Model(standard_normal, log_likelihood, variables["params"]), DATA)


@pytest.mark.slow
def test_the_flax_example_is_accurate_and_not_overconfident():
    fit, right, confidence = example("flax_classifier", "flax")["main"]()
    error = np.sqrt(np.sum(confidence * (1 - confidence)))
    assert fit.verdict.ok and right.mean() > 0.85
    assert confidence.sum() - right.sum() < LIMIT * error


@pytest.mark.slow
def test_the_equinox_example_is_unsure_only_away_from_its_data():
    fit, grid, curves = example("equinox_regression", "equinox")["main"]()
    mean, sd, seen = curves.mean((0, 1)), curves.std((0, 1)), abs(grid) == 2
    assert fit.verdict.ok and (abs(mean - np.sin(2 * grid)) < LIMIT * sd)[abs(grid) < 4].all()
    assert sd[np.isin(abs(grid), [0, 4])].min() > 5 * sd[seen].max()
