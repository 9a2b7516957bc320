"""What families of counts share, with the quantiles of binomial and Poisson counts."""

from abc import abstractmethod
from math import inf
from typing import NamedTuple

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array
from ergodica.families.family import OF_POSITIVE_MEANS, Aux
from ergodica.families.known import Known
from ergodica.families.numeric import NumericFamily
from ergodica.families.row_subsets import on_cells
from ergodica.families.scales import ObservedResponse, Scale, of_counts
from ergodica.families.special import poisson_peak

SUMMED_BELOW = 8.0  # the variance up to which a count's quantile is found by adding probabilities
MOST_PROBES = 106  # in a search among all the whole numbers of float64


class CountNoise(NamedTuple):
    """The random numbers behind a simulated count."""

    uniform: np.ndarray
    normal: np.ndarray
    """The normal quantile of `uniform`."""
    spread: Array
    """The variable that the family mixes over, such as the negative binomial's gamma."""

    @classmethod
    def of(cls, uniform: np.ndarray, spread: Array = 1.0) -> "CountNoise":
        return cls(uniform, special.ndtri(uniform), spread)

    def poisson(self, mean: np.ndarray) -> np.ndarray:
        return count_quantile(self.uniform, self.normal, mean, 0.0, -mean)

    def binomial(self, trials: Array, chance: np.ndarray) -> np.ndarray:
        """Binomial counts. The quantile is taken of the rarer outcome, for accuracy."""
        flipped, share = chance > 0.5, np.minimum(chance, 1 - chance)
        uniform = np.where(flipped, 1 - self.uniform, self.uniform)
        normal = np.where(flipped, -self.normal, self.normal)
        count = count_quantile(uniform, normal, trials * share, share, trials * np.log1p(-share))
        return abs(trials * flipped - np.minimum(count, trials))


class CountFamily(NumericFamily):
    def support(self, known: Known) -> tuple[Array, Array]:
        return -1.0, known.trials if self.has_trials else inf

    def quantile(self, log_odds: np.ndarray, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        """The quantile, found by doubling steps from the lower bound and then by bisection."""
        log_odds, low = np.broadcast_arrays(log_odds, np.maximum(known.lb, -1) + 0 * eta[0])
        low, high = low.copy(), np.full(low.shape, inf)
        for step in 2.0 ** np.arange(MOST_PROBES):
            if not (going := high - low > 1).any():
                break
            probe = np.minimum(low[going] + step, np.floor((low[going] + high[going]) / 2))
            found = self.log_odds(probe[:, None], *on_cells(going, known, eta, aux))
            is_short = found[:, 0] < log_odds[going]
            low[going] = np.where(is_short, probe, low[going])
            high[going] = np.where(is_short, high[going], probe)
        return high


class PoissonMixture(CountFamily):
    """y ~ Poisson(exp(η) × spread), where the spread has a mean of 1."""

    response, links = "counts", OF_POSITIVE_MEANS

    @abstractmethod
    def log_zero(self, eta: Array, aux: Aux) -> Array:
        """log P(Y = 0), accurate however near 0 it is."""

    @abstractmethod
    def linearised_zero(self, eta: np.ndarray, aux: Aux) -> list[np.ndarray]:
        """`log_zero`, and each row's derivatives of it in `eta` and in each of log `aux`."""

    @abstractmethod
    def mean_after_first(self, log_none: np.ndarray, eta: np.ndarray, aux: Aux) -> np.ndarray:
        """The expected number of events after the first, in a Poisson process over unit time.

        The wait for the first had the log survival probability `log_none`. The mean is multiplied
        by the `spread` of `noise` with `seen=1`.
        """

    def log_constant(self, y: Array, known: Known) -> Array:
        return poisson_peak(y)

    def scale(self, observed: ObservedResponse) -> Scale:
        return of_counts(observed)

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return np.exp(eta[0])

    def noise(self, uniforms: np.ndarray, aux: Aux, seen: int = 0) -> CountNoise:
        """The noise, given that `seen` events have already happened."""
        return CountNoise.of(uniforms[0])

    def respond(self, noise: CountNoise, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return noise.poisson(np.exp(eta[0]) * noise.spread)


def count_quantile(
    uniform: np.ndarray,
    normal: np.ndarray,
    mean: np.ndarray,
    share: np.ndarray | float,
    log_none: np.ndarray,
) -> np.ndarray:
    """The quantile of a binomial count whose trials succeed with chance `share`: at 0, a Poisson's.

    Wide distributions take the Cornish-Fisher expansion, whose error is a few hundredths of a
    count before rounding.
    """
    rest = 1 - share
    sd = np.sqrt(np.maximum(mean * rest, SUMMED_BELOW))
    skew = (2 + 2 * share + (rest - share) * normal**2) / 6
    tails = normal * (14 * share * rest - 2 - (1 + 2 * share * rest) * normal**2) / 72
    counts = np.maximum(np.floor(mean + sd * normal + skew + tails / sd), 0)
    if (narrow := mean * rest < SUMMED_BELOW).any():
        arrays = (uniform, mean / rest, share / rest, log_none)
        counts[narrow] = _summed(*(np.broadcast_to(a, mean.shape)[narrow] for a in arrays))
    return counts


def _summed(
    uniform: np.ndarray, growth: np.ndarray, odds: np.ndarray, log_none: np.ndarray
) -> np.ndarray:
    """The quantile by adding up probabilities: P(k + 1) = P(k) (growth − k odds) / (k + 1)."""
    growth, odds, term = growth.astype("f4"), odds.astype("f4"), np.exp(log_none.astype("f4"))
    left, counts = uniform.astype("f4") * np.float32(1 - 1e-5), np.zeros(len(term), np.uint8)
    for k in range(100):
        left -= term
        if not (more := left > 0).any():
            break
        counts += more
        term *= np.maximum(growth - k * odds, 0) / (k + 1)
    return counts
