"""Links. A family is written for one, and gets any other by converting the linear predictor."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ergodica.backend.arrays import Array, namespace
from ergodica.errors import DataError
from ergodica.families.distributions import Prior
from ergodica.families.family import Aux, DerivedFamily, Family, Score, Summary
from ergodica.families.known import Known
from ergodica.families.scales import ObservedResponse, Scale
from ergodica.families.special import expm1
from ergodica.families.standard import ExtremeValue, Logistic, Normal, StandardDistribution
from ergodica.families.tails import log_odds_of

LATENT: dict[str, StandardDistribution] = {
    "logit": Logistic(),
    "probit": Normal(),
    "cloglog": ExtremeValue(),
}
"""The links that are quantile functions, with their distributions."""

_TINY = 1e-12


class LinkConversion(NamedTuple):
    """From a link's predictor to that of the family's own link.

    Attributes:
        forward: in NumPy or JAX. It gives NaN where the mean would be impossible.
        linearised: `forward` and its derivative.
        limits: the predictor's possible range, to which that of a new row is clipped.
        has_units: whether the predictor is in the response's units.
    """

    forward: Callable[[Array], Array]
    linearised: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    inverse: Callable[[np.ndarray], np.ndarray]
    limits: tuple[float, float] = (-np.inf, np.inf)
    has_units: bool = False


def _logit(p: Array) -> Array:
    return namespace(p).log(p / (1 - p))


_CONVERSIONS = {
    **{
        ("logit", k): LinkConversion(x.log_odds, x.linearised, x.quantile)
        for k, x in LATENT.items()
    },
    ("logit", "log"): LinkConversion(
        log_odds_of,
        lambda eta: (log_odds_of(eta), -1 / expm1(eta)),
        special.log_expit,
        (-np.inf, -_TINY),
    ),
    ("logit", "identity"): LinkConversion(
        _logit, lambda eta: (_logit(eta), 1 / (eta * (1 - eta))), special.expit, (_TINY, 1 - _TINY)
    ),
    ("log", "identity"): LinkConversion(
        lambda eta: namespace(eta).log(eta),
        lambda eta: (np.log(eta), 1 / eta),
        np.exp,
        (1e-30, np.inf),
        has_units=True,
    ),
    ("identity", "log"): LinkConversion(
        lambda eta: namespace(eta).exp(eta), lambda eta: (mean := np.exp(eta), mean), np.log
    ),
}
"""By the family's own link, and the one that is wanted."""


class Linked(DerivedFamily):
    """A family under another link. Its `eta` is that link's predictor, divided by `unit`."""

    def __init__(self, base: Family, link: str, unit: float = 1.0) -> None:
        super().__init__(base)
        self.links, self.is_location_scale, self.has_cdf = (link,), False, False
        self._own, self.unit = base.links[0], unit
        self.has_edge = bool(np.isfinite(self.conversion.limits).any())

    def in_units(self, unit: float) -> "Linked":
        return Linked(self.base, self.links[0], float(unit))

    @property
    def conversion(self) -> LinkConversion:
        return _CONVERSIONS[self._own, self.links[0]]

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        """The base's kernel. The last term makes it NaN wherever the mean is impossible."""
        own = self.conversion.forward(self.unit * eta)
        return self.base.log_kernel(y, known, own, aux) + 0 * own[0]

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        own, slope = self.conversion.linearised(self.unit * eta)
        score = self.base.score(y, known, own, aux, weights)
        return score._replace(eta=score.eta * slope * self.unit + 0 * own)

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        own, slope = self.conversion.linearised(self._possible(eta))
        return self.base.information(known, own, aux) * (slope * self.unit) ** 2

    @np.errstate(all="ignore")
    def scale(self, observed: ObservedResponse) -> Scale:
        own = self.base.scale(observed.without_offset)
        location = self.conversion.inverse(own.location)
        if not np.isfinite(location):
            location = self.conversion.inverse(np.asarray(observed.mean))
        if not np.isfinite(location):
            raise DataError(
                f"The link {self.links[0]} needs a positive mean, but that of `{observed.name}` is "
                f"{observed.mean:g}. Use the link {self._own}."
            )
        unit = max(observed.size, float(location)) if self.conversion.has_units else 1.0
        return Scale(location - observed.mean_offset, unit, own.unit)

    def dispersion_prior(self, observed: ObservedResponse, unit: float) -> Prior:
        return self.base.dispersion_prior(observed, self.base.scale(observed.without_offset).unit)

    def facts(self, response: str, levels: Sequence[str]) -> dict[str, str]:
        return {"link": self.links[0]} | self.base.facts(response, levels)

    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        return self.base.mean(known, self._cut(eta), aux)

    def simulate(self, known: Known, eta: np.ndarray, aux: Aux, uniforms: np.ndarray) -> np.ndarray:
        return self.base.simulate(known, self._cut(eta), aux, uniforms)

    def summary(
        self, levels: list[str], draws: int, tail: float, rng: np.random.Generator
    ) -> Summary:
        summary = self.base.summary(levels, draws, tail, rng)
        return lambda eta, known, aux: summary(self._cut(eta), known, aux)

    def _cut(self, eta: np.ndarray) -> np.ndarray:
        """The base's predictor for new rows, whose means are kept to those that are possible."""
        return self.conversion.forward(self._possible(eta))

    def _possible(self, eta: np.ndarray) -> np.ndarray:
        return (self.unit * eta).clip(*self.conversion.limits)


class Continued(Linked):
    """For finding the mode: past the link's edge, a log density goes on along its tangent."""

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        inside = self._possible(eta) / self.unit
        slopes = self.score(y, known, inside, aux, np.ones(len(y))).eta
        beyond = np.where(self._is_beyond(eta), slopes * (eta - inside), 0)
        return super().log_kernel(y, known, inside, aux) + beyond[0]

    def score(
        self, y: Array, known: Known, eta: np.ndarray, aux: Aux, weights: np.ndarray
    ) -> Score:
        return super().score(y, known, self._possible(eta) / self.unit, aux, weights)

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        return np.where(self._is_beyond(eta), 0, super().information(known, eta, aux))

    def _is_beyond(self, eta: np.ndarray) -> np.ndarray:
        return self._possible(eta) != self.unit * eta
