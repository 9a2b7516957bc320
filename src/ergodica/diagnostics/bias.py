"""How wrong the draws are, measured by Stein's identities with full-data gradients.

R-hat and ESS cannot see that all chains agree on a wrong answer. But under the true posterior
E[∇U] = 0 and E[(θ − m)∇Uᵀ] = I. With the draws' own mean m, sds σ and covariance Σ, put
x = (θ − m)/σ and r = Σ∇U/σ − x. Then mean(r) estimates each mean's error in sd, and mean(x·r) each
variance's relative error. On a Gaussian r is nearly zero, so a few gradients are enough.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ergodica.diagnostics.moments import Moments
from ergodica.geometry.metrics import Dense
from ergodica.geometry.mixture import Mixture
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.batches import Weighted
from ergodica.posterior.protocol import LARGE_SAMPLE_A_PARAMETER, VAST_PROBES, Posterior

SCORED_DRAWS = 192
LARGE_SAMPLE = 2**17  # the fewest rows in the sample that replaces a vast table


class Estimate(NamedTuple):
    value: np.ndarray
    error: np.ndarray
    """The standard error."""

    @classmethod
    def mean_of(cls, terms: np.ndarray) -> "Estimate":
        return cls(terms.mean(0), terms.std(0, ddof=1) / np.sqrt(len(terms)))

    @property
    def at_least(self) -> np.ndarray:
        """A lower confidence bound on |value|: that less three standard errors.

        Two more are taken off for each tenfold past a thousand estimates, or the largest would
        exceed a limit by chance.
        """
        errors = 3 + 2 * np.log10(max(1, np.size(self.value) / 1000))
        return abs(self.value) - errors * self.error


class Bias(NamedTuple):
    """The estimated errors of the draws, for each coordinate of theta."""

    mean: Estimate
    """The mean's error, in sd."""
    sd: Estimate
    """The sd's relative error."""
    temperatures: np.ndarray
    """(θ − m)∇U/T at each scored draw. Its mean is the configurational temperature over T."""


def measure_bias(
    posterior: Posterior,
    theta: np.ndarray,
    weights: np.ndarray | None,
    temperature: float,
    fitted: Preconditioner | None = None,
    whole: Moments | None = None,
    gradients_at: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Bias:
    """The bias of draws with axes (chain, draw, coordinate).

    Each half of the chains is scored with m and Σ from the other. With both from the same draws,
    every sd would read about d/(2·ESS) too high. The identities hold for any Σ: a rough one only
    makes the estimates noisier.

    Args:
        fitted: the warm-up's metric. A low-rank one gives Σ, for which the draws are too few.
        whole: the whole run's moments, if `theta` is a small part of it. They give m and σ.
        gradients_at: the gradients at draws with these flat indices, if not the posterior's.
    """
    flat = theta.reshape(-1, theta.shape[-1])
    flat_weights = np.ones(len(flat)) if weights is None else weights.ravel().astype(float)
    middle = -(-len(flat) // 2)
    halves = [slice(0, middle), slice(middle, None)]
    count = min(SCORED_DRAWS, posterior.most_points) // 2
    scored = [half.start + _evenly(flat_weights[half], count) for half in halves]
    gradients_at = gradients_at or (lambda index: gradients_of_draws(posterior, flat[index]))
    slopes = -gradients_at(np.concatenate(scored)) / temperature
    terms = []
    for own, slope, other in zip(
        scored, np.split(slopes, [len(scored[0])]), halves[::-1], strict=True
    ):
        moments = whole or Moments.of(flat[other], flat_weights[other])
        variances = moments.squares / moments.weight
        if fitted is None or isinstance(fitted.factor, Dense):
            deviations, shares = flat[other] - moments.mean, flat_weights[other]
            deviations *= np.sqrt(variances / (shares @ deviations**2))  # for σ² on Σ's diagonal
            pull = (slope @ deviations.T * shares) @ deviations
        else:
            pull = slope @ fitted.factor @ fitted.factor.T * (variances / fitted.sds**2)
        sd = np.sqrt(variances)
        x = (flat[own] - moments.mean) / sd
        r = pull / sd - x
        terms.append((x, r, x * sd * slope))
    x, r, temperatures = map(np.concatenate, zip(*terms, strict=True))
    del terms, slopes, slope, pull  # each as large as these
    # As the slope of r on x, the estimate is free of the chance spread of the scored draws.
    stretch = (x * r).mean(0) / (x * x).mean(0)
    variance = Estimate.mean_of(stretch + x * (r - stretch * x) / (x * x).mean(0))
    ratio = np.sqrt(np.maximum(1 + variance.value, 0))
    # The error is that of a straight line from 1 to the ratio, which is what a test of 1 needs.
    mean, spread = Estimate.mean_of(r), Estimate(ratio - 1, variance.error / (1 + ratio))
    if whole:  # among so many coordinates, Monte Carlo error alone would put some 0.1 sd off
        chance = whole.squared_weight**0.5 / whole.weight
        mean = mean._replace(error=np.hypot(mean.error, chance))
        spread = spread._replace(error=np.hypot(spread.error, chance / 2**0.5))
    return Bias(mean, spread, temperatures)


def measure_bias_within_modes(
    posterior: Posterior, theta: np.ndarray, modes: np.ndarray, mixture: Mixture
) -> Bias:
    """The bias of draws within their own `modes`, after all are mapped to the first mode.

    The identities hold within each mode. Over all the draws as they lie, the distance between the
    modes would swamp any error.
    """
    flat, modes = theta.reshape(-1, theta.shape[-1]), modes.ravel()

    def gradients_at(index: np.ndarray) -> np.ndarray:
        _, slopes = mixture.log_membership(flat[index], modes[index])
        gradients = gradients_of_draws(posterior, flat[index]) + slopes
        return mixture.pull_back(gradients, modes[index]) @ mixture.inverses[0]

    carried = mixture.carried(flat, modes, np.zeros_like(modes)).reshape(theta.shape)
    return measure_bias(posterior, carried, None, 1.0, gradients_at=gradients_at)


def gradients_of_draws(posterior: Posterior, thetas: np.ndarray) -> np.ndarray:
    """The log density's gradients: on all rows, or on a vast table estimated from a large sample.

    The sample estimates only their change from the draws' mean. It is chosen by influence at
    these very draws, so it holds any rows that the walkers' own batches missed.
    """
    if not posterior.is_vast:
        return posterior.gradients(thetas)
    centre, rng = thetas.mean(0, dtype=float), np.random.default_rng(0)
    scores = posterior.influence(centre, rng.choice(thetas, VAST_PROBES) - centre)
    size = max(LARGE_SAMPLE, LARGE_SAMPLE_A_PARAMETER * posterior.dimension)
    rows = posterior.select(*Weighted(scores, size, posterior.table.processes).one(rng))
    offset = posterior.evaluate(centre)[1] - posterior.evaluate(centre, rows)[1]
    return posterior.gradients(thetas, rows) + offset


def _evenly(weights: np.ndarray, count: int) -> np.ndarray:
    """Indices spread evenly by weight, and no more of them than there are draws."""
    count = min(count, len(weights))
    return np.searchsorted(weights.cumsum(), (np.arange(count) + 0.5) / count * weights.sum())
