"""BlackJAX's HMC on all rows, and its SGHMC with control variates, both whitened at the mode."""

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.sgmcmc import diffusions
from blackjax.sgmcmc.gradients import control_variates, grad_estimator

from race import by_hand, forms

HMC = {"chains": 32, "steps": 4, "warmup": 4}
SGHMC = {
    "flights_logistic": {"step_size": 0.2, "batch_size": 16384},
    "covertype_logistic": {"step_size": 0.2, "batch_size": 4096},
    "bike_negbinomial": {"step_size": 0.2, "batch_size": 4096},
}


def hmc(entry):
    """The chains share one matrix product. In whitened coordinates a quarter turn is about 1.6."""
    posterior, (chains, steps, warmup) = entry.posterior, entry.settled(HMC).values()
    density, log_density = forms.sparse_density(posterior), forms.Whitened(posterior)

    @jax.jit
    def begin(z, given):
        return jax.vmap(lambda z: blackjax.hmc.init(z, lambda z: log_density(z, *given)))(z)

    @jax.jit
    def advance(key, states, given):
        key, jitter, move = jax.random.split(key, 3)
        step_size = jax.random.uniform(jitter, minval=1.4, maxval=2.0) / steps
        ones = jnp.ones(density.dimension)
        kernel = blackjax.hmc(lambda z: log_density(z, *given), step_size, ones, steps)
        states, info = jax.vmap(kernel.step)(jax.random.split(move, chains), states)
        return key, states, info.acceptance_rate

    def run():
        mode, root = by_hand.laplace(density)
        given, key = log_density.arguments(mode, root), jax.random.key(entry.seed)
        start = np.random.default_rng(entry.seed).normal(size=(chains, len(mode)))
        states, accepted = begin(start, given), []
        while True:
            key, states, acceptance = advance(key, states, given)
            accepted.append(np.mean(np.asarray(acceptance), dtype=float))
            entry.notes["acceptance"] = round(sum(accepted) / len(accepted), 2)
            theta = mode + np.asarray(states.position) @ root.T
            yield forms.constrained(posterior, theta) if len(accepted) > warmup else []

    return run()


def sghmc(entry):
    """BlackJAX's SGHMC step, in a loop of our own.

    `blackjax.sghmc` keeps one batch for a whole trajectory, and takes gradients before the move.
    A fresh batch at each step, and a gradient after the move, both lessen the bias.
    """
    posterior, settings = entry.posterior, entry.settled(SGHMC[entry.name])
    density, data = forms.sparse_density(posterior), jax.device_put(posterior.data)
    step_size, rows = settings["step_size"], len(data["y"])
    estimator = jax.jit(grad_estimator(*forms.in_jax(posterior), rows))
    integrator = diffusions.sghmc(alpha=1.0)

    def run():
        mode, root = by_hand.laplace(density)
        gradient = control_variates(estimator, jax.device_put(mode), data)

        @jax.jit
        def advance(key, state, data):
            def step(state, key):
                (z, momentum), (pick, move) = state, jax.random.split(key)
                index = jax.random.randint(pick, (settings["batch_size"],), 0, rows)
                batch = jax.tree.map(lambda column: column[index], data)
                force = gradient(mode + root @ (z + step_size * momentum), batch) @ root
                return integrator(move, z, momentum, force, step_size), z

            keys = jax.random.split(key, 201)
            return keys[0], *jax.lax.scan(step, state, keys[1:])

        key, state = jax.random.key(entry.seed), (np.zeros(len(mode), np.float32),) * 2
        key, state, _ = advance(key, state, data)
        while True:
            key, state, block = advance(key, state, data)
            yield forms.constrained(posterior, mode + np.asarray(block[::4]) @ root.T)

    return run()
