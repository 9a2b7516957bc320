"""A Bayesian network on MNIST beside ensembles, and a small one beside NUTS.

    python benchmarks/networks.py --data DIR              everything
    python benchmarks/networks.py --data DIR fit          the time of a fit, on one core and two
    python benchmarks/networks.py --data DIR step         the cost of a step, likewise
    python benchmarks/networks.py --data DIR ensemble     three seeds beside five Adam runs
    python benchmarks/networks.py --data DIR samplers     AdamW, other samplers, temperature 1
    python benchmarks/networks.py nuts                    the small network

`fit` and `step` run in new processes, in turn with the release if given `--release PYTHON`.
`ensemble` and `samplers` need Debian's dataset-fashion-mnist. Times include compilation, and not
prediction.
"""

import argparse
import json
import logging
import time
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from papers.mnist import hardware
from papers.mnist_training import BATCH_SIZE, initial_layers, logits, loss, read_digits, select
from processes import add_release_option, cold, compared, in_turn
from scipy.stats import entropy, mannwhitneyu

import ergodica as eg

PRIOR_SD, HIDDEN, EPOCHS, MEMBERS, BINS = 0.3, (100,), 30, 5, 15
STEPS = EPOCHS * 60_000 // BATCH_SIZE
OPTIMISERS = {
    "Adam": optax.adam(1e-3),
    "AdamW, cosine": optax.adamw(optax.cosine_decay_schedule(1e-2, STEPS), weight_decay=0.1),
}
PARTS = ["fit", "step", "ensemble", "samplers", "nuts"]
COLD = eg.sghmc(temperature=0.1)
OTHER_SAMPLERS = {
    "relativistic SGHMC, T = 0.1": eg.relativistic_sghmc(temperature=0.1),
    "relativistic SGNHT, T = 0.1": eg.relativistic_sgnht(temperature=0.1),
    "SGHMC, T = 1": eg.sghmc(),
}


def normal_prior(sd):
    return lambda p: -0.5 * sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(p)) / sd**2


def probabilities(layers, images):
    return jax.nn.softmax(logits(layers, images))


def scores(digits, clothes, labels):
    """Error in percent, log loss, expected calibration error in percent, and the area under the
    ROC curve with which the predictions' entropy tells clothes from digits."""
    right, confidence = digits.argmax(1) == labels, digits.max(1)
    gaps = np.bincount(np.minimum(confidence * BINS, BINS - 1).astype(int), right - confidence)
    wins = mannwhitneyu(entropy(clothes, axis=1), entropy(digits, axis=1)).statistic
    return [
        100 * (1 - right.mean()),
        -np.log(digits[np.arange(len(labels)), labels].astype(float) + 1e-300).mean(),
        100 * abs(gaps).sum() / len(labels),
        wins / len(clothes) / len(digits),
    ]


def show(name, figures, seconds, remark=""):
    cells = "{:.2f} | {:.3f} | {:.2f} | {:.3f}".format(*figures)
    print(f"| {name} | {cells} | {seconds:.0f} | {remark}", flush=True)


@partial(jax.jit, static_argnums=(0, 1))
def train(optimiser, epochs, key, training):
    def step(carry, rows):
        layers, state = carry
        slopes = jax.grad(loss)(layers, select(training, rows))
        updates, state = optimiser.update(slopes, state, layers)
        return (optax.apply_updates(layers, updates), state), None

    def epoch(carry, key):
        batches = jax.random.permutation(key, len(training.labels)).reshape(-1, BATCH_SIZE)
        return jax.lax.scan(step, carry, batches)

    start_key, order_key = jax.random.split(key)
    layers = initial_layers(start_key, HIDDEN)
    keys = jax.random.split(order_key, epochs)
    return jax.lax.scan(epoch, (layers, optimiser.init(layers)), keys)[0][0]


def timed(function, *arguments, **options):
    began = time.perf_counter()
    return jax.block_until_ready(function(*arguments, **options)), time.perf_counter() - began


def digit_model(seed):
    return eg.Model(
        normal_prior(PRIOR_SD),
        lambda p, row: jax.nn.log_softmax(logits(p, row.images[None]))[0, row.labels],
        initial_layers(jax.random.key(seed), HIDDEN),
    )


def ensemble(name, training, test, clothes):
    runs = [
        timed(train, OPTIMISERS[name], EPOCHS, jax.random.key(n), training) for n in range(MEMBERS)
    ]
    members = np.array([[probabilities(p, x) for x in (test.images, clothes)] for p, _ in runs])
    seconds = sum(seconds for _, seconds in runs)
    show(name, np.mean([scores(*each, test.labels) for each in members], 0), seconds / MEMBERS)
    show(f"{name}, ensemble of five", scores(*members.mean(0), test.labels), seconds)
    return seconds


def timed_fit(sampler, seed, training):
    options = {"sampler": sampler, "chains": 2, "draws": 25, "seed": seed, "progress": False}
    return timed(eg.sample, digit_model(seed), training, **options)


def bayesian(name, sampler, seed, training, test, clothes):
    fit, seconds = timed_fit(sampler, seed, training)
    means = (fit.predict(probabilities, x).mean((0, 1)) for x in (test.images, clothes))
    figures = scores(*means, test.labels)
    show(name, figures, seconds, f"{fit.verdict.reasons or 'ok'} {fit.verdict.notes[-1]}")
    return figures, seconds


def fit_cost(seed, training, test):
    fit, seconds = timed_fit(COLD, seed, training)
    wrong = fit.predict(probabilities, test.images).mean((0, 1)).argmax(1) != test.labels
    return {"ok": fit.verdict.ok, "error %": 100 * float(wrong.mean()), "seconds": seconds}


def step_cost(training):
    """From the difference that more steps make to a whole run, so that nothing is left out."""
    epochs, model, pairs = 4, digit_model(0), []
    steps = epochs * len(training.labels) // BATCH_SIZE

    def sampling(thin):
        options = {"chains": 1, "draws": 8, "warmup": 40, "thin": thin, "progress": False}
        return timed(eg.sample, model, training, sampler=COLD, **options)[1]

    for _ in range(4):
        adam = timed(train, OPTIMISERS["Adam"], epochs, jax.random.key(0), training)[1]
        pairs.append((adam, -sampling(10) + sampling(10 + steps // 8)))
    adam, ours = 1e6 * np.median(pairs[1:], axis=0) / steps
    return {"Adam's µs": adam, "µs": ours}


def beside_release(part, seeds, figures, unit, arguments):
    def measure(python, cores, seed):
        return cold([python, __file__, "--data", arguments.data, "--only-seed", seed, part], cores)

    runs = []
    for seed in range(seeds):
        for cores in arguments.cores:
            runs += in_turn(measure, arguments.release, cores=cores, seed=seed)
    print(compared(runs, "cores", figures, unit).round(2).to_string(), flush=True)


def beside_nuts():
    """A 1-20-20-1 tanh network at temperature 1, on data with a gap."""
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, 500) * rng.choice([-1, 1], 500)
    data = {"x": x, "y": np.sin(2 * x) + rng.normal(0, 0.2, len(x))}

    def mean(p, x):
        return jnp.tanh(jnp.tanh(x * p[0] + p[1]) @ p[2] + p[3]) @ p[4]

    model = eg.Model(
        normal_prior(1),
        lambda p, row: -0.5 * ((row["y"] - mean(p, row["x"])) / 0.2) ** 2,
        [eg.real(20), eg.real(20), eg.real(20, 20), eg.real(20), eg.real(20)],
    )
    grid = np.array([-4, -2.5, -1.5, 0, 1.5, 2.5, 4])
    ours = eg.sample(model, data, chains=2, draws=100, progress=False)
    init = jax.tree.map(lambda draws: draws[0, -1], ours.draws)
    options = {"chains": 1, "draws": 400, "warmup": 50, "init": init, "progress": False}
    exact = eg.sample(model, data, sampler=eg.nuts(0.0015), **options)
    print(f"x: {grid}; NUTS accepts {exact.stats['acceptance_rate'].mean():.2f}")
    for name, fit in {"default": ours, "NUTS": exact}.items():
        curves = fit.predict(jax.vmap(mean, (None, 0)), grid)
        cells = map("{:.2f} ± {:.3f}".format, curves.mean((0, 1)), curves.std((0, 1)))
        print(f"| {name} | {' | '.join(cells)} | {fit.cost.seconds:.0f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--data", type=Path, default="../shared/data")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2], help="for fit and step")
    parser.add_argument("--only-seed", type=int, help="run fit or step once, here, and print JSON")
    add_release_option(parser)
    arguments = parser.parse_args()
    if set(arguments.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    logging.getLogger("ergodica").setLevel(logging.ERROR)  # the step's short runs fail the verdict
    digits = (read_digits(arguments.data / "mnist", part) for part in ("train", "t10k"))
    if arguments.only_seed is not None:
        training, test = digits
        step = arguments.parts == ["step"]
        run = step_cost(training) if step else fit_cost(arguments.only_seed, training, test)
        print(json.dumps(run))
        return
    print(hardware())
    if "fit" in arguments.parts:
        figures = {"ok": "all", "error %": "mean"}
        beside_release("fit", arguments.seeds, figures, "seconds", arguments)
    if "step" in arguments.parts:
        beside_release("step", 1, {"Adam's µs": "median"}, "µs", arguments)
    if "nuts" in arguments.parts:
        beside_nuts()
    if not {"ensemble", "samplers"} & set(arguments.parts):
        return
    training, test = digits
    sets = (training, jax.device_get(test), read_digits(arguments.fashion, "t10k").images)
    print("| method | error % | log loss | calibration error % | AUROC | seconds |")
    if "ensemble" in arguments.parts:
        budget, seeds = ensemble("Adam", *sets), range(arguments.seeds)
        runs = [bayesian(f"SGHMC, T = 0.1, seed {seed}", COLD, seed, *sets) for seed in seeds]
        figures, seconds = (np.mean(column, axis=0) for column in zip(*runs, strict=True))
        show("SGHMC, T = 0.1", figures, seconds, f"{seconds / budget:.2f} times five Adam runs")
    if "samplers" in arguments.parts:
        ensemble("AdamW, cosine", *sets)
        for name, sampler in OTHER_SAMPLERS.items():
            bayesian(name, sampler, 0, *sets)


if __name__ == "__main__":
    main()
