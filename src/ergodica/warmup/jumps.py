"""Setting up and tuning the sampler that jumps between modes."""

from dataclasses import replace

import numpy as np

from ergodica.chains.numpy_driver import NumpyDriver
from ergodica.chains.setup import Setup
from ergodica.geometry.mixture import Mixture
from ergodica.posterior.protocol import Posterior
from ergodica.samplers.jumping import JumpingHMC
from ergodica.warmup.acceptance import step_for_acceptance
from ergodica.warmup.metric import refit
from ergodica.warmup.newton import Mode
from ergodica.warmup.strategy import Request

MOST_MODES = 32
MOST_BYTES = 2**24  # in a table that every step reads whole
WORST_FIT = 5  # in nats: how far a typical draw from Laplace's approximation may fall short
FEWEST_DRAWS, MOST_DRAWS = 32, 384  # from which a mode's whitening is refitted


def mixture_for_jumps(
    request: Request, modes: list[Mode], shares: np.ndarray, rng: np.random.Generator
) -> Mixture | None:
    """Laplace's approximation of each mode, if the default sampler can jump between them.

    Where the largest is nothing like its approximation, as on a curved ridge, the modes say little
    of where the mass is, and jumps would be refused.
    """
    posterior, table = request.posterior, request.posterior.table
    if request.sampler or request.is_noisy or not 1 < len(modes) <= MOST_MODES:
        return None
    if posterior.pass_cost * table.row_bytes > MOST_BYTES:
        return None
    z = rng.normal(size=(posterior.points_at_once, posterior.dimension))
    z[0] = 0
    heights = posterior.evaluate(modes[0].preconditioner.theta(z))[0] + np.sum(z**2, axis=1) / 2
    if not heights[0] - np.median(np.nan_to_num(heights, nan=-np.inf)) < WORST_FIT:
        return None
    return Mixture.of([mode.preconditioner for mode in modes], shares)


def spread_over(
    posterior: Posterior, mixture: Mixture, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Starts for `count` walkers: one in each mode, and the rest by the modes' shares."""
    each = np.arange(len(mixture.shares))
    mode = rng.permutation(np.hstack([each, rng.choice(each, count, p=mixture.shares)])[:count])
    offsets = mixture.offset(rng.normal(size=(count, posterior.dimension)), mode)
    is_finite = np.isfinite(posterior.gradients(mixture.origins[mode] + offsets)).all(1)
    return mixture.origins[mode] + offsets * is_finite[:, None]


def refitted_mixture(
    posterior: Posterior, mixture: Mixture, theta: np.ndarray, rng: np.random.Generator
) -> Mixture:
    """The mixture with each mode's metric refitted to its draws, and shares nearer to theirs."""
    theta = np.concatenate(theta).astype(float)
    modes, parts = mixture.draw_modes(theta, rng), mixture.parts
    for number, part in enumerate(parts):
        if len(own := theta[modes == number]) >= FEWEST_DRAWS:
            own = own[:: -(-len(own) // MOST_DRAWS)]
            _, slopes = mixture.log_membership(own, np.full(len(own), number))
            parts[number] = refit(part, own[None], (posterior.gradients(own) + slopes)[None])
    seen = np.bincount(modes, minlength=len(parts)) / len(modes)
    return Mixture.of(parts, (mixture.shares + 3 * seen) / 4)


def tuned_for_jumps(
    posterior: Posterior,
    sampler: JumpingHMC,
    theta: np.ndarray,
    caution: int,
    rng: np.random.Generator,
) -> tuple[Setup, np.ndarray]:
    """The sampler's setup with a tuned step size, and the walkers' theta after the trial."""
    trial = Setup(replace(sampler, step_size=posterior.dimension**-0.25), NumpyDriver)
    step, theta = step_for_acceptance(posterior, trial, theta, caution, rng)
    return replace(trial, sampler=replace(sampler, step_size=step)), theta
