"""Rivals and references for a model written in NumPyro."""

from functools import partial

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer import MCMC, NUTS, init_to_value
from numpyro.infer.util import initialize_model
from scipy import optimize, special, stats


def nuts(model, *arguments, seed, chains=4, warmup=1000, draws=1000, **options):
    """Draws by name, with axes (chain, draw, ...). `options` go to `numpyro.infer.NUTS`."""
    run = MCMC(
        NUTS(model, **options),
        num_warmup=warmup,
        num_samples=draws,
        num_chains=chains,
        chain_method=lambda chain: partial(jax.lax.map, chain),  # one after another, compiled once
        progress_bar=False,
    )
    run.run(jax.random.key(seed), *arguments)
    return jax.device_get(run.get_samples(group_by_chain=True))


def importance_sample(model, *arguments, near, draws=1024):
    """Weighted draws around the mode `near` these values, and their weights, in float64.

    The proposal is Laplace's approximation, a tenth wider, at Sobol's points.
    """
    with jax.enable_x64(True):
        start, energy, constrain, _ = initialize_model(
            jax.random.key(0), model, model_args=arguments, init_strategy=init_to_value(values=near)
        )
        theta, unravel = ravel_pytree(start.z)

        def potential(theta):
            return energy(unravel(theta))

        slope = jax.jit(jax.value_and_grad(potential))
        mode = optimize.minimize(slope, theta, jac=True, method="BFGS").x
        root = 1.1 * np.linalg.cholesky(np.linalg.inv(jax.jit(jax.hessian(potential))(mode)))
        z = stats.qmc.MultivariateNormalQMC(0 * mode, seed=0).random(draws)
        points = mode + z @ root.T
        weights = special.softmax(np.sum(z**2, axis=1) / 2 - jax.lax.map(potential, points))
        if (size := 1 / (weights @ weights)) < draws / 2:
            raise RuntimeError(f"The weights leave only {size:.0f} effective draws.")
        values = jax.vmap(lambda theta: constrain(unravel(theta)))(points)
        return {name: np.asarray(x)[None] for name, x in values.items()}, weights
