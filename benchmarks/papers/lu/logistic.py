"""Figure 4: logistic regression against step size, with step × speed limit held fixed."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit

import ergodica as eg
from papers.lu.shared import chain, discrepancy, keys

ROWS, BATCH, BURN_IN, CHAINS = 500, 100, 1000, 5
EXACT_DRAWS, NOISY_DRAWS = 200, 1000
WEIGHTS = np.array([1.0, -1.0, 0.5])
REACH = 0.05
STEPS = np.array([5e-4, 1e-3, 3e-3, 6e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0])

SAMPLERS = {
    "HMC": eg.hmc,
    "relativistic HMC": lambda step: eg.relativistic_hmc(step, speed_limit=REACH / step),
    "SGHMC": eg.sghmc,
    "relativistic SGHMC": lambda step: eg.relativistic_sghmc(step, speed_limit=REACH / step),
    "SGNHT": eg.sgnht,
    "relativistic SGNHT": lambda step: eg.relativistic_sgnht(step, speed_limit=REACH / step),
}

MODEL = eg.Model(
    log_prior=lambda weights: -jnp.sum(weights**2) / 2,
    log_likelihood=lambda weights, row: jax.nn.log_sigmoid(row["sign"] * (row["x"] @ weights)),
    params=eg.real(len(WEIGHTS)),
)


def simulate(rng):
    x = rng.normal(size=(ROWS, len(WEIGHTS)))
    return {"x": x, "sign": np.where(rng.random(ROWS) < expit(x @ WEIGHTS), 1.0, -1.0)}


def log_density(weights, rows):
    likelihoods = jax.vmap(MODEL.log_likelihood, (None, 0))(weights, rows)
    return MODEL.log_prior(weights) + ROWS * likelihoods.mean()


def sweep(build, data, batches):
    """Draws as (step size, chain, draw, coordinate)."""

    def one(step, key, batches, data):
        def gradient(key, weights, count):
            return jax.grad(log_density)(weights, jax.tree.map(lambda c: c[batches[count]], data))

        sampler, start = build(step), jnp.zeros(len(WEIGHTS))
        length = BURN_IN + (EXACT_DRAWS if sampler.exact else NOISY_DRAWS)
        return chain(sampler, key, start, length, lambda w: log_density(w, data), gradient)[
            BURN_IN:
        ]

    run = jax.vmap(jax.vmap(one, (None, 0, 0, None)), (0, None, None, None))
    return np.asarray(jax.jit(run)(STEPS, keys(CHAINS), batches, data))


def run():
    """For each sampler, the median over chains of the discrepancy at each step size."""
    rng = np.random.default_rng(0)
    data = simulate(rng)
    batches = rng.random((CHAINS, BURN_IN + NOISY_DRAWS, ROWS)).argsort()[..., :BATCH]

    def median(chains):
        return np.median([discrepancy(draws[None], MODEL, data) for draws in chains])

    return {
        name: np.array([median(chains) for chains in sweep(build, data, batches)])
        for name, build in SAMPLERS.items()
    }
