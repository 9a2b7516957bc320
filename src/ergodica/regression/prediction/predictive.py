"""A fitted model on some rows: summaries, simulations and log likelihoods, block by block."""

from collections.abc import Iterator
from dataclasses import replace
from operator import methodcaller
from typing import Any

import numpy as np
import pandas as pd

from ergodica.diagnostics.ranks import quantiles
from ergodica.families.family import Aux
from ergodica.families.known import Known
from ergodica.families.leveled import LeveledFamily
from ergodica.families.numeric import FEWEST_SIMULATIONS
from ergodica.formula.model_frame import ModelFrame, Predictors
from ergodica.regression.design.layout import DesignMatrix, Layout
from ergodica.regression.prediction.coefficients import Coefficients, NamedDraws
from ergodica.regression.specification import Specification
from ergodica.regression.structure.linear import aux_of
from ergodica.regression.structure.names import prefix

BLOCK_NUMBERS = 2**16  # rows × draws, few enough to stay in cache
EXPECTED_NUMBERS, LIKELIHOOD_NUMBERS = 2**18, 2**20
MEAN_INTERVAL = "mean_lower", "mean_upper"
GATHERED_NUMBERS = 2**22  # coefficients × draws, past which the rows are taken in parts


class Predictive:
    """The predictive distribution of some rows.

    Arrays have axes (row, draw), after an axis of outputs or levels where there is one.
    """

    def __init__(
        self, specification: Specification, predictors: Predictors, draws: NamedDraws, seed: int
    ) -> None:
        self._family, self._levels = specification.family, specification.levels
        self._known, self._rows = predictors.known, len(predictors)
        self._count, self._seed = draws.count, seed
        self._sides, suffixes = predictors.sides, specification.suffixes
        modelled = [side.parameter for side in predictors.others]
        constants = [name for name in self._family.parameters if name not in modelled]
        self._constants, intercept = draws.stack(constants), None
        if self._family.chance in constants:
            self._constants[-1] /= 1 - self._constants[-1]
        if specification.cutpoints:
            cutpoints = draws.stack(specification.cutpoints)
            self._constants, intercept = np.diff(cutpoints, axis=0), -cutpoints[0]
        self._matrices, self._outputs = list[DesignMatrix](), list[list[Coefficients]]()
        for side in self._sides:
            layout, own = Layout.as_written(side), replace(draws, prefix=prefix(side.parameter))
            self._matrices.append(layout.matrix(layout.data(side, float), len(side), float))
            self._outputs.append(
                [
                    Coefficients(layout, side, own, suffix, intercept, [seed, i])
                    for i, suffix in enumerate(suffixes, 1 + len(self._outputs))
                ]
            )
        self._width = len(self._sides) * len(suffixes) * draws.count

    @staticmethod
    def no_summary(specification: Specification) -> dict[str, Any]:
        """The columns of `summarise`, with their types and no rows."""
        family, levels = specification.family, specification.levels
        aux = np.ones((len(specification.cutpoints[1:]) + len(family.parameters), 1))
        summary = family.summary(levels, 1, 0.5, np.random.default_rng(0))
        known = Known(*np.zeros((4, 0, 1)))
        columns = summary(np.zeros((len(specification.suffixes), 0, 1)), known, aux)
        columns |= dict.fromkeys(MEAN_INTERVAL, np.zeros(0))
        return {name: pd.array(x, "str") if x.dtype == object else x for name, x in columns.items()}

    def summarise(self, level: float) -> dict[str, np.ndarray]:
        """The columns of `predict_table`."""
        rng, columns = np.random.default_rng([self._seed, 0]), dict[str, np.ndarray]()
        summary = self._family.summary(self._levels, self._count, (1 - level) / 2, rng)
        numbers = max(self._count, FEWEST_SIMULATIONS) * max(1, len(self._levels) - 1)
        for rows, eta, aux in self._predictors(max(1, BLOCK_NUMBERS // numbers)):
            found = summary(eta, self._known[rows, None], aux)
            ends: Any = found["lower"], found["upper"]
            if self._family.response != "unordered":  # whose interval is already of a probability
                ends = quantiles(self._expected(rows, eta, aux), [(1 - level) / 2, (1 + level) / 2])
            for name, part in (found | dict(zip(MEAN_INTERVAL, ends, strict=True))).items():
                if name not in columns:
                    columns[name] = np.empty(self._rows, part.dtype)
                columns[name][rows] = part
        return columns

    def expectations(self, by_level: bool) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of each level's probability if `by_level`, or else of the expected response."""
        family, size = self._family, EXPECTED_NUMBERS // self._count // max(len(self._levels), 1)
        for rows, eta, aux in self._predictors(max(1, size)):
            if by_level and isinstance(family, LeveledFamily):
                yield rows, family.probabilities(eta, aux)
            else:
                yield rows, self._expected(rows, eta, aux)[None]

    def simulations(self, rng: np.random.Generator) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of a response for each row and draw, or of its position among the levels."""
        for rows, eta, aux in self._predictors(max(1, EXPECTED_NUMBERS // self._width)):
            uniforms = rng.uniform(1e-12, 1, (self._family.uniforms, *eta.shape[1:]))
            yield rows, self._family.simulate(self._known[rows, None], eta, aux, uniforms)

    def simulate(self) -> np.ndarray:
        """All the `simulations` in one array."""
        rng = np.random.default_rng([self._seed, 0])
        return np.concatenate([block for _, block in self.simulations(rng)])

    def responses(self, rng: np.random.Generator) -> Iterator[tuple[slice, np.ndarray]]:
        """The `simulations` with levels as their scores, laid out as `expectations` are."""
        family = self._family
        scores = family.scores(self._levels) if isinstance(family, LeveledFamily) else None
        for rows, block in self.simulations(rng):
            yield rows, (block if scores is None else scores[block])[None]

    def log_likelihoods(self, cases: ModelFrame, precision: str) -> Iterator[np.ndarray]:
        """Each row's weighted log likelihood, in the response's own units."""
        size, cast = max(1, LIKELIHOOD_NUMBERS // self._width), methodcaller("astype", precision)
        for rows, eta, aux in self._predictors(size):
            y, known = (
                self._family.encoded(cases.response.values[rows, None]),
                cases.known[rows, None],
            )
            if self._family.is_location_scale:  # in float64, whatever the response's size
                y, known, eta = 0 * y, known.standardised(y), eta - y
            with np.errstate(all="ignore"):
                values = self._family.log_density(
                    cast(y), cast(known), cast(eta), [*map(cast, aux)]
                )
                values *= cases.weights[rows, None]
            yield values

    def _expected(self, rows: slice, eta: np.ndarray, aux: Aux) -> np.ndarray:
        if (family := self._family).has_cutpoints and isinstance(family, LeveledFamily):
            return np.tensordot(family.scores(self._levels), family.probabilities(eta, aux), 1)
        return family.mean(self._known[rows, None], eta, aux)

    def _predictors(self, size: int) -> Iterator[tuple[slice, np.ndarray, Aux]]:
        """Blocks of at most so many rows, each with its `eta` and `aux`."""
        for first, parts in self._parts(0, self._rows):
            tables = [
                _gathered(outputs, touched)
                for outputs, (touched, _) in zip(self._outputs, parts, strict=True)
            ]
            total = len(parts[0][1].dense)
            for start in range(0, total, size):
                some, etas = slice(start, min(start + size, total)), {}
                rows = slice(first + some.start, first + some.stop)
                for side, (_, matrix), table in zip(self._sides, parts, tables, strict=True):
                    etas[side.parameter] = matrix.take(some).times(table)
                    etas[side.parameter] += side.offset[rows, None]
                yield rows, etas.pop(""), aux_of(self._family, self._constants, etas)

    def _parts(
        self, start: int, stop: int
    ) -> Iterator[tuple[int, list[tuple[np.ndarray, DesignMatrix]]]]:
        """Runs of rows that use few enough coefficients for all their draws to be gathered.

        Each comes as its first row, and for each side the coefficients used and their design.
        """
        parts = [matrix.take(slice(start, stop)).compact() for matrix in self._matrices]
        met = sum(len(touched) - len(matrix.positions) for touched, matrix in parts)
        if met * len(self._outputs[0]) * self._count <= GATHERED_NUMBERS or stop - start == 1:
            yield start, parts
        else:
            yield from self._parts(start, middle := (start + stop) // 2)
            yield from self._parts(middle, stop)


def _gathered(outputs: list[Coefficients], positions: np.ndarray) -> np.ndarray:
    """The draws of the coefficients at `positions`, with axes (output, coefficient, draw)."""
    table = np.empty((len(outputs), len(positions), outputs[0].draws.count))
    for output, own in zip(outputs, table, strict=True):
        output.fill(positions, own)
    return table
