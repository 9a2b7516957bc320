"""Families whose responses are numbers. Their predictive intervals come from simulation.

A simulation is a function of uniform numbers, so stratified ones can stand in for random ones.
"""

from abc import abstractmethod
from math import inf, isinf
from typing import Any

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace
from ergodica.families.family import Aux, Family, Summary
from ergodica.families.known import Known
from ergodica.families.special import log_sigmoid, sigmoid
from ergodica.families.tails import between_slopes, log_between

TAIL_SIMULATIONS = 100  # how many lie beyond each end of an interval
FEWEST_SIMULATIONS, MOST_SIMULATIONS = 2_000, 100_000
INSIDE = 0.5  # a response at which every family's functions are finite
STEP = 1e-6  # of a finite difference in float64, which then has about as many digits as float32


class NumericFamily(Family):
    """A family whose response is a number.

    Censoring and truncation use `log_mass`, `mass_slopes` and the two `truncated_` methods. Those
    follow from `inner_log_odds`, `quantile` and `size_biased`, which a family supplies.
    """

    has_cdf = True

    @abstractmethod
    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray: ...

    def support(self, known: Known) -> tuple[Array, Array]:
        """The largest value at which the distribution function is 0, and the least with 1."""
        return 0.0, inf

    def log_odds(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        """The log odds of P(Y ≤ y), in NumPy or JAX. For counts, y is a whole number."""
        xp, (inside, safe, limit) = namespace(eta), self._placed(y, known, eta)
        if (isinstance(y, float) and isinf(y)) or (xp is np and not inside.any()):
            return limit
        return xp.where(inside, self.inner_log_odds(safe, known, eta, aux).astype(eta.dtype), limit)

    def linearised(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> list[np.ndarray]:
        """`log_odds`, and each row's derivatives of it in `eta` and in each of log `aux`."""
        inside, safe, limit = self._placed(y, known, eta)
        limits = [limit, *[np.zeros_like(limit)] * (1 + len(aux))]
        if not inside.any():
            return limits
        found = [
            x.astype(eta.dtype, copy=False) for x in self.inner_linearised(safe, known, eta, aux)
        ]
        pairs = zip(found, limits, strict=True)
        return found if inside.all() else [np.where(inside, *pair) for pair in pairs]

    def inner_log_odds(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        """`log_odds` strictly inside the `support`."""
        raise NotImplementedError

    def inner_linearised(
        self, y: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
    ) -> list[np.ndarray]:
        """`linearised` strictly inside the `support`. By default it takes differences."""
        y, eta, aux = y.astype(float), eta.astype(float), [own.astype(float) for own in aux]
        points = [(eta, aux), (eta + STEP, aux)]
        points += [(eta, [*aux[:i], x * np.exp(STEP), *aux[i + 1 :]]) for i, x in enumerate(aux)]
        here, *moved = (self.inner_log_odds(y, known, *point) for point in points)
        return [here, *((there - here) / STEP for there in moved)]

    def quantile(self, log_odds: np.ndarray, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        """The least y with at least these `log_odds`."""
        raise NotImplementedError

    def size_biased(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        """`log_odds` of the size-biased distribution, whose density is proportional to y f(y)."""
        raise NotImplementedError

    def log_mass(self, low: Array, high: Array, known: Known, eta: Array, aux: Aux) -> Array:
        """log P(low < Y ≤ high), in NumPy or JAX."""
        return log_between(*(self.log_odds(y, known, eta, aux) for y in (low, high)))

    def mass_slopes(
        self, low: Array, high: Array, known: Known, eta: np.ndarray, aux: Aux
    ) -> list[np.ndarray]:
        """Each row's derivatives of `log_mass`, in `eta` and in each of log `aux`."""
        lower, upper = (self.linearised(y, known, eta, aux) for y in (low, high))
        by_lower, by_upper = between_slopes(lower[0], upper[0])
        return [by_lower * a + by_upper * b for a, b in zip(lower[1:], upper[1:], strict=True)]

    def truncated_quantile(
        self, share: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
    ) -> np.ndarray:
        """The response with this share of the mass from `lb` to `ub` below it."""
        low, high = (self.log_odds(y, known, eta, aux) for y in (known.lb, known.ub))
        mass = log_between(low, high)
        below = np.logaddexp(log_sigmoid(low), np.log(share) + mass)
        above = np.logaddexp(log_sigmoid(-high), np.log1p(-share) + mass)
        return self.quantile(below - above, known, eta, aux)

    def truncated_mean(
        self, log_mass: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
    ) -> np.ndarray:
        """The integral of y × density from `lb` to `ub`, divided by exp(`log_mass`)."""
        share = log_between(*(self.size_biased(y, known, eta, aux) for y in (known.lb, known.ub)))
        mean = self.mean(known, eta, aux)
        return np.where((mean == 0) | (known.ub <= 0), 0, mean * np.exp(share - log_mass))

    def noise(self, uniforms: np.ndarray, aux: Aux) -> Any:
        """The part of a simulation that does not depend on `eta`, which many rows can share."""
        return special.logit(uniforms[0])

    def respond(self, noise: Any, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        """The response under this noise."""
        return self.quantile(noise, known, eta, aux)

    def simulate(self, known: Known, eta: np.ndarray, aux: Aux, uniforms: np.ndarray) -> np.ndarray:
        return self.respond(self.noise(uniforms, aux), known, eta, aux)

    def summary(
        self, levels: list[str], draws: int, tail: float, rng: np.random.Generator
    ) -> Summary:
        """The summary by simulation.

        All rows share one stratified sample of noise, so no row's interval depends on the other
        rows.
        """
        wanted = np.clip(TAIL_SIMULATIONS / tail, FEWEST_SIMULATIONS, MOST_SIMULATIONS)
        rank = max(1, round(wanted * tail))
        count = round(rank / tail) - 1
        chosen, strata = np.arange(count) * draws // count, np.arange(1, count + 1) / (count + 1)
        uniforms = np.array([rng.permutation(strata) for _ in range(self.uniforms)])
        noise = None

        def summary(eta: np.ndarray, known: Known, aux: Aux) -> dict[str, np.ndarray]:
            nonlocal noise
            some = [own[..., chosen] for own in aux]
            if noise is None or any(own.ndim > 1 for own in aux):
                noise = self.noise(uniforms, some)
            simulated = self.respond(noise, known, eta.take(chosen, axis=-1), some)
            simulated.sort(axis=1)
            mean, sd = moments(self.mean(known, eta, aux))
            columns = {"mean": mean, "sd": sd}
            columns |= {"lower": simulated[:, rank - 1], "upper": simulated[:, count - rank]}
            return columns | ({"probability": sigmoid(eta[0]).mean(1)} if self.has_trials else {})

        return summary

    def _placed(self, y: Array, known: Known, eta: Array) -> tuple[Array, Array, Array]:
        """Whether y is inside the support, a y that always is, and the log odds outside it."""
        xp, (lowest, highest) = namespace(eta), self.support(known)
        y = xp.asarray(y, eta.dtype)
        inside, limit = (y > lowest) & (y < highest), xp.where(y > lowest, inf, -inf)
        return inside, xp.where(inside, y, INSIDE), limit.astype(eta.dtype)


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean and sd over the draws."""
    mean = values.mean(1)
    deviations = values - mean[:, None]
    return mean, np.sqrt(np.vecdot(deviations, deviations) / max(values.shape[1] - 1, 1))
