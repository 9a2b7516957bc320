"""Rough curvatures of the rows' log likelihoods, which say how well the data inform a group.

They choose the sampler's coordinates, so they affect its speed and never the posterior.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from ergodica.files.blocks import mapped, slices, some_nonzero, tally
from ergodica.formula.factors import Factor
from ergodica.formula.model_frame import ModelFrame

SAMPLE_ROWS, SAMPLE_LEVELS = 20_000, 200

Quantity = Callable[[ModelFrame], np.ndarray]
Curvature = Callable[[ModelFrame, np.ndarray], np.ndarray | float]
"""From some cases and their levels' codes to each one's curvature, before its weight."""


class Curvatures:
    """For each family, a method from a group's factor to its `Curvature`.

    `cases` has the response as sampled, and `location` is its typical linear predictor.
    """

    def __init__(self, cases: ModelFrame, location: np.ndarray) -> None:
        self._cases, self._location = cases, location

    def gaussian(self, factor: Factor) -> Curvature:
        return _constant(1 / self._variance(_response))

    def student(self, factor: Factor) -> Curvature:
        residuals, noise, _ = self._residuals(_response)
        spread = np.median(abs(residuals)) / np.median(abs(noise))
        return _constant(1 / max(spread**2, 1e-12))

    def gamma(self, factor: Factor) -> Curvature:
        """The shape, from var(log y) ≈ 1 / shape + 1 / (2 shape²)."""
        variance = self._variance(lambda some: np.log(_response(some)) - some.offset)
        return _constant((1 + np.sqrt(1 + 2 * variance)) / (2 * variance))

    def poisson(self, factor: Factor) -> Curvature:
        def expected(some: ModelFrame) -> np.ndarray:
            return np.exp(self._location + some.offset)

        ratios = (self._totals(_response, factor) + 1) / (self._totals(expected, factor) + 1)
        return lambda some, codes: expected(some) * ratios[codes]

    def negbinomial(self, factor: Factor) -> Curvature:
        variance = self._variance(lambda some: np.log(_response(some) + 0.5) - some.offset)
        poisson = self.poisson(factor)
        return lambda some, codes: np.minimum(poisson(some, codes), 1 / variance)

    def binomial(self, factor: Factor) -> Curvature:
        variances = self._variances(_response, factor)
        return lambda some, codes: some.trials * variances[codes]

    bernoulli = binomial

    def categorical(self, factor: Factor) -> Curvature:
        """A row of curvatures for each linear predictor."""

        def of_level(level: int) -> np.ndarray:
            return self._variances(lambda some: _response(some) == level, factor)

        variances = np.array([of_level(i + 1) for i in range(len(self._location))])
        return lambda some, codes: variances[:, codes]

    def ordinal(self, factor: Factor) -> Curvature:
        return _constant((1 - np.sum(self._cases.observed.level_shares**3)) / 3)

    def _variances(self, successes: Quantity, factor: Factor) -> np.ndarray:
        """A trial's variance by level.

        Each share is shrunk to the overall one, by a prior sd of 1 logit.
        """
        won, tried = self._totals(successes, factor), self._totals(lambda x: x.trials, factor)
        overall = (won.sum() + 0.5) / (tried.sum() + 1)
        prior = 1 / (overall * (1 - overall))
        share = (won + prior * overall) / (tried + prior)
        return share * (1 - share)

    def _totals(self, quantity: Quantity, factor: Factor) -> np.ndarray:
        """The weighted sum of the quantity in each level."""
        totals, cases = np.zeros(len(factor.levels)), replace(self._cases, terms=[], groups=[])
        for rows in slices(len(cases)):
            some = cases[rows]
            np.add.at(totals, factor.codes[rows], quantity(some) * some.weights)
        return totals

    def _variance(self, quantity: Quantity) -> float:
        residuals, noise, weights = self._residuals(quantity)
        return max(residuals**2 @ weights / (noise**2 @ weights), 1e-12)

    def _residuals(self, quantity: Quantity) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Least-squares residuals of a quantity and of unit noise, and the weights of their rows.

        The second show what fitting takes away, so no degrees of freedom need counting. If the
        terms can fit every row, the residuals are those about the mean.
        """
        some, matrix, noise, left = self._sample
        values, weights = quantity(some) - quantity(some).mean(), some.weights
        if left @ left < 1:
            return values, noise, weights
        free = abs(left) > 1e-3
        return _unexplained(matrix, values)[free], left[free], weights[free]

    @cached_property
    def _sample(self) -> tuple[ModelFrame, sparse.csr_array, np.ndarray, np.ndarray]:
        """Rows from some levels of the finest group, their columns, noise, and its residuals."""
        rng, cases = np.random.default_rng(0), self._cases
        finest = max((group.factor for group in cases.groups), key=lambda f: len(f.levels))
        codes = mapped(lambda own, w: np.where(w > 0, own, -1), finest.codes, cases.weights)
        sizes = tally(codes, len(finest.levels))
        share = max(SAMPLE_ROWS / sizes.sum(), SAMPLE_LEVELS / np.count_nonzero(sizes))
        chosen = np.append(rng.random(len(sizes)) < share, False)
        some = cases[some_nonzero(mapped(chosen.take, codes), SAMPLE_ROWS, rng)]
        matrix, noise = _every_column(some), rng.normal(size=len(some))
        return some, matrix, noise, _unexplained(matrix, noise)


def _response(cases: ModelFrame) -> np.ndarray:
    return cases.response.values


def _constant(curvature: float) -> Curvature:
    return lambda some, codes: curvature


def _every_column(cases: ModelFrame) -> sparse.csr_array:
    """The fixed and the group terms' columns, each centred where it applies and of length 1."""
    rows = np.arange(len(cases))
    entries = [(np.zeros(len(rows), int), np.ones(len(rows)))]
    entries += [entry for term in cases.terms for entry in term.entries()]
    entries += [(g.factor.codes, column) for g in cases.groups for column in g.columns()]
    blocks = []
    for codes, values in entries:
        _, codes = np.unique(codes, return_inverse=True)
        values = values - values.mean() if np.ptp(values) else np.ones(len(rows))
        lengths = np.sqrt(np.bincount(codes, values**2))
        scaled = values / np.where(lengths > 0, lengths, 1)[codes]
        blocks.append(sparse.csr_array((scaled, (rows, codes))))
    return sparse.hstack(blocks, format="csr")


def _unexplained(matrix: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    return values - matrix @ lsqr(matrix, values, atol=1e-7, btol=1e-7, iter_lim=100)[0]
