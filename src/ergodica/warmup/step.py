"""Choosing the step size, and with it the batch size."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np

from ergodica.chains.chains import Chains, Setup
from ergodica.errors import SettingError
from ergodica.gradients.posterior import Posterior
from ergodica.integrators.splitting import splitting_obstacle
from ergodica.recipe.recipe import Variables
from ergodica.samplers.dynamics import Dynamics

# Step × fastest rate, for a bias of about 2% in a variance. A first-order scheme errs by half
# that product, and a symplectic one by a quarter of its square. A splitting is exact on a Gaussian.
FIRST_ORDER, SYMPLECTIC, SPLITTING, SPLITTING_WITH_STATE = 0.04, 0.25, 0.6, 0.3

# The share of the heat that gradient noise may bring. Where its measured variance is taken out of
# the injected noise, about a fifth of it remains as error.
HEATING, CORRECTED_HEATING = 0.025, 0.06


def with_integrator(sampler: Dynamics, z: Variables) -> Dynamics:
    best = "symplectic" if splitting_obstacle(sampler.recipe, z) else "splitting"
    return replace(sampler, integrator=sampler.integrator or best)


def step_times_rate(sampler: Dynamics, z: Variables) -> float:
    reads = sampler.recipe.reads(z)
    if sampler.integrator == "splitting":
        return SPLITTING_WITH_STATE if any(reads.values()) else SPLITTING
    staggered = all(entry.row != entry.column or entry.row != "theta" for entry in reads)
    second_order = sampler.integrator == "symplectic" and staggered and not any(reads.values())
    return SYMPLECTIC if second_order else FIRST_ORDER


def absorbs_noise(sampler: Dynamics, z: Variables) -> bool:
    """Whether a constant `noise_estimate` can be taken out of the sampler's injected noise."""
    trial = replace(sampler, step_size=1.0, noise_estimate=1.0, noise_from_batch=False)
    try:
        jax.eval_shape(lambda z: trial.at(jnp.int32(0), z["theta"]).noise_rates(z), z)
    except SettingError:
        return False
    return not any("theta" in names for names in sampler.recipe.reads(z).values())


def step_for_acceptance(
    posterior: Posterior, setup: Setup, theta: np.ndarray, seed: int, target: float
) -> tuple[float, np.ndarray]:
    """An exact sampler's step for a mean acceptance rate, and where the trial left the chains.

    This is stochastic approximation whose gain falls only when the error changes sign (Kesten
    1958), so a start that is wrong by orders of magnitude costs a few bursts.
    """
    chains = Chains(posterior, setup, seed, theta)
    size, crossings, last_error = float(np.asarray(setup.sampler.step_size)), 0, 0.0
    for _ in range(60):
        chains.setup = replace(setup, sampler=replace(setup.sampler, step_size=size))
        burst = chains.run(chains.steps + np.arange(1, 5))
        error = np.hstack([draws.stats["acceptance_rate"] for draws in burst]).mean() - target
        crossings += error * last_error < 0
        size, last_error = size * float(np.exp(2 * error / (1 + crossings) ** 0.6)), error
        if crossings == 8 or chains.failure:
            break
    return size, chains.theta
