"""Rough curvatures of the rows' log likelihoods, which say how well the data inform a group.

They choose the sampler's coordinates, so they affect its speed and never the posterior.
"""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from ergodica.models.regression.cases import Cases
from ergodica.models.regression.scales import level_shares

SAMPLE_ROWS, SAMPLE_LEVELS = 20_000, 200


class Curvatures:
    """For each family, a method from a group's codes to each row's curvature, before its weight.

    `cases` has the response as sampled, and `location` is its typical linear predictor.
    """

    def __init__(self, cases: Cases, location: np.ndarray) -> None:
        self._cases, self._location, self._y = cases, location, cases.response.values

    def gaussian(self, codes: np.ndarray) -> np.ndarray:
        return np.full(len(codes), 1 / self._variance(self._y))

    def student(self, codes: np.ndarray) -> np.ndarray:
        residuals, noise, _ = self._residuals(self._y)
        spread = np.median(abs(residuals)) / np.median(abs(noise))
        return np.full(len(codes), 1 / max(spread**2, 1e-12))

    def gamma(self, codes: np.ndarray) -> np.ndarray:
        """The shape, from var(log y) ≈ 1 / shape + 1 / (2 shape²)."""
        variance = self._variance(np.log(self._y) - self._cases.offset)
        return np.full(len(codes), (1 + np.sqrt(1 + 2 * variance)) / (2 * variance))

    def poisson(self, codes: np.ndarray) -> np.ndarray:
        expected = np.exp(self._location + self._cases.offset)
        return expected * (self._totals(self._y, codes) + 1) / (self._totals(expected, codes) + 1)

    def negbinomial(self, codes: np.ndarray) -> np.ndarray:
        variance = self._variance(np.log(self._y + 0.5) - self._cases.offset)
        return np.minimum(self.poisson(codes), 1 / variance)

    def binomial(self, codes: np.ndarray) -> np.ndarray:
        return self._events(self._y, codes)

    def categorical(self, codes: np.ndarray) -> np.ndarray:
        """A row of curvatures for each linear predictor."""
        levels = range(1, len(self._location) + 1)
        return np.array([self._events(self._y == level, codes) for level in levels])

    def ordinal(self, codes: np.ndarray) -> np.ndarray:
        return np.full(len(codes), (1 - np.sum(level_shares(self._cases) ** 3)) / 3)

    def _events(self, successes: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Each level's share is shrunk to the overall one, as by a prior sd of 1 in log odds."""
        trials, weights = self._cases.trials, self._cases.weights
        overall = (successes @ weights + 0.5) / (trials @ weights + 1)
        prior = 1 / (overall * (1 - overall))
        share = (self._totals(successes, codes) + prior * overall) / (
            self._totals(trials, codes) + prior
        )
        return trials * share * (1 - share)

    def _totals(self, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        return np.bincount(codes, values * self._cases.weights)[codes]

    def _variance(self, values: np.ndarray) -> float:
        residuals, noise, weights = self._residuals(values)
        return max(residuals**2 @ weights / (noise**2 @ weights), 1e-12)

    def _residuals(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Least-squares residuals of `values` and of unit noise, and the weights of their rows.

        The second show what fitting takes away, so no degrees of freedom need counting. If the
        terms can fit every row, the residuals are those about the mean.
        """
        rows, matrix, noise, left = self._sample
        values, weights = values[rows] - values[rows].mean(), self._cases.weights[rows]
        if left @ left < 1:
            return values, noise, weights
        free = abs(left) > 1e-3
        return _unexplained(matrix, values)[free], left[free], weights[free]

    @cached_property
    def _sample(self) -> tuple[np.ndarray, sparse.csr_array, np.ndarray, np.ndarray]:
        """Rows from some levels of the finest group, their columns, noise, and its residuals."""
        rng, cases = np.random.default_rng(0), self._cases
        finest = max((group.factor for group in cases.groups), key=lambda f: len(f.levels))
        rows = np.flatnonzero(cases.weights)
        share = max(SAMPLE_ROWS / len(rows), SAMPLE_LEVELS / len(np.unique(finest.codes[rows])))
        rows = rows[(rng.random(len(finest.levels)) < share)[finest.codes[rows]]]
        rows = rng.permutation(rows)[:SAMPLE_ROWS]
        matrix, noise = _every_column(cases, rows), rng.normal(size=len(rows))
        return rows, matrix, noise, _unexplained(matrix, noise)


def _every_column(cases: Cases, rows: np.ndarray) -> sparse.csr_array:
    """The fixed and the group terms' columns, each centred where it applies and of length 1."""
    entries = [(np.zeros(len(rows), int), np.ones(len(rows)))]
    entries += [(c[rows], v[rows]) for term in cases.terms for c, v in term.entries()]
    entries += [(g.factor.codes[rows], v[rows]) for g in cases.groups for v in g.columns()]
    blocks = []
    for codes, values in entries:
        _, codes = np.unique(codes, return_inverse=True)
        values = values - values.mean() if np.ptp(values) else np.ones(len(rows))
        lengths = np.sqrt(np.bincount(codes, values**2))
        scaled = values / np.where(lengths > 0, lengths, 1)[codes]
        blocks.append(sparse.csr_array((scaled, (np.arange(len(rows)), codes))))
    return sparse.hstack(blocks, format="csr")


def _unexplained(matrix: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    return values - matrix @ lsqr(matrix, values, atol=1e-7, btol=1e-7, iter_lim=100)[0]
