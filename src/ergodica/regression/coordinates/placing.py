"""The map from what is sampled to one linear predictor's coefficients and sds."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.regression.coordinates.gains import Gain
from ergodica.regression.coordinates.population import CovarianceRoot, Population
from ergodica.regression.coordinates.substitution import (
    BlockInputs,
    Coordinates,
    GroupBlock,
    Placed,
)
from ergodica.regression.structure.linear import LinearPredictor


class PredictorMap:
    """One predictor's `coordinates` for each output, with its blocks' populations.

    At the anchor the blocks have `hyper`. Their information follows the dispersion by `gains`.

    Leaves are the regression's, unconstrained, with points on their last axis, in NumPy or JAX.

    Attributes:
        populations: by term, and then by output.
        starts: each term's `hyper` as it is sampled.
    """

    def __init__(
        self,
        predictor: LinearPredictor,
        hyper: Sequence[np.ndarray],
        coordinates: Sequence[Coordinates],
        gains: Sequence[Gain | None],
    ) -> None:
        self.predictor, self._gains = predictor, [None, *gains]
        self._coordinates = {
            np.dtype(dtype): [own.astype(dtype) for own in coordinates]
            for dtype in (np.float32, np.float64)
        }
        self.populations = [
            [
                Population.around(term, output, by_output[output], own.groups[i].information)
                for output, own in enumerate(coordinates)
            ]
            for i, (term, by_output) in enumerate(zip(predictor.blocks, hyper, strict=True))
        ]
        self.starts = [
            np.array([one.sampled(by_output[one.output, :, None]) for one in own])
            for own, by_output in zip(self.populations, hyper, strict=True)
        ]

    def place(
        self, leaves: dict[str, Array], dispersion: Array, spread_of: Callable[..., CovarianceRoot]
    ) -> Placed:
        """The coefficients, with axes (output, coefficient, point), and the blocks' log prior.

        `dispersion` is how far the dispersion's coefficients are from the anchor's. `spread_of` is
        `Population.at` or `Population.linearised`. With the latter, the result's `pull_back`
        returns the gradients by leaf, and the gradient in `dispersion`.
        """
        fixed, terms = self.predictor.fixed, self.predictor.blocks
        leaves = self.predictor.own(leaves) or leaves  # with no terms, only their shape is read
        z = [fixed.coefficients(leaves), *(term.z(leaves) for term in terms)]
        spreads = [
            list(map(spread_of, own, term.hyper(leaves)))
            for term, own in zip(terms, self.populations, strict=True)
        ]
        placed, log_gains = [], [gain and gain.at(dispersion) for gain in self._gains]
        for output, coordinates in enumerate(self._coordinates[z[0].dtype]):
            roots = [None, *(own[output].root for own in spreads)]
            placed.append(
                coordinates.place(BlockInputs([own[output] for own in z], roots, log_gains))
            )
        log_prior = sum(own.log_density for own in placed)
        log_prior += sum(spread.log_prior for own in spreads for spread in own)

        def pull_back(gradient: np.ndarray, weight: float) -> tuple[dict[str, np.ndarray], Any]:
            by = [own.pull_back(g, weight) for own, g in zip(placed, gradient, strict=True)]
            gradients = fixed.leaves(np.stack([own.z[0] for own in by]))
            for i, (term, own_spreads) in enumerate(zip(terms, spreads, strict=True), 1):
                both = zip(own_spreads, by, strict=True)
                by_hyper = [spread.pull_back(own.roots[i], weight) for spread, own in both]
                gradients |= term.leaves(np.stack(by_hyper), np.stack([own.z[i] for own in by]))
            pairs = (pair for own in by for pair in zip(self._gains, own.log_gains, strict=True))
            by_dispersion = sum(gain.pull_back(g) for gain, g in pairs if gain and g is not None)
            return self.predictor.marked(gradients), by_dispersion

        coefficients = namespace(z[0]).stack([own.coefficients for own in placed])
        return Placed(coefficients, log_prior, pull_back)

    def weak_part(self, leaves: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The terms' leaves, with each z cut to its `GroupBlock.weak_part` and `hyper` set to 0."""
        leaves, found = self.predictor.own(leaves), dict[str, np.ndarray]()
        for i, term in enumerate(self.predictor.blocks):
            blocks = [own.groups[i] for own in self._coordinates[np.dtype(float)]]
            z = np.array([*map(GroupBlock.weak_part, blocks, term.z(leaves))])
            found |= term.leaves(np.zeros_like(term.hyper(leaves)), z)
        return self.predictor.marked(found)

    def hyper(self, leaves: dict[str, np.ndarray]) -> list[np.ndarray]:
        """Each block's `hyper` parameters, with axes (output, parameter, point)."""
        leaves = self.predictor.own(leaves)
        return [
            np.array([one.hyper(term.hyper(leaves)[one.output])[0] for one in own])
            for term, own in zip(self.predictor.blocks, self.populations, strict=True)
        ]
