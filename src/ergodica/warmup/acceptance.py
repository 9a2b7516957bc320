"""An exact sampler's step size, from its acceptance rate."""

from dataclasses import replace

import numpy as np

from ergodica.chains.chains import Chains
from ergodica.chains.setup import Setup
from ergodica.posterior.protocol import Posterior
from ergodica.warmup.work import most_gradients

BURST = 16  # proposals, over all the walkers
MOST_BURSTS, WORTH = 60, 512  # and in all, the gradients of so many of the dearest draws


def step_for_acceptance(
    posterior: Posterior, setup: Setup, theta: np.ndarray, seed: int, target: float
) -> tuple[float, np.ndarray]:
    """An exact sampler's step for a mean acceptance rate, and where the trial left the walkers.

    This is stochastic approximation whose gain falls only when the error changes sign (Kesten
    1958), so a start that is wrong by orders of magnitude costs a few bursts.
    """
    size, crossings, last_error = float(np.asarray(setup.sampler.step_size)), 0, 0.0
    chains, steps = Chains(posterior, setup, seed, theta), 1 + np.arange(-(-BURST // len(theta)))
    left = WORTH * most_gradients(posterior)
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
