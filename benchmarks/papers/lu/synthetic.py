"""Figures 1 to 3: Newtonian and relativistic HMC on the banana and the mixtures."""

from functools import partial

import jax
import numpy as np

import ergodica as eg
from papers.lu.shared import chain, discrepancy, effective_size, keys, share_moved
from papers.lu.targets import TARGETS

CHAINS, DRAWS, SCORED, BINS = 8, 4000, 1000, 40
BLOCK = 16  # settings in one call, so that every sweep shares a compilation
REACH = 4.0  # step × speed limit, in figure 3
SPEED_LIMIT = 0.63  # in figure 2

STEPS = {name: np.linspace(0, 0.8 if name == "Banana" else 8, 33)[1:] for name in TARGETS}
GRIDS = {
    "Banana": (np.linspace(0.1, 0.8, 8), np.array([1, 4, 30, 150])),
    "GMM1": (np.linspace(0.5, 4, 8), np.linspace(1, 8, 8)),
}
MASSES = np.geomspace(0.1, 10, 16)


@partial(jax.jit, static_argnums=0)
def _block(build, target, starts, settings):
    def one(setting, key, start):
        sampler = build(**setting, steps=target.leapfrog_steps)
        return chain(sampler, key, start, DRAWS, target.log_density)

    return jax.vmap(lambda setting: jax.vmap(partial(one, setting))(keys(CHAINS), starts))(settings)


def sweep(build, target, **settings):
    """Yield the draws, as (chain, draw, coordinate), for each entry of the broadcast settings."""
    starts = target.draw(np.random.default_rng(0), CHAINS)
    columns = np.reshape(np.broadcast_arrays(*settings.values()), (len(settings), -1, BLOCK))
    for block in columns.swapaxes(0, 1):
        yield from np.asarray(
            _block(build, target, starts, dict(zip(settings, block, strict=True)))
        )


def relativistic_sweep(target, steps, reach, mass=1.0):
    return sweep(eg.relativistic_hmc, target, step_size=steps, speed_limit=reach / steps, mass=mass)


def histogram_error(draws, edges):
    """The total variation distance over bins of equal probability, for the worst coordinate."""
    columns = draws.reshape(-1, draws.shape[-1]).T
    bins = [np.searchsorted(cuts, column) for cuts, column in zip(edges.T, columns, strict=True)]
    return max(abs(np.bincount(b, minlength=BINS) / len(b) - 1 / BINS).sum() / 2 for b in bins)


def against_step(name):
    """Figure 3. For each sampler, each score at each step size."""
    target, steps = TARGETS[name], STEPS[name]
    exact = target.draw(np.random.default_rng(1), 10**6)
    edges = np.quantile(exact, np.arange(1, BINS) / BINS, axis=0)
    density = eg.Density(target.log_density, eg.real(exact.shape[1]))

    def scores(runs):
        rows = [
            {
                "ess": effective_size(draws),
                "histogram": histogram_error(draws, edges),
                "stein": discrepancy(draws[:, :: CHAINS * DRAWS // SCORED], density),
                "moved": share_moved(draws),
            }
            for draws in runs
        ]
        return {score: np.array([row[score] for row in rows]) for score in rows[0]}

    return {
        "Newtonian": scores(sweep(eg.hmc, target, step_size=steps)),
        "relativistic": scores(relativistic_sweep(target, steps, REACH)),
    }


def against_step_and_reach(name):
    """Figure 1. The effective sample size, as (reach, step)."""
    steps, reaches = GRIDS[name]
    runs = relativistic_sweep(TARGETS[name], steps[None, :], reaches[:, None])
    return np.reshape([effective_size(draws) for draws in runs], (len(reaches), len(steps)))


def against_mass():
    """Figure 2, at the step where step × speed limit is figure 3's."""
    runs = relativistic_sweep(TARGETS["GMM1"], REACH / SPEED_LIMIT, REACH, MASSES)
    return np.array([effective_size(draws) for draws in runs])


def run():
    return {
        "step": {name: against_step(name) for name in TARGETS},
        "reach": {name: against_step_and_reach(name) for name in GRIDS},
        "mass": against_mass(),
    }
