"""The covariance of a block's coefficients, from the numbers that are sampled.

Below the least sd that the data can tell from zero, the posterior is flat in the sd. Its logarithm
then has a long left tail, which is slow to cross at the step that the steep right side allows. So
what is sampled is h, where a log sd is h − softplus(floor − h)²: the same above the floor, and with
a normal tail below it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ergodica.backend.arrays import Array, namespace
from ergodica.regression.coordinates import cancelling
from ergodica.regression.structure.covariance import covariance
from ergodica.regression.structure.groups import GroupTerm
from ergodica.regression.structure.scaled import ScaledTerm, least_log_sd

DIFFERENCE = 1e-5  # the step of a central difference in float64, whose error is then near 1e-10
DEEPEST = 10  # below its floor, where a log sd has a chance of about exp(−10)


class CovarianceRoot(NamedTuple):
    root: Array
    """The Cholesky factor of a level's covariance on the centred columns, or else each sd."""
    log_prior: Array
    pull_back: Any = None
    """Takes a gradient in the root and a weight for the log prior, to one in what is sampled."""


@dataclass(frozen=True)
class Population(ABC):
    """The distribution of one output's effects in a block, given its sampled sds.

    Points are along the last axis, in NumPy or JAX.

    Attributes:
        floors: for each of the term's `hyper` parameters, with an axis for the points.
        levers: those of `cancelling`, if the term needs it.
    """

    output: int
    floors: np.ndarray
    levers: np.ndarray | None

    @staticmethod
    def around(
        term: GroupTerm | ScaledTerm, output: int, hyper: np.ndarray, information: np.ndarray
    ) -> "Population":
        """The term's population, with floors set at `hyper`.

        `information` is the data's, with axes (effect, effect, level, 1).
        """
        if isinstance(term, ScaledTerm):
            floors = term.floors(output, hyper, information.reshape(-1, term.run))
            return ScaledPopulation(output, floors[:, None], None, term)
        count, floors = len(term.effects), np.full((len(hyper), 1), -1e3)  # angles have none
        least = least_log_sd(information[..., 0].diagonal().T, term.sd_precisions(output))[:, None]
        floors[:count] = least - term.log_sds(hyper[None, :, None])[0, 0]  # these are ratios
        floors[0] = least.min() - np.log(count) / 2
        levers = term.centring[0, 1:]
        if not (term.correlated and (is_far := abs(levers) > cancelling.FAR).any()):
            return GroupPopulation(output, floors, None, term)
        # So far from 0, a slope that is too small to see still moves the intercept.
        far = 1 + np.flatnonzero(is_far)
        floors[far] = np.minimum(floors[far], -2 - np.log(abs(levers[is_far, None])))
        return GroupPopulation(output, floors, levers, term)

    @abstractmethod
    def at(self, sampled: Array) -> CovarianceRoot:
        """The covariance's root and the log prior. The result may lack a `pull_back`."""

    def linearised(self, sampled: np.ndarray) -> CovarianceRoot:
        """The same as `at`, with a `pull_back`."""
        return self.at(sampled)

    def hyper(self, sampled: Array) -> tuple[Array, Array]:
        """The term's `hyper` parameters, and the log Jacobian."""
        xp, depth = namespace(sampled), self.floors - sampled.astype(float)
        soft = xp.logaddexp(0, depth)
        hyper, log_jacobian = sampled - soft**2, xp.log1p(2 * soft * xp.exp(depth - soft)).sum(0)
        if self.levers is None:
            return hyper, log_jacobian
        hyper, log_slope = cancelling.narrowed(hyper, self.levers)
        return hyper, log_jacobian + log_slope

    def sampled(self, hyper: np.ndarray) -> np.ndarray:
        """The inverse of `hyper`, by Newton's method, which a concave function makes safe."""
        sampled = hyper = hyper if self.levers is None else cancelling.widened(hyper, self.levers)
        for _ in range(20):
            soft = np.logaddexp(0, depth := self.floors - sampled)
            sampled = sampled + (hyper - sampled + soft**2) / (1 + 2 * soft * np.exp(depth - soft))
        return sampled

    def lifted(self, hyper: np.ndarray) -> np.ndarray:
        """One point's `hyper`, with any log sd that is far below its floor put back on it."""
        floors = self.floors[:, 0]
        return np.where(hyper < floors - DEEPEST, floors, hyper)


@dataclass(frozen=True)
class ScaledPopulation(Population):
    term: ScaledTerm

    def at(self, sampled: Array) -> CovarianceRoot:
        (hyper, log_jacobian), term = self.hyper(sampled), self.term
        xp, prior, log_sds = namespace(hyper), term.hyper_priors[self.output], term.sds_at(hyper)
        values, sds = xp.exp(hyper), xp.exp(log_sds.values)

        def pull_back(by_root: np.ndarray, weight: float) -> np.ndarray:
            by_hyper = log_sds.pull_back(by_root.reshape(len(sds), term.run, -1).sum(1) * sds)
            by_hyper += weight * (1 + values * prior.gradient(values, hyper))
            soft = np.logaddexp(0, depth := self.floors - sampled)
            rise = np.exp(depth - soft)
            slope, bend = 1 + 2 * soft * rise, -2 * rise * (rise + soft * (1 - rise))
            return by_hyper * slope + weight * bend / slope

        log_prior = prior.log_density(values, hyper) + hyper.sum(0) + log_jacobian
        return CovarianceRoot(sds.repeat(term.run, axis=0), log_prior, pull_back)


@dataclass(frozen=True)
class GroupPopulation(Population):
    term: GroupTerm

    def at(self, sampled: Array) -> CovarianceRoot:
        count, (hyper, log_jacobian) = len(self.term.effects), self.hyper(sampled)
        log_sds, _, root = covariance(hyper[:count], hyper[count:], self.term.centring)
        log_prior = self.term.log_prior(self.output, log_sds, hyper[count:])
        return CovarianceRoot(root, log_prior + log_jacobian)

    def linearised(self, sampled: np.ndarray) -> CovarianceRoot:
        """`at`, with a `pull_back` from central differences, which are all taken in one call."""
        count, points = sampled.shape
        steps = DIFFERENCE * np.hstack([np.eye(count), -np.eye(count), np.zeros((count, 1))])
        roots, priors, _ = self.at((sampled[:, None] + steps[..., None]).reshape(count, -1))
        roots, priors = roots.reshape(*roots.shape[:2], -1, points), priors.reshape(-1, points)

        def pull_back(by_root: np.ndarray, weight: float) -> np.ndarray:
            values = (roots * by_root[:, :, None]).sum((0, 1)) + weight * priors
            return (values[:count] - values[count:-1]) / (2 * DIFFERENCE)

        return CovarianceRoot(roots[:, :, -1], priors[-1], pull_back)
