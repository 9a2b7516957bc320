"""A regression as a function of theta, the vector that is sampled."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.posterior.protocol import ClosedFormModel
from ergodica.regression.coordinates.gains import Gain
from ergodica.regression.coordinates.placing import PredictorMap
from ergodica.regression.coordinates.population import CovarianceRoot, Population
from ergodica.regression.coordinates.substitution import Coordinates
from ergodica.regression.likelihood.traced import broadcasting, row_log_likelihood
from ergodica.regression.structure.glm import Parameters, Regression

REPORT_NUMBERS = 2**17


class MappedPoints(NamedTuple):
    """The parameters at many thetas, which are along the last axis."""

    coefficients: Array
    log_aux: Array
    log_prior: Array
    """That of theta, up to a constant."""
    pull_back: Callable[[np.ndarray, np.ndarray, float], np.ndarray]
    """Takes gradients in the coefficients and `log_aux`, and a weight for `log_prior`. Returns the
    gradient in theta, with axes (point, coordinate)."""


class ParameterisedModel(ClosedFormModel):
    """A regression in `coordinates` around an `anchor`, at which it starts.

    `coordinates` are by predictor and output, and `gains` by predictor and block.
    """

    _coordinates_name = "by elimination"

    def __init__(
        self,
        regression: Regression,
        anchor: Parameters,
        coordinates: Sequence[Sequence[Coordinates]],
        gains: Sequence[Sequence[Gain | None]],
    ) -> None:
        self.regression, self.anchor = regression, anchor
        self.coordinates, self.gains = coordinates, gains
        self._hidden_offset = max(float(abs(own.shift).max()) for own in regression.predictors)
        hyper = regression.by_predictor(anchor.hyper)
        self._maps = list(map(PredictorMap, regression.predictors, hyper, coordinates, gains))
        is_modelled = regression.family.dispersion in [x.parameter for x in regression.predictors]
        self._dispersion = regression.extents[1] if is_modelled else None  # which follows the mean
        starts = [start for mapping in self._maps for start in mapping.starts]
        super().__init__(self._log_prior, self._log_likelihood, regression.params(starts))

    @property
    def populations(self) -> list[list[Population]]:
        """The populations by block, and then by output."""
        return [own for mapping in self._maps for own in mapping.populations]

    def at(self, thetas: np.ndarray) -> MappedPoints:
        """The parameters at thetas with axes (point, coordinate), with a `pull_back`."""
        return self._at(self._leaves(thetas), lambda own, sampled: own.linearised(sampled))

    def parameters(self, theta: np.ndarray) -> Parameters:
        """The parameters at one theta."""
        coefficients, log_aux, hyper = self._parameters(self._leaves(theta[None]))
        return Parameters(coefficients[..., 0], log_aux[:, 0], [own[..., 0] for own in hyper])

    def weak_part(self, step: np.ndarray) -> np.ndarray:
        """The part of a step in theta that moves effects of which the data say little."""
        leaves = self._leaves(step[None])
        found = {name: np.zeros_like(x) for name, x in leaves.items()}
        for mapping in self._maps:
            found |= mapping.weak_part(leaves)
        return np.concatenate([found[name].ravel() for name in self._space.names])

    def _leaves(self, thetas: np.ndarray) -> dict[str, np.ndarray]:
        """The thetas cut into the leaves of `params`, with points on their last axis."""
        pieces = self._space.pieces(np.asfortranarray(thetas))
        pairs = zip(self._space.names, pieces, strict=True)
        return {name: piece.transpose(*range(1, piece.ndim), 0) for name, piece in pairs}

    def _at(
        self,
        leaves: dict[str, Array],
        spread_of: Callable[..., CovarianceRoot] = lambda own, sampled: own.at(sampled),
    ) -> MappedPoints:
        """The parameters at unconstrained leaves with points on their last axis, in NumPy or JAX.

        The result's `pull_back` works only if `spread_of` is `Population.linearised`.
        """
        regression, free_aux = self.regression, self.regression.aux(leaves)
        xp, dtype = namespace(free_aux), free_aux.dtype
        log_aux = free_aux + self.anchor.log_aux[:, None].astype(dtype)
        placed = [mapping.place(leaves, None, spread_of) for mapping in self._maps[1:]]
        dispersion, extent = free_aux[:1], self._dispersion
        if extent:
            anchor = self.anchor.coefficients[0, extent, None].astype(dtype)
            dispersion = placed[0].coefficients[0] - anchor
        placed.insert(0, self._maps[0].place(leaves, dispersion, spread_of))
        pieces = [own.coefficients for own in placed]
        coefficients = xp.concatenate(pieces, axis=1) if pieces[1:] else pieces[0]
        log_prior = sum(own.log_density for own in placed)
        log_prior += regression.log_prior(coefficients, log_aux)

        def pull_back(
            by_coefficients: np.ndarray, by_log_aux: np.ndarray, weight: float
        ) -> np.ndarray:
            if weight:
                at, by = Parameters(coefficients, log_aux), Parameters(by_coefficients, by_log_aux)
                regression.add_prior_gradient(at, by, weight)
            of_mean, *of_others = regression.split(by_coefficients)
            gradients, through_gains = placed[0].pull_back(of_mean, weight)
            by_dispersion = by_coefficients[0, extent] if extent else by_log_aux[:1]
            by_dispersion += through_gains
            for own, gradient in zip(placed[1:], of_others, strict=True):
                gradients |= own.pull_back(gradient, weight)[0]
            gradients |= regression.split_aux(by_log_aux)
            points = by_log_aux.shape[-1]
            flat = [gradients[name].reshape(-1, points) for name in self._space.names]
            return np.concatenate(flat, dtype=dtype).T

        return MappedPoints(coefficients, log_aux, log_prior, pull_back)

    def _unconstrained(self, p: dict[str, Array]) -> dict[str, Array]:
        logs = {name: namespace(p[name]).log(p[name]) for name in self.regression.aux_leaves}
        return p | logs

    @broadcasting
    def _log_prior(self, p: dict[str, Array]) -> Array:
        leaves = {name: x[..., None] for name, x in self._unconstrained(p).items()}
        return self._at(leaves).log_prior[0] - self.regression.aux(leaves).sum()

    @broadcasting
    def _log_likelihood(self, p: dict[str, Array], row: dict[str, Array]) -> Array:
        leaves = {name: x[..., None] for name, x in self._unconstrained(p).items()}
        coefficients, log_aux, *_ = self._at(leaves)
        return row_log_likelihood(self.regression, coefficients[..., 0], log_aux, row)

    def _parameters(self, leaves: dict[str, np.ndarray]) -> Parameters:
        """The parameters at any number of points, computed a block of points at a time."""
        regression, free_aux = self.regression, self.regression.aux(leaves)
        total = free_aux.shape[-1]
        size = max(8 if regression.is_wide else 32, REPORT_NUMBERS // self._space.size)
        coefficients = np.empty((*self.anchor.coefficients.shape, total), free_aux.dtype)
        for block in (slice(start, start + size) for start in range(0, total, size)):
            some = {name: np.ascontiguousarray(x[..., block]) for name, x in leaves.items()}
            coefficients[..., block] = self._at(some).coefficients
        hyper = [own for mapping in self._maps for own in mapping.hyper(leaves)]
        return Parameters(coefficients, free_aux + self.anchor.log_aux[:, None], hyper)
