"""A Bayesian convolutional network from a Flax model with batch normalisation and dropout.

The images are generated: a noisy bar, lying or standing. Needs `pip install flax`.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

import ergodica as eg

SIDE = 8


class Classifier(nn.Module):
    @nn.compact
    def __call__(self, images, training=False):
        x = nn.relu(nn.Conv(8, (3, 3), strides=2)(images))
        x = nn.Dense(16)(x.reshape(len(x), -1))
        x = nn.relu(nn.BatchNorm(use_running_average=not training, momentum=0.0)(x))
        return nn.Dense(2)(nn.Dropout(0.2, deterministic=not training)(x))


def bars(count, rng):
    labels, images = rng.integers(2, size=count), rng.normal(0, 0.6, (count, SIDE, SIDE, 1))
    for image, standing, place in zip(images, labels, rng.integers(SIDE, size=count), strict=True):
        (image.swapaxes(0, 1) if standing else image)[place] += 1
    return {"image": images.astype(np.float32), "label": labels}


def frozen_model(images):
    """The model, and `logits(params, images)`. Only `params` is sampled: the batch statistics are
    measured once, on `images`, and are constants from then on."""
    network, key = Classifier(), jax.random.key(0)
    variables = network.init(key, images[:1])
    _, statistics = network.apply(
        variables, images, training=True, mutable="batch_stats", rngs={"dropout": key}
    )

    def logits(params, images):
        return network.apply({"params": params, **statistics}, images)

    def log_prior(params):
        return -0.5 * sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(params)) / 0.5**2

    def log_likelihood(params, row):
        return nn.log_softmax(logits(params, row["image"][None]))[0, row["label"]]

    return eg.Model(log_prior, log_likelihood, variables["params"]), logits


def main():
    rng = np.random.default_rng(0)
    training, test = bars(2000, rng), bars(1000, rng)
    model, logits = frozen_model(training["image"])
    fit = eg.sample(model, training, chains=2, draws=12, warmup=3000, thin=400)
    print(fit)

    draws = fit.predict(lambda params, images: nn.softmax(logits(params, images)), test["image"])
    probabilities = draws.mean((0, 1))
    right = probabilities.argmax(1) == test["label"]
    print(f"Accuracy {right.mean():.1%}, at a confidence of {probabilities.max(1).mean():.1%}")
    return fit, right, probabilities.max(1)


if __name__ == "__main__":
    main()
