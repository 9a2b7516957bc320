"""A fitted model on some rows: summaries, simulations and log likelihoods, block by block."""

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array
from scipy import special

from ergodica.backend.compiling import compiled
from ergodica.models.regression import names
from ergodica.models.regression.cases import Cases, Predictors
from ergodica.models.regression.factors import numbers_of
from ergodica.models.regression.families import Family
from ergodica.models.regression.linear import Draws, LinearPredictor
from ergodica.models.regression.outcomes import Noise
from ergodica.models.regression.specification import Specification

BLOCK_NUMBERS = 2**16  # rows × draws, few enough to stay in cache
LIKELIHOOD_NUMBERS = 2**20
TAIL_SIMULATIONS = 100  # how many lie beyond each end of an interval
FEWEST_SIMULATIONS, MOST_SIMULATIONS = 2_000, 100_000


class Predictive:
    """Arrays have axes (row, draw), after an axis of levels where there is one."""

    def __init__(
        self, specification: Specification, predictors: Predictors, draws: Draws, seed: int
    ) -> None:
        self._family, self._levels = specification.family, specification.levels
        self._trials, self._count, self._seed = predictors.trials, draws.count, seed
        self._extra, intercept = np.zeros((0, draws.count)), None
        if self._family.dispersion:
            self._extra = draws[self._family.dispersion]
        if self._family.is_ordinal:
            cutpoints = draws.stack(names.cutpoints(self._levels))
            self._extra, intercept = np.diff(cutpoints, axis=0), -cutpoints[0]
        self._linear = [
            LinearPredictor(predictors, draws, suffix, intercept, [seed, i + 1])
            for i, suffix in enumerate(specification.suffixes)
        ]

    @staticmethod
    def no_summary(specification: Specification) -> dict[str, Any]:
        """What `summarise` would give for no rows."""
        family, columns = specification.family, ["mean", "sd", "lower", "upper"]
        if not (family.is_categorical or family.is_ordinal):
            return dict.fromkeys(columns + ["probability"] * family.has_trials, np.zeros(0))
        columns += [f"p[{level}]" for level in specification.levels]
        return dict.fromkeys(columns, np.zeros(0)) | {"likeliest": pd.array([], "str")}

    def summarise(self, level: float) -> dict[str, np.ndarray]:
        """The columns of `predict_table`."""
        tail, family = (1 - level) / 2, self._family
        if family.simulate:
            summary = self._simulated_summary(tail)
        elif family.is_categorical:
            summary = self._categorical_summary
        else:
            summary = self._ordered_summary
        columns: dict[str, np.ndarray] = {}
        numbers = max(self._count, FEWEST_SIMULATIONS if family.simulate else 0)
        numbers *= max(1, len(self._levels) - 1)
        for rows in self._blocks(max(1, BLOCK_NUMBERS // numbers)):
            for name, part in summary(rows, tail).items():
                if name not in columns:
                    columns[name] = np.empty(len(self._trials), part.dtype)
                columns[name][rows] = part
        return columns

    def simulate(self) -> np.ndarray:
        """A response for each row and draw, or its position among the levels."""
        rng, rows = np.random.default_rng([self._seed, 0]), slice(None)
        first, second = rng.uniform(1e-12, 1, (2, len(self._trials), self._count))
        if self._family.simulate:
            noise = Noise(first, special.ndtri(first), self._family.spread(second, self._extra))
            return self._family.simulate(self._expected(rows), self._trials[rows, None], noise)
        return (self._probabilities(rows).cumsum(0)[:-1] < first).sum(0)

    def log_likelihoods(self, cases: Cases) -> Iterator[np.ndarray]:
        """Each row's weighted log likelihood, in the response's own units."""
        total, family = len(self._trials), self._family
        size = min(total, max(1, LIKELIHOOD_NUMBERS // (self._count * len(self._linear))))
        for block in self._blocks(size):
            rows = np.arange(block.start, block.start + size).clip(max=total - 1)  # one shape
            y, predictor = cases.response.values[rows], self._predictor(rows)
            if family.is_standardised:  # in float64, whatever the response's size
                y, predictor = np.zeros(size), predictor - y[:, None]
            arrays = (y, predictor, self._trials[rows], self._extra, cases.weights[rows])
            values = _log_likelihoods(family, *(array.astype(np.float32) for array in arrays))
            yield np.asarray(values)[: total - block.start]

    def _blocks(self, size: int) -> Iterator[slice]:
        return (slice(start, start + size) for start in range(0, len(self._trials), size))

    def _predictor(self, rows: Any) -> np.ndarray:
        if self._family.is_categorical:
            return np.array([linear(rows) for linear in self._linear])
        return self._linear[0](rows)

    def _expected(self, rows: Any) -> np.ndarray:
        """For one trial."""
        return self._family.expect(self._predictor(rows))

    def _probabilities(self, rows: Any) -> np.ndarray:
        if self._family.is_categorical or self._family.is_ordinal:
            return self._family.expect(self._predictor(rows), self._extra)
        chance = self._expected(rows)
        return np.array([1 - chance, chance])

    def _simulated_summary(self, tail: float) -> Any:
        """All rows share one stratified sample of noise, so a row's interval is its own."""
        wanted = np.clip(TAIL_SIMULATIONS / tail, FEWEST_SIMULATIONS, MOST_SIMULATIONS)
        rank = max(1, round(wanted * tail))
        count = round(rank / tail) - 1
        rng, family = np.random.default_rng([self._seed, 0]), self._family
        chosen = np.arange(count) * self._count // count
        first, second = (rng.permutation(np.arange(1, count + 1) / (count + 1)) for _ in range(2))
        noise = Noise(first, special.ndtri(first), family.spread(second, self._extra[..., chosen]))

        def summary(rows: slice, tail: float) -> dict[str, np.ndarray]:
            assert family.simulate
            expected, trials = self._expected(rows), self._trials[rows]
            simulated = family.simulate(expected.take(chosen, axis=1), trials[:, None], noise)
            simulated.sort(axis=1)
            mean, sd = _moments(expected)
            columns = {"mean": trials * mean, "sd": trials * sd}
            columns |= {"lower": simulated[:, rank - 1], "upper": simulated[:, count - rank]}
            return columns | ({"probability": mean} if family.has_trials else {})

        return summary

    def _ordered_summary(self, rows: slice, tail: float) -> dict[str, np.ndarray]:
        """Levels count as their numbers, or as their ranks from 1. An event counts as 1."""
        if self._family.is_ordinal:
            probabilities, scores = self._probabilities(rows), _scores(self._levels)
            shares = probabilities.mean(-1)
            mean, sd = _moments(np.tensordot(scores, probabilities, 1))
        else:
            mean, sd = _moments(self._expected(rows))
            shares, scores = np.array([1 - mean, mean]), np.arange(2.0)
        lower, upper = (
            scores[(shares.cumsum(0)[:-1] < share).sum(0)] for share in (tail, 1 - tail)
        )
        columns = {"mean": mean, "sd": sd, "lower": lower, "upper": upper}
        return columns | (self._by_level(shares) if self._family.is_ordinal else {})

    def _categorical_summary(self, rows: slice, tail: float) -> dict[str, np.ndarray]:
        """Levels have no mean, so this is of the likeliest one's probability."""
        probabilities = self._probabilities(rows)
        shares = probabilities.mean(-1)
        likeliest = probabilities[shares.argmax(0), np.arange(shares.shape[1])]
        mean, sd = _moments(likeliest)
        ranks = np.round(np.array([tail, 1 - tail]) * (self._count - 1)).astype(int)
        lower, upper = np.sort(likeliest, axis=1)[:, ranks].T
        return {"mean": mean, "sd": sd, "lower": lower, "upper": upper} | self._by_level(shares)

    def _by_level(self, shares: np.ndarray) -> dict[str, np.ndarray]:
        columns = {f"p[{level}]": share for level, share in zip(self._levels, shares, strict=True)}
        return columns | {"likeliest": np.array(self._levels, object)[shares.argmax(0)]}


def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = values.mean(1)
    deviations = values - mean[:, None]
    return mean, np.sqrt(np.vecdot(deviations, deviations) / max(values.shape[1] - 1, 1))


def _scores(levels: list[str]) -> np.ndarray:
    if (numbers := numbers_of(levels)) is not None and (np.diff(numbers) > 0).all():
        return numbers
    return np.arange(1.0, len(levels) + 1)


@compiled
def _log_likelihoods(
    family: Family, y: Array, predictor: Array, trials: Array, extra: Array, weights: Array
) -> Array:
    def one(y: Array, predictor: Array, trials: Array, extra: Array) -> Array:
        extras = [extra] if family.dispersion or family.is_ordinal else []
        return family.log_likelihood(y, predictor, *([trials] if family.has_trials else extras))

    over_draws = jax.vmap(one, (None, -1, None, -1))
    over_rows = jax.vmap(over_draws, (0, -2, 0, None))
    return weights[:, None] * over_rows(y, predictor, trials, extra)
