"""How the rows' information on the mean's group effects changes with the dispersion.

Their information is proportional to a power of the dispersion, and the coordinates follow it. If
the dispersion differs by level, as in `y ~ (1|g); sigma ~ (1|g)`, each level follows its own.
Otherwise a level of few rows would have a funnel, down which its effect meets its responses and
its sigma goes to zero.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ergodica.backend.arrays import Array
from ergodica.regression.coordinates.substitution import product
from ergodica.regression.likelihood.closed_form import DesignBlock, Likelihood, add_in_pairs
from ergodica.regression.structure.glm import Parameters, Regression

MOST_MET = 4  # of one of the dispersion's terms, the coefficients that a level meets, on average
MOST_SHARE = 0.1  # of what the rows say of such a coefficient, that the levels' effects may use up


class Gain(NamedTuple):
    """A linear map from a change in the dispersion's coefficients to that in log information.

    A dispersion without a formula has one coefficient: its logarithm.

    Attributes:
        shared: the part that all of a term's levels have in common.
        by_level: the rest, if it matters, with axes (level, coefficient).
    """

    shared: np.ndarray
    by_level: sparse.csr_array | None = None

    def at(self, change: Array) -> Array:
        """The log gain, with axes (level, point), or (point,) if the levels share it."""
        shared = self.shared.astype(change.dtype) @ change
        if self.by_level is None:
            return shared
        return shared + product(self.by_level, change).astype(change.dtype)

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient in the dispersion's coefficients, from that in the log gain."""
        if self.by_level is None:
            return self.shared[:, None] * gradient
        return self.shared[:, None] * gradient.sum(0) + self.by_level.T @ gradient


def gains_of(
    likelihood: Likelihood, blocks: Iterable[DesignBlock], anchor: Parameters
) -> list[list[Gain | None]]:
    """Each block's gain or None, by predictor.

    The rows are read only if the dispersion has a formula.
    """

    def with_informations(block: DesignBlock) -> tuple[DesignBlock, np.ndarray]:
        at = anchor.coefficients[..., None], np.exp(anchor.log_aux[:, None])
        dispersions = likelihood.arguments(block, *at)[1][0][:, 0]
        return block, block.weights * dispersions**regression.family.information_power

    regression = likelihood.regression
    others = ([None] * len(own.spans[1:]) for own in regression.predictors[1:])
    of_the_mean = _of_the_mean(regression, map(with_informations, blocks))
    return [of_the_mean, *map(list[Gain | None], others)]


def _of_the_mean(
    regression: Regression, blocks: Iterable[tuple[DesignBlock, np.ndarray]]
) -> list[Gain | None]:
    family, mean = regression.family, regression.mean
    power, spans = family.information_power, mean.spans[1:]
    if not (family.dispersion and power and spans):
        return [None] * len(spans)
    if family.dispersion in regression.constants:
        return [Gain(np.array([float(power)]))] * len(spans)
    means, found = _LevelMeans(regression, blocks), list[Gain | None]()
    for term, span in zip(mean.groups, spans, strict=False):
        shared, by_level = means.of(span, len(term.levels))
        found.append(Gain(power * shared, None if by_level is None else power * by_level))
    return found + [Gain(power * means.overall)] * (len(spans) - len(found))


class _LevelMeans:
    """The means of the dispersion's columns, `overall` and within each level of the mean's terms.

    `blocks` come with each row's information on the mean, by which it counts in its level.
    """

    def __init__(
        self, regression: Regression, blocks: Iterable[tuple[DesignBlock, np.ndarray]]
    ) -> None:
        self._layout = layout = regression.predictors[1].layout
        size, weight = regression.mean.layout.size, 0.0
        sums, self._squares = np.zeros((1, layout.size, 1)), np.zeros(layout.size)
        self._totals, self._dense = np.zeros(size), np.zeros((size, len(layout.shared)))
        overlaps = [sparse.csr_array((size, layout.size))]
        for block, informations in blocks:
            mean, dispersion = (design.matrix for design in block.designs[:2])
            dense, coded = dispersion.shared, dispersion.sparse
            block.designs[1].add_transposed(np.ones((1, len(block.weights), 1)), sums)
            weight += block.weights.sum()
            self._squares[layout.shared] += block.weights @ dense**2
            if mean.sparse is not None:
                counts = mean.sparse.power(2).T @ sparse.diags_array(informations)
                self._totals += counts.sum(1)
                self._dense += counts @ dense
                if coded is not None:
                    self._squares += block.weights @ coded.power(2)
                    add_in_pairs(overlaps, counts @ coded)
        self.overall = sums.ravel() / (weight or 1)  # The prior alone has no weight.
        self._coded = sparse.csr_array(sum(overlaps))

    def of(self, span: slice, levels: int) -> tuple[np.ndarray, sparse.csr_array | None]:
        """For the group term at `span`: the means that its levels share, and any of their own.

        A level has its own means of numeric columns and smooths, and of terms that it nearly
        nests in.
        """
        layout, squares = self._layout, self._squares
        by_level = sparse.hstack([sparse.eye_array(levels)] * ((span.stop - span.start) // levels))
        totals = by_level @ self._totals[span]
        averaging = sparse.diags_array(1 / np.where(totals, totals, 1)) @ by_level
        means, is_own = sparse.csr_array(averaging @ self._coded[span]), squares > 0
        for term in layout.spans:
            is_own[term] &= means[:, term].nnz <= MOST_MET * levels
        is_own[layout.shared] = layout.shared != layout.fixed.intercept
        spread = sparse.eye_array(layout.size, format="csr")[layout.shared]
        means += sparse.csr_array(averaging @ self._dense[span]) @ spread
        means = sparse.csr_array(means @ sparse.diags_array(is_own.astype(float)))
        # Each level's effect uses up about a row: this share of what is known of each coefficient.
        shares = means.power(2).sum(0) / np.maximum(squares, 1)
        if shares.sum() <= 1 and shares.max(initial=0) <= MOST_SHARE:
            return self.overall, None
        return self.overall * ~is_own, means
