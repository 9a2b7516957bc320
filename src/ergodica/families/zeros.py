"""Families in which the response is 0 by some chance, and otherwise comes from another family."""

from math import inf
from typing import Any

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.errors import DataError
from ergodica.families.counts import PoissonMixture
from ergodica.families.family import Aux, DerivedFamily, Score
from ergodica.families.known import Known
from ergodica.families.numeric import NumericFamily
from ergodica.families.row_subsets import by_case
from ergodica.families.scales import ObservedResponse, Scale
from ergodica.families.special import log1p, log_sigmoid, sigmoid
from ergodica.files.blocks import first


class WithZeros(DerivedFamily, NumericFamily):
    """A mixture of 0 and the `base`. The last of `aux` is the odds of the former."""

    base: NumericFamily

    def __init__(self, base: NumericFamily, prefix: str, chance: str) -> None:
        super().__init__(base)
        self.name, self.chance = f"{prefix}_{base.name}", chance
        self.response = "counts" if base.response == "counts" else "non-negative"

    def log_zero(self, eta: Array, aux: Aux) -> Array:
        """log(odds + the base's chance of 0)."""
        return namespace(eta).log(aux[-1])

    def zero_slopes(self, eta: np.ndarray, aux: Aux) -> list[Array]:
        """The derivatives of `log_zero`."""
        return [*[0.0] * len(aux), 1.0]

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        def zero(y: Array, known: Known, eta: Array, aux: Aux) -> list[Array]:
            return [self.log_zero(eta, aux)]

        def other(y: Array, known: Known, eta: Array, aux: Aux) -> list[Array]:
            return [self.base.log_kernel(y, known, eta, aux[:-1])]

        return by_case(y == 0, zero, other, y, known, eta, aux)[0] - log1p(aux[-1])

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        def zero(y: Array, known: Known, eta: Array, aux: Aux) -> list[Array]:
            return self.zero_slopes(eta, aux)

        def other(y: Array, known: Known, eta: Array, aux: Aux) -> list[Array]:
            return [*self.base.slopes(y, known, eta, aux[:-1]), 0.0]

        slopes = by_case(y == 0, zero, other, y, known, eta, aux)
        slopes[-1] -= aux[-1] / (1 + aux[-1])
        return Score.of(slopes, weights, aux)

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        return self.base.information(known, eta, aux[:-1]) / (1 + aux[-1])

    def log_mass(self, low: Array, high: Array, known: Known, eta: Array, aux: Aux) -> Array:
        xp, is_zero = namespace(eta), high <= 0
        own = self.base.log_mass(low, xp.where(is_zero, inf, high), known, eta, aux[:-1])
        both = xp.where(low < 0, xp.logaddexp(xp.log(aux[-1]), own), own)
        return xp.where(is_zero, self.log_zero(eta, aux), both) - log1p(aux[-1])

    def mass_slopes(
        self, low: Array, high: Array, known: Known, eta: np.ndarray, aux: Aux
    ) -> list[np.ndarray]:
        extra = self._extra_share(low, high, known, eta, aux)
        own = self.base.mass_slopes(low, high, known, eta, aux[:-1])
        both = [*((1 - extra) * slope for slope in own), extra]
        pairs = zip(self.zero_slopes(eta, aux), both, strict=True)
        *slopes, by_odds = (np.where(high <= 0, *pair) for pair in pairs)
        return [*slopes, by_odds - aux[-1] / (1 + aux[-1])]

    def truncated_quantile(
        self, share: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
    ) -> np.ndarray:
        rest = 1 - (1 - share) / (1 - self._extra_share(known.lb, known.ub, known, eta, aux))
        y = self.base.truncated_quantile(np.where(rest > 0, rest, 0.5), known, eta, aux[:-1])
        return np.where(rest > 0, y, 0)

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return self.base.mean(known, eta, aux[:-1]) / (1 + aux[-1])

    def truncated_mean(
        self, log_mass: np.ndarray, known: Known, eta: np.ndarray, aux: Aux
    ) -> np.ndarray:
        return self.base.truncated_mean(log_mass + np.log1p(aux[-1]), known, eta, aux[:-1])

    def noise(self, uniforms: np.ndarray, aux: Aux) -> Any:
        """The lowest of the first uniforms give zeros. The others are stretched for the base."""
        rest = 1 - (1 - uniforms[0]) * (1 + aux[-1])
        stretched = np.broadcast_arrays(np.where(rest > 0, rest, 0.5), *uniforms[1:])
        return rest > 0, self.base.noise(np.array(stretched), aux[:-1])

    def respond(self, noise: Any, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return np.where(noise[0], self.base.respond(noise[1], known, eta, aux[:-1]), 0)

    def _extra_share(self, low: Array, high: Array, known: Known, eta: Array, aux: Aux) -> Array:
        """The share of an interval's probability that comes from the extra zeros."""
        whole = self.log_mass(low, high, known, eta, aux) + log1p(aux[-1])
        return np.where(low < 0, np.exp(np.log(aux[-1]) - whole), 0)


class Hurdle(WithZeros):
    """`hu` is the chance of a zero. The base has none of its own."""

    def __init__(self, base: NumericFamily) -> None:
        super().__init__(base, "hurdle", "hu")

    def scale(self, observed: ObservedResponse) -> Scale:
        if first(lambda y: y > 0, observed.y) is None:
            raise DataError(
                f"The response `{observed.name}` is 0 in every row used, which leaves nothing "
                "past the hurdle. Choose a response with some values above 0."
            )
        return self.base.scale(observed.positive)


class ZeroInflated(WithZeros):
    """`zi` is the chance of an extra zero, beside those that the base's counts have."""

    base: PoissonMixture

    def __init__(self, base: PoissonMixture) -> None:
        super().__init__(base, "zero_inflated", "zi")

    def log_zero(self, eta: Array, aux: Aux) -> Array:
        extra = namespace(eta).log(aux[-1])
        return extra - log_sigmoid(extra - self.base.log_zero(eta, aux[:-1]))

    def zero_slopes(self, eta: np.ndarray, aux: Aux) -> list[Array]:
        own, *slopes = self.base.linearised_zero(eta, aux[:-1])
        share = sigmoid(own - np.log(aux[-1]))  # of the zeros, that are the base's
        return [*(share * slope for slope in slopes), 1 - share]

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        own, slope, *_ = self.base.linearised_zero(eta, aux[:-1])
        lost = np.exp(own) * slope**2 * sigmoid(np.log(aux[-1]) - own)
        return super().information(known, eta, aux) - lost / (1 + aux[-1])
