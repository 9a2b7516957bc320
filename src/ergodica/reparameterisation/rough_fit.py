"""Fitting a transport map, by turns building it at an anchor and climbing in its coordinates."""

import logging
from dataclasses import dataclass

import numpy as np

from ergodica.posterior.protocol import Posterior
from ergodica.reparameterisation.assembly import PrecisionAssembly
from ergodica.reparameterisation.information import (
    Information,
    candidate_patterns,
    measure_information,
)
from ergodica.reparameterisation.posterior import (
    ReparameterisedPosterior,
    multipliers_at,
    safe_divide,
)
from ergodica.reparameterisation.products import Products
from ergodica.reparameterisation.tails import TailMap, fit_tails
from ergodica.reparameterisation.transport import Expansion
from ergodica.warmup.curvature import COARSE, subsample, whitening
from ergodica.warmup.newton import Mode, NeedsFloat64, Newton, is_too_coarse

logger = logging.getLogger("ergodica")

HELD_ITERATIONS, ROUNDS, ROUND_ITERATIONS = 12, 6, 4
SETTLED = 1.0  # the root mean square move of the coefficients in a round, in their sds
MOST_MISFIT = 1.0  # of a whitened gradient, from that of a standard normal
NECK = 3  # how far scales are narrowed, to see which expansion of the prior holds there


@dataclass(frozen=True)
class RoughFit:
    """Fits the map. Each of its arrays has an entry for each coordinate of theta.

    Attributes:
        origin: a theta whose latent coordinates are probably at their prior's location.
        narrowing: for a scale of the prior, ±1: the direction that narrows the prior.
        powers: for a scale θ of the noise, the a for which the noise's precision is exp(aθ).
        scales: a mask of both kinds of scale, and of the coordinates that multipliers depend on.
        touched: the coordinates that the likelihood reads.
    """

    posterior: Posterior
    products: Products
    origin: np.ndarray
    narrowing: np.ndarray
    powers: np.ndarray
    scales: np.ndarray
    touched: np.ndarray
    rng: np.random.Generator

    def run(
        self, start: np.ndarray, latent: np.ndarray, ties: np.ndarray
    ) -> tuple[ReparameterisedPosterior, np.ndarray] | None:
        """The posterior under the map and a point near its mode, given the prior's edges `ties`.

        None if the map would cost too much, or leaves the posterior far from normal.
        """
        posterior, rng, mode = self.posterior, self.rng, self._with_scales_held(start)
        anchor, rows = mode.theta, subsample(posterior, mode.scores, rng)
        places = np.union1d(latent, np.flatnonzero(self.touched & ~self.scales))
        information = measure_information(posterior, anchor, places, rows, rng)
        assemblies = map(PrecisionAssembly.of, candidate_patterns(information, latent, ties))
        if not (assembly := next(filter(None, assemblies), None)):
            return None
        latent = assembly.pattern.latent
        is_latent, information = np.isin(range(len(start)), latent), information.among(latent)
        sds = np.where(self.scales | is_latent, 1, mode.basis.row_norms())
        mode = mode._replace(basis=mode.basis.of_diagonal(sds), held=np.zeros(len(start), bool))
        for number in range(ROUNDS):
            if number:
                information = measure_information(posterior, anchor, latent, rows, rng)
            mode = mode._replace(theta=np.where(is_latent, 0, anchor))
            mapped = self._mapped(assembly, information, anchor, mode)
            mode = Newton(mapped, mode.held, rng).converge(mode, ROUND_ITERATIONS)
            before, anchor = anchor, mapped.target.theta(mode.theta)
            if not np.isfinite(anchor).all():
                return None
            moves = (self._coefficients(anchor) - self._coefficients(before))[latent]
            if mode.converged and np.mean(moves**2 * information.diagonal) < SETTLED**2:
                break
        return self._finished(mapped, mode)

    def _with_scales_held(self, start: np.ndarray) -> Mode:
        first = Mode.initial(self.posterior, start, self.scales)
        mode = Newton(self.posterior, self.scales, self.rng).climb(first, HELD_ITERATIONS)
        if is_too_coarse(self.posterior, mode.theta, mode.basis):
            raise NeedsFloat64(mode.theta)
        return mode

    def _mapped(
        self, assembly: PrecisionAssembly, information: Information, anchor: np.ndarray, mode: Mode
    ) -> ReparameterisedPosterior:
        """The posterior under a map whose prior is expanded at the origin or at the anchor,
        whichever is nearer to normal in the funnel's neck.

        For a normal prior both are exact. A heavy-tailed one is concave only near its location.
        """
        latent, (i, j) = assembly.pattern.latent, assembly.pattern.data_edges.T
        multipliers = multipliers_at(self.posterior, anchor)[latent]
        _, gradient = self.posterior.evaluate(anchor, with_prior=False)
        slope = safe_divide(gradient[latent], multipliers)
        entries = information.entries(assembly.pattern.data_edges)
        diagonal, off_diagonal = np.split(entries, [len(latent)])

        def expanded_at(theta: np.ndarray) -> ReparameterisedPosterior:
            reference = theta[latent] * ~self.products.scaled[latent]
            way = (anchor[latent] - reference) * multipliers
            pull = slope + diagonal * way
            np.add.at(pull, i, off_diagonal * way[j])
            np.add.at(pull, j, off_diagonal * way[i])
            expansion = Expansion(anchor, reference, entries, pull, self.powers)
            return ReparameterisedPosterior(
                self.posterior, self.products, assembly, expansion, TailMap()
            )

        if not self.narrowing.any():
            return expanded_at(self.origin)
        depths = np.linspace(0, NECK, self.posterior.points_at_once)[:, None]
        probes = mode.theta + depths * self.narrowing
        probes[:, latent] = self.rng.normal(size=(len(probes), len(latent)))

        def misfit(mapped: ReparameterisedPosterior) -> float:
            rows = subsample(mapped, mode.scores, np.random.default_rng(0), COARSE)
            return np.quantile(_sizes(mapped.gradients(probes, rows) + probes, latent), 0.9)

        return min(map(expanded_at, (self.origin, anchor)), key=misfit)

    def _finished(
        self, mapped: ReparameterisedPosterior, mode: Mode
    ) -> tuple[ReparameterisedPosterior, np.ndarray] | None:
        """The posterior with the scales' tails compressed, and a start. None if the latent
        coordinates are far from normal."""
        rows = subsample(mapped, mode.scores, self.rng)
        basis = mode.basis
        if not mode.converged:
            basis, _ = whitening(mapped, mode.theta, basis, mode.held, rows)
        basis, z = basis.aligned(), self.rng.normal(size=(mapped.points_at_once, mapped.dimension))
        with np.errstate(all="ignore"):
            errors = mapped.gradients(mode.theta + z @ basis.T, rows) @ basis + z
        misfit = np.median(_sizes(errors, mapped.assembly.pattern.latent))
        logger.debug("In new coordinates, gradients are %.2g sd from a normal's.", misfit)
        if not misfit < MOST_MISFIT:
            return None
        rows = subsample(mapped, mode.scores, self.rng, COARSE)
        tails = fit_tails(mapped, mode.theta, basis, np.flatnonzero(self.scales), rows)
        start = np.where(np.isin(range(mapped.dimension), tails.places), 0, mode.theta)
        return mapped.with_tails(tails), start

    def _coefficients(self, theta: np.ndarray) -> np.ndarray:
        return theta * multipliers_at(self.posterior, theta)


@np.errstate(all="ignore")
def _sizes(errors: np.ndarray, latent: np.ndarray) -> np.ndarray:
    """Each point's root mean square error over the latent coordinates, and 1e300 for NaN."""
    return np.nan_to_num(np.sqrt(np.mean(errors[:, latent] ** 2, axis=1)), nan=1e300)
