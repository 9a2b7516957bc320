"""An exact sampler's step size, from its acceptance rate."""

from dataclasses import replace

import numpy as np

from ergodica.chains.chains import Chains
from ergodica.chains.setup import Setup
from ergodica.posterior.protocol import Posterior
from ergodica.warmup.budget import most_gradients

ACCEPTANCE = (0.85, 0.95, 0.99)  # the target rate, for each degree of caution
BURST, MOST_BURSTS = 16, 60  # a burst's proposals, over all the walkers
TRIAL_DRAWS = 512  # the trial may cost as many gradients as this many draws may


def step_for_acceptance(
    posterior: Posterior, setup: Setup, theta: np.ndarray, caution: int, rng: np.random.Generator
) -> tuple[float, np.ndarray]:
    """The step size that gives the target acceptance rate, and the walkers' final theta.

    This is stochastic approximation whose gain falls only when the error changes sign (Kesten
    1958), so a start that is wrong by orders of magnitude costs a few bursts.
    """
    seed, target = int(rng.integers(2**62)), ACCEPTANCE[min(caution, len(ACCEPTANCE) - 1)]
    size, crossings, last_error = float(np.asarray(setup.sampler.step_size)), 0, 0.0
    chains, steps = Chains(posterior, setup, seed, theta), 1 + np.arange(-(-BURST // len(theta)))
    left = TRIAL_DRAWS * most_gradients(posterior)
    for _ in range(MOST_BURSTS):
        chains.sampler = replace(setup.sampler, step_size=size)
        burst = list(chains.run(chains.steps + steps))
        left -= sum(draws.stats["passes"].sum() for draws in burst)
        error = np.hstack([draws.stats["acceptance_rate"] for draws in burst]).mean() - target
        crossings += error * last_error < 0
        size, last_error = size * float(np.exp(2 * error / (1 + crossings) ** 0.6)), error
        if crossings == 8 or left < 0 or chains.failure:
            break
    return size, chains.theta
