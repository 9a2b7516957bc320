"""The networks, the optimisers and the search over their settings, for `papers.mnist`."""

import gzip
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

import ergodica as eg

BATCH_SIZE = 100
EPOCHS = 80
SEEDS = (1, 2, 3, 4, 5)
TUNING_SEED = 0
VALIDATION_ROWS = 10_000
TUNING_WINDOW = 10  # the last epochs, whose mean validation error ranks the settings
SCHEDULES = {"constant": 1.0, "cosine": 0.0}  # the share of the step size left at the end


class Digits(NamedTuple):
    images: jax.Array
    labels: jax.Array


class Optimiser(NamedTuple):
    """`build(schedule, **settings)`, and the values to try for `step_size` and each setting."""

    build: Callable
    grid: dict


def relativistic(schedule, largest_move):
    """Unit mass, and the friction that makes it a heavy ball of momentum 0.9 at low speed."""
    step_size = schedule(0)
    return eg.optim.relativistic_sgd(
        schedule, speed_limit=largest_move / step_size, friction=0.1 / step_size
    )


ADAPTIVE_STEPS = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2)
EPSILONS = (1e-8, 1e-6, 1e-4, 1e-3)
OPTIMISERS = {
    "Relativistic SGD": Optimiser(
        relativistic,
        {"step_size": (0.1, 0.17, 0.3, 0.55, 1.0), "largest_move": (3e-4, 1e-3, 3e-3, 1e-2)},
    ),
    "Adam": Optimiser(optax.adam, {"step_size": ADAPTIVE_STEPS, "eps": EPSILONS}),
    "Adam, untuned": Optimiser(optax.adam, {"step_size": (1e-3,), "eps": (1e-8,)}),
    "RMSProp": Optimiser(
        lambda schedule, eps: optax.rmsprop(schedule, eps=eps, eps_in_sqrt=False),
        {"step_size": ADAPTIVE_STEPS, "eps": EPSILONS},
    ),
    "Adagrad": Optimiser(
        optax.adagrad,
        {
            "step_size": (0.01, 0.03, 0.1, 0.3, 1.0),
            "initial_accumulator_value": (1e-4, 1e-2, 0.1, 1.0),
        },
    ),
    "Plain momentum": Optimiser(
        optax.sgd, {"step_size": (0.01, 0.03, 0.1, 0.3, 1.0), "momentum": (0.5, 0.8, 0.9, 0.97)}
    ),
    "AdamW": Optimiser(
        optax.adamw, {"step_size": ADAPTIVE_STEPS, "weight_decay": (0.01, 0.03, 0.1, 0.3)}
    ),
}


def read_digits(folder, part):
    """The `"train"` or `"t10k"` part of MNIST, from its IDX files, with pixels in [0, 1]."""

    def read(name, header_bytes):
        content = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    images = read("images-idx3", 16).reshape(-1, 28 * 28) / np.float32(255)
    return Digits(jnp.asarray(images), jnp.asarray(read("labels-idx1", 8), jnp.int32))


def select(digits, rows):
    return jax.tree.map(lambda column: column[rows], digits)


def initial_layers(key, hidden):
    shapes = list(itertools.pairwise((28 * 28, *hidden, 10)))
    glorot = jax.nn.initializers.glorot_uniform()
    return [
        (glorot(key, (outputs, inputs)), jnp.zeros((1, outputs)))
        for key, (inputs, outputs) in zip(jax.random.split(key, len(shapes)), shapes, strict=True)
    ]


def logits(layers, activations):
    for weights, bias in layers[:-1]:
        activations = jax.nn.relu(jnp.inner(activations, weights) + bias)
    weights, bias = layers[-1]
    return jnp.inner(activations, weights) + bias


def loss(layers, digits):
    scores = logits(layers, digits.images)
    return optax.softmax_cross_entropy_with_integer_labels(scores, digits.labels).mean()


def error_percent(layers, digits):
    return 100 * jnp.mean(logits(layers, digits.images).argmax(axis=1) != digits.labels)


def learning_curve(optimiser, hidden, epochs, seed, training, held_out):
    """The error on `held_out` after each epoch. The seed sets the start and the batches."""

    def step(carry, rows):
        layers, state = carry
        updates, state = optimiser.update(
            jax.grad(loss)(layers, select(training, rows)), state, layers
        )
        return (optax.apply_updates(layers, updates), state), None

    def epoch(carry, key):
        batches = jax.random.permutation(key, len(training.labels)).reshape(-1, BATCH_SIZE)
        (layers, state), _ = jax.lax.scan(step, carry, batches)
        return (layers, state), error_percent(layers, held_out)

    start_key, order_key = jax.random.split(jax.random.key(seed))
    layers = initial_layers(start_key, hidden)
    keys = jax.random.split(order_key, epochs)
    return jax.lax.scan(epoch, (layers, optimiser.init(layers)), keys)[1]


def sweep(build, hidden, candidates, seeds, training, held_out):
    """Every candidate's curve for every seed, all trained at once: (candidate, seed, epoch)."""
    steps = EPOCHS * len(training.labels) // BATCH_SIZE

    def curves(settings, training, held_out):
        settings = dict(settings)
        step_size, floor = settings.pop("step_size"), settings.pop("floor")
        optimiser = build(optax.cosine_decay_schedule(step_size, steps, floor), **settings)
        return jax.vmap(
            lambda seed: learning_curve(optimiser, hidden, EPOCHS, seed, training, held_out)
        )(jnp.array(seeds))

    stacked = jax.tree.map(lambda *values: jnp.array(values), *candidates)
    return np.asarray(jax.jit(jax.vmap(curves, (0, None, None)))(stacked, training, held_out))


def tune(optimiser, hidden, training):
    """For each schedule, the validation error of every point of the grid, and the best point."""
    points = [
        dict(zip(optimiser.grid, values, strict=True))
        for values in itertools.product(*optimiser.grid.values())
    ]
    if len(points) == 1:
        return {schedule: {"settings": points[0]} for schedule in SCHEDULES}
    candidates = [point | {"floor": floor} for floor in SCHEDULES.values() for point in points]
    fitted = select(training, slice(-VALIDATION_ROWS))
    validation = select(training, slice(-VALIDATION_ROWS, None))
    curves = sweep(optimiser.build, hidden, candidates, [TUNING_SEED], fitted, validation)
    scores = curves[:, 0, -TUNING_WINDOW:].mean(axis=1).reshape(len(SCHEDULES), len(points))
    return {
        schedule: {"settings": points[errors.argmin()], "validation": rounded(errors)}
        for schedule, errors in zip(SCHEDULES, scores, strict=True)
    }


def evaluate(optimiser, hidden, training, test):
    """Tune on the training set alone, then train on all of it and score on the test set."""
    tuned = tune(optimiser, hidden, training)
    winners = [tuned[name]["settings"] | {"floor": floor} for name, floor in SCHEDULES.items()]
    curves = sweep(optimiser.build, hidden, winners, SEEDS, training, test)
    return {
        name: tuned[name] | {"errors": rounded(curve[:, -1]), "curve": rounded(curve.mean(axis=0))}
        for name, curve in zip(SCHEDULES, curves, strict=True)
    }


def rounded(errors):
    return [round(float(error), 3) for error in errors]
