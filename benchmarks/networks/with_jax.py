"""784-100-10 in JAX: the ensemble, and the posterior."""

import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from papers.mnist_training import Digits, initial_layers, logits, loss, select

import ergodica as eg
from networks import images
from networks.images import Images

HIDDEN = (100,)


def normal_prior(sd):
    return lambda p: -0.5 * sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(p)) / sd**2


def probabilities(layers, x):
    return jax.nn.softmax(logits(layers, x))


@partial(jax.jit, static_argnums=0)
def train(optimiser, key, training):
    def step(carry, rows):
        layers, state = carry
        slopes = jax.grad(loss)(layers, select(training, rows))
        updates, state = optimiser.update(slopes, state, layers)
        return (optax.apply_updates(layers, updates), state), None

    def epoch(carry, key):
        order = jax.random.permutation(key, len(training.labels))
        return jax.lax.scan(step, carry, order.reshape(-1, images.BATCH_SIZE))

    start_key, order_key = jax.random.split(key)
    layers = initial_layers(start_key, HIDDEN)
    keys = jax.random.split(order_key, images.EPOCHS)
    return jax.lax.scan(epoch, (layers, optimiser.init(layers)), keys)[0][0]


def ensemble(folders, seed):
    data = Images.read(*folders)
    steps, began = images.EPOCHS * len(data.y) // images.BATCH_SIZE, time.perf_counter()
    schedule = optax.cosine_decay_schedule(images.LEARNING_RATE, steps)
    optimiser = optax.adamw(schedule, weight_decay=images.WEIGHT_DECAY)
    training = jax.device_put(Digits(data.x, data.y))
    keys = jax.random.split(jax.random.key(seed), images.MEMBERS)
    members = jax.block_until_ready([train(optimiser, key, training) for key in keys])
    seconds = time.perf_counter() - began
    scores = data.scores(lambda x: np.mean([probabilities(p, x) for p in members], 0))
    return scores | {"seconds": seconds}


def posterior(folders, seed, is_tempered=True):
    data, began = Images.read(*folders), time.perf_counter()
    model = eg.Model(
        normal_prior(images.PRIOR_SD),
        lambda p, row: jax.nn.log_softmax(logits(p, row[0][None]))[0, row[1]],
        initial_layers(jax.random.key(seed), HIDDEN),
    )
    options = {"chains": images.CHAINS, "draws": images.DRAWS, "seed": seed, "progress": False}
    fit = eg.sample(model, (data.x, data.y), sampler=None if is_tempered else eg.sghmc(), **options)
    seconds = time.perf_counter() - began
    scores = data.scores(lambda x: fit.predict(probabilities, x).mean((0, 1)))
    return scores | {"seconds": seconds} | images.choices(fit)
