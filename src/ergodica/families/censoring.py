"""Censoring and truncation, which both need the probability of an interval."""

from typing import Any

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.families.family import Aux
from ergodica.families.known import Known
from ergodica.families.numeric import NumericFamily
from ergodica.families.row_subsets import by_case, on_cells
from ergodica.families.wrapper import WrappedFamily

CURVATURE_STEP = 0.01  # in units of one row's standard error for eta
LEAST_INFORMATION = 1e-3  # as a share of an ordinary row's
REMOTE = -1e8  # the log mass below which a truncated mean is the nearer bound, to eight digits


class Censored(WrappedFamily):
    """A censored row counts by P(low < Y ≤ high). Predictions are of the response uncensored."""

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        def censored(_: Array, known: Known, eta: Array, aux: Aux) -> list[Array]:
            return [self.base.log_mass(known.low, known.high, known, eta, aux)]

        def exact(*arguments: Any) -> list[Array]:
            return [self.base.log_kernel(*arguments)]

        return by_case(known.is_censored, censored, exact, y, known, eta, aux)[0]

    def log_constant(self, y: Array, known: Known) -> Array:
        return namespace(y).where(known.is_censored, 0 * y, self.base.log_constant(y, known))

    def slopes(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> list[np.ndarray]:
        def censored(_: Array, known: Known, eta: Array, aux: Aux) -> list[Array]:
            return self.base.mass_slopes(known.low, known.high, known, eta, aux)

        return by_case(known.is_censored, censored, self.base.slopes, y, known, eta, aux)

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        """The base's, but for censored rows, which may say little and get their own curvature."""
        whole = self.base.information(known, eta, aux)
        own = _mass_curvature(self.base, known.low, known.high, known, eta, aux)
        return np.where(known.is_censored, np.fmax(own, LEAST_INFORMATION * whole), whole)


class Truncated(WrappedFamily):
    """The density is divided by P(lb < Y ≤ ub). A censored row's interval must lie within those."""

    def __init__(self, base: NumericFamily) -> None:
        super().__init__(base)
        self.uniforms, self.has_cdf = base.uniforms + 1, False

    def log_kernel(self, y: Array, known: Known, eta: Array, aux: Aux) -> Array:
        mass = self.base.log_mass(known.lb, known.ub, known, eta, aux)
        return self.base.log_kernel(y, known, eta, aux) - mass

    def slopes(self, y: Array, known: Known, eta: np.ndarray, aux: Aux) -> list[np.ndarray]:
        of_mass = self.base.mass_slopes(known.lb, known.ub, known, eta, aux)
        pairs = zip(self.base.slopes(y, known, eta, aux), of_mass, strict=True)
        return [own - lost for own, lost in pairs]

    def information(self, known: Known, eta: np.ndarray, aux: Aux) -> Array:
        whole = self.base.information(known, eta, aux)
        lost = _mass_curvature(self.base, known.lb, known.ub, known, eta, aux)
        return np.fmax(whole - lost, LEAST_INFORMATION * whole)

    @np.errstate(all="ignore")
    def mean(self, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        mass = self.base.log_mass(known.lb, known.ub, known, eta, aux)
        mean = self.base.truncated_mean(mass, known, eta, aux)
        mean = np.where(mass > REMOTE, mean, self.base.mean(known, eta, aux))
        return mean.clip(known.lb + self.is_count, known.ub)

    def noise(self, uniforms: np.ndarray, aux: Aux) -> Any:
        return self.base.noise(uniforms[:-1], aux), uniforms[-1]

    @np.errstate(all="ignore")
    def respond(self, noise: Any, known: Known, eta: np.ndarray, aux: Aux) -> np.ndarray:
        """The base's response. One outside the bounds is drawn again, by inverting the CDF."""
        y = self.base.respond(noise[0], known, eta, aux)
        is_outside = (y <= known.lb) | (y > known.ub)
        share = np.broadcast_to(noise[1], y.shape)[is_outside][:, None]
        redrawn = self.base.truncated_quantile(share, *on_cells(is_outside, known, eta, aux))
        y[is_outside] = redrawn[:, 0]
        return y.clip(known.lb, known.ub)


@np.errstate(all="ignore")
def _mass_curvature(
    family: NumericFamily, low: Array, high: Array, known: Known, eta: np.ndarray, aux: Aux
) -> np.ndarray:
    """Minus the second derivative of `log_mass` in `eta`."""
    step = CURVATURE_STEP / np.sqrt(1 + family.information(known, eta, aux))
    before, after = (family.mass_slopes(low, high, known, eta + x, aux)[0] for x in (-step, step))
    return (before - after) / (2 * step)
