"""A fit's draws as a function of a table's rows."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ergodica.errors import DataError, SettingError
from ergodica.files.blocks import slices
from ergodica.files.names import loosely
from ergodica.files.scratch import empty_columns
from ergodica.formula.evaluate import Evaluator
from ergodica.formula.model_frame import Predictors
from ergodica.formula.parsing import Formula
from ergodica.formula.rows import UsableRows, column_labels
from ergodica.formula.scope import Scope
from ergodica.regression.prediction.coefficients import NamedDraws
from ergodica.regression.prediction.predictive import Predictive
from ergodica.regression.specification import Specification, distrusting

MOST_NUMBERS = 2**31  # in an array with an entry for each draw and row

Blocks = Iterator[tuple[slice, np.ndarray]]
"""Some rows' positions, and values with axes (outcome, row, draw)."""


@dataclass(frozen=True)
class Forecast:
    """A fit's draws, with the options under which they are applied to rows.

    Attributes:
        seed: for the effects of new groups, and for simulations.
        groups: if not, every group effect is zero.
        probabilities: whether to give those of a success or of each level, in place of the
            expected count or score.
    """

    specification: Specification
    draws: NamedDraws
    chains: int
    seed: int = 0
    groups: bool = True
    probabilities: bool = False

    def __post_init__(self) -> None:
        for name in ("groups", "probabilities"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise SettingError(f"{name} must be True or False, but is {value!r}.")
        family = self.specification.family
        if self.probabilities and not (family.has_trials or self.specification.levels):
            raise SettingError(
                f"The family {family.name} has no levels or trials, so leave out probabilities."
            )

    @cached_property
    def formula(self) -> Formula:
        """The formula without the parts that these options ignore.

        A success's probability is that of one trial, untruncated.
        """
        formula = self.specification.formula
        formula = formula if self.groups else formula.without_groups()
        return replace(formula, trials=None, added={}) if self.probabilities else formula

    @property
    def columns(self) -> list[str]:
        """The columns that a table must have."""
        return self.formula.predictor_columns

    @property
    def outcomes(self) -> list[str]:
        """The response's levels if each gets its probability, and otherwise none."""
        kind = self.specification.family.response
        by_level = kind == "unordered" or (kind == "ordered" and self.probabilities)
        return self.specification.levels * by_level

    def rows(self, table: Any, columns: list[str]) -> UsableRows:
        """`UsableRows.of`, with advice for a table that lacks the trials."""
        try:
            return UsableRows.of(table, columns)
        except DataError as error:
            trials, names = self.formula.planned_trials, map(str, column_labels(table))
            if trials and not {*map(loosely, trials.columns)} <= {*map(loosely, names)}:
                advice = "For the probability of a success, give probabilities=True."
                raise DataError(f"{error} {advice}") from error
            raise

    def predictors(self, rows: UsableRows, scope: Callable[..., Scope] = Evaluator) -> Predictors:
        with distrusting():
            return self.specification.predictors(rows, self.formula, scope)

    def predictive(self, predictors: Predictors) -> Predictive:
        with distrusting():
            return Predictive(self.specification, predictors, self.draws, self.seed)

    def expectations(self, predictors: Predictors) -> Blocks:
        """The expected responses, in blocks."""
        by_level = bool(self.outcomes)
        return self._blocks(predictors, lambda some: some.expectations(by_level))

    def expected(self, rows: UsableRows) -> np.ndarray:
        """The expected responses, with axes (chain, draw, row) and one more for any `outcomes`."""
        values = self._gathered(rows, self.expectations, len(self.outcomes) or 1)
        return values if self.outcomes else values[..., 0]

    def simulate(self, rows: UsableRows) -> np.ndarray:
        """New responses, with axes (chain, draw, row)."""
        rng = np.random.default_rng([self.seed, 0])

        def responses(predictors: Predictors) -> Blocks:
            return self._blocks(predictors, lambda some: some.responses(rng))

        return self._gathered(rows, responses, 1)[..., 0]

    def _blocks(self, predictors: Predictors, of: Callable[[Predictive], Blocks]) -> Blocks:
        for part in slices(len(predictors), predictors.width):
            for rows, values in of(self.predictive(predictors[part])):
                yield slice(part.start + rows.start, part.start + rows.stop), values

    def _gathered(
        self, rows: UsableRows, of: Callable[[Predictors], Blocks], outcomes: int
    ) -> np.ndarray:
        """The blocks joined, with axes (chain, draw, row, outcome). A dropped row has NaN."""
        shape = len(rows.kept), outcomes, self.chains, self.draws.count // self.chains
        if math.prod(shape) > MOST_NUMBERS:
            raise SettingError(
                f"{shape[0]:,} rows at {self.draws.count:,} draws make more than {MOST_NUMBERS:,} "
                "numbers. Use average, effects or predict_table, which keep only summaries, or "
                "give fewer rows or draws."
            )
        blocks: Iterable[tuple[slice, np.ndarray]] = of(self.predictors(rows)) if len(rows) else ()
        whole = np.asarray(empty_columns(shape[0], {0: np.empty((0, *shape[1:]))})[0])
        whole[~rows.kept], places = np.nan, np.flatnonzero(rows.kept)
        for some, values in blocks:
            whole[places[some]] = values.swapaxes(0, 1).reshape(-1, *shape[1:])
        return whole.transpose(2, 3, 0, 1)
