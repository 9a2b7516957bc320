"""What a recipe costs: time a gradient beside BlackJAX's hand-written SGLD and SGHMC.

Both libraries run one float32 chain on a normal under `jax.lax.scan`, on one core. The gradient
is nearly free, so the figures are the samplers' own cost.
"""

import time

import arguments
import blackjax
import jax
import jax.numpy as jnp
import manual
from processes import apart

import ergodica as eg

STEP, INNER_STEPS, ROUNDS = 0.01, 10, 9
gradient = jax.grad(lambda x: -0.5 * jnp.sum(x**2))


def ours(sampler):
    def step(state, key):
        return sampler.step(key, state, gradient(state.position))[0], None

    def run(key, x, gradients):
        last, _ = jax.lax.scan(step, sampler.init(key, x), jax.random.split(key, gradients))
        return last.position

    return run


def theirs(algorithm, gradients_a_step):
    def step(x, key):
        return algorithm.step(key, x, None, STEP), None

    def run(key, x, gradients):
        return jax.lax.scan(step, x, jax.random.split(key, gradients // gradients_a_step))[0]

    return run


def estimator(x, batch):
    return gradient(x)


RUNS = {
    "SGLD": ours(eg.sgld(STEP)),
    "BlackJAX SGLD": theirs(blackjax.sgld(estimator), 1),
    "SGHMC": ours(eg.sghmc(STEP)),
    "BlackJAX SGHMC": theirs(blackjax.sghmc(estimator, INNER_STEPS), INNER_STEPS),
    "SGRLD, elementwise": ours(eg.sgrld(STEP, metric=lambda x: eg.elementwise(1 + x**2))),
}


def microseconds(dimension):
    """The quickest of several rounds, in which the samplers take turns."""
    gradients = INNER_STEPS * max(3, 200_000 // (dimension + 200))
    given = (jax.random.key(0), jnp.zeros(dimension))
    compiled = {
        name: jax.jit(run, static_argnums=2).lower(*given, gradients).compile()
        for name, run in RUNS.items()
    }
    times = {name: [] for name in compiled}
    for _ in range(ROUNDS):
        for name, run in compiled.items():
            began = time.perf_counter()
            run(*given).block_until_ready()
            times[name].append(1e6 * (time.perf_counter() - began) / gradients)
    return {name: min(rounds) for name, rounds in times.items()}


def main():
    sizes = arguments.parse(__doc__, ["10", "1000", "100000"]).names
    times = {f"{int(size):,} parameters": apart(microseconds, int(size)) for size in sizes}
    rows = [{"sampler": name} | {size: times[size][name] for size in times} for name in RUNS]
    manual.write("recipes", rows, manual.machine("blackjax"))


if __name__ == "__main__":
    main()
