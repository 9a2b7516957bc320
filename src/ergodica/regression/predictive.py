"""A fitted model on some rows: summaries, simulations and log likelihoods, block by block."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ergodica.families.family import Aux
from ergodica.families.numeric import FEWEST_SIMULATIONS
from ergodica.formula.model_frame import ModelFrame, Predictors
from ergodica.regression.coefficients import Coefficients, NamedDraws
from ergodica.regression.layout import DesignMatrix, Layout
from ergodica.regression.specification import Specification

BLOCK_NUMBERS = 2**16  # rows × draws, few enough to stay in cache
LIKELIHOOD_NUMBERS = 2**20
GATHERED_NUMBERS = 2**22  # coefficients × draws, past which the rows are taken in parts


class Predictive:
    """Arrays have axes (row, draw), after an axis of outputs or levels where there is one."""

    def __init__(
        self, specification: Specification, predictors: Predictors, draws: NamedDraws, seed: int
    ) -> None:
        self._family, self._levels = specification.family, specification.levels
        self._trials, self._count, self._seed = predictors.trials, draws.count, seed
        self._aux, intercept = draws.stack(self._family.parameters), None
        if self._family.chance:
            self._aux[-1] /= 1 - self._aux[-1]
        if specification.cutpoints:
            cutpoints = draws.stack(specification.cutpoints)
            self._aux, intercept = np.diff(cutpoints, axis=0), -cutpoints[0]
        layout, self._offset = Layout.as_written(predictors), predictors.offset
        self._matrix = layout.matrix(layout.data(predictors, float), len(predictors), float)
        self._outputs = [
            Coefficients(layout, predictors.groups, draws, suffix, intercept, [seed, i + 1])
            for i, suffix in enumerate(specification.suffixes)
        ]

    @staticmethod
    def no_summary(specification: Specification) -> dict[str, Any]:
        """What `summarise` would give for no rows."""
        family, levels = specification.family, specification.levels
        aux = np.ones((len(specification.cutpoints[1:]) + len(family.parameters), 1))
        summary = family.summary(levels, 1, 0.5, np.random.default_rng(0))
        columns = summary(np.zeros((len(specification.suffixes), 0, 1)), np.zeros((0, 1)), aux)
        return {name: pd.array(x, "str") if x.dtype == object else x for name, x in columns.items()}

    def summarise(self, level: float) -> dict[str, np.ndarray]:
        """The columns of `predict_table`."""
        rng, columns = np.random.default_rng([self._seed, 0]), dict[str, np.ndarray]()
        summary = self._family.summary(self._levels, self._count, (1 - level) / 2, rng)
        numbers = max(self._count, FEWEST_SIMULATIONS) * max(1, len(self._levels) - 1)
        for rows, eta, aux in self._predictors(max(1, BLOCK_NUMBERS // numbers)):
            for name, part in summary(eta, self._trials[rows, None], aux).items():
                if name not in columns:
                    columns[name] = np.empty(len(self._trials), part.dtype)
                columns[name][rows] = part
        return columns

    def simulate(self) -> np.ndarray:
        """A response for each row and draw, or its position among the levels."""
        rng = np.random.default_rng([self._seed, 0])
        uniforms = rng.uniform(1e-12, 1, (2, len(self._trials), self._count))
        parts = [
            self._family.simulate(self._trials[rows, None], eta, aux, uniforms[:, rows])
            for rows, eta, aux in self._predictors(len(self._trials))
        ]
        return np.concatenate(parts)

    def log_likelihoods(self, cases: ModelFrame, precision: str) -> Iterator[np.ndarray]:
        """Each row's weighted log likelihood, in the response's own units."""
        size = max(1, LIKELIHOOD_NUMBERS // (self._count * len(self._outputs)))
        for rows, eta, aux in self._predictors(size):
            y = cases.response.values[rows, None]
            if self._family.is_location_scale:  # in float64, whatever the response's size
                y, eta = 0 * y, eta - y
            arrays = (x.astype(precision) for x in (y, self._trials[rows, None], eta))
            with np.errstate(all="ignore"):
                values = self._family.log_density(*arrays, [x.astype(precision) for x in aux])
                values *= cases.weights[rows, None]
            yield values

    def _predictors(self, size: int) -> Iterator[tuple[slice, np.ndarray, Aux]]:
        """Blocks of at most so many rows, each with its `eta` and `aux`."""
        for first, touched, matrix in self._parts(0, len(self._trials)):
            table = np.empty((len(self._outputs), len(touched), self._count))
            for output, own in zip(self._outputs, table, strict=True):
                output.fill(touched, own)
            for start in range(0, len(matrix.dense), size):
                eta = matrix.take(slice(start, start + size)).times(table)
                rows = slice(first + start, first + start + eta.shape[1])
                eta += self._offset[rows, None]
                yield rows, eta, self._aux

    def _parts(self, start: int, stop: int) -> Iterator[tuple[int, np.ndarray, DesignMatrix]]:
        """Runs of rows that meet few enough group effects and levels to gather all their draws."""
        touched, matrix = self._matrix.take(slice(start, stop)).compact()
        numbers = (len(touched) - len(matrix.positions)) * self._count * len(self._outputs)
        if numbers <= GATHERED_NUMBERS or stop - start == 1:
            yield start, touched, matrix
        else:
            yield from self._parts(start, middle := (start + stop) // 2)
            yield from self._parts(middle, stop)
