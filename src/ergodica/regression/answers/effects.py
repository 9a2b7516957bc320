"""Average effects: how the expected response changes with one column, the others as they are."""

import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ergodica.errors import DataError, SettingError
from ergodica.files.blocks import each, first, summed
from ergodica.files.names import find_column, loosely
from ergodica.formula.declared import listed
from ergodica.formula.evaluate import Evaluator
from ergodica.formula.expressions import Variable, as_numeric
from ergodica.formula.factors import label_of
from ergodica.formula.nudging import NudgedEvaluator, has_slope
from ergodica.formula.parsing import Formula
from ergodica.formula.rows import UsableRows
from ergodica.formula.times import time_of
from ergodica.regression.answers.average import rows_of
from ergodica.regression.answers.estimates import estimates, index_of
from ergodica.regression.answers.strata import Scenario, Strata
from ergodica.regression.fitted import FittedRegression
from ergodica.regression.prediction.forecast import Forecast

STEP = 1e-4  # of a central difference, in the column's sds
SMALLEST_STEP = 1e-9  # likewise, for a value so near 0 that it may be under a logarithm
MOST_VALUES = 1000
NAME_VALUES = "Name the values to compare, as in values=[20, 40, 60], or --value 20 --value 40."


@dataclass(frozen=True)
class Effect(ABC):
    """The effect of one column: the differences between some scenarios' mean responses."""

    forecast: Forecast
    column: str

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """A name for each scenario after the first, which is the baseline."""

    @property
    def columns(self) -> list[str]:
        """The columns that the rows must have."""
        return self.forecast.columns

    @abstractmethod
    def scenarios(self, frame: pd.DataFrame) -> Iterator[Scenario]:
        """The baseline, and then one for each of the `names`."""

    def check(self, rows: UsableRows) -> None:
        """Evaluate the table's own rows once, so that errors and warnings name those rows."""
        self.forecast.predictors(rows)

    def averaged(self, strata: Strata, level: float, named: bool = False) -> pd.DataFrame:
        """`RegressionFit.effects`. With strata, a sole effect is in the index only if `named`."""
        self.check(strata.rows)
        means = strata.means(self.forecast, self.columns, self.scenarios, 1 + len(self.names))
        found = estimates((x[:, 1:] - x[:, :1] for x in means), level)
        names = self.names * (named or len(self.names) > 1 or strata.keys.columns.empty)
        return found.set_axis(index_of(strata.keys, effect=names, outcome=self.forecast.outcomes))


@dataclass(frozen=True)
class Contrasts(Effect):
    """The effects of setting the column to each of the `values` in every row."""

    values: list[Any]
    is_indicator: bool = False

    @property
    def names(self) -> list[str]:
        if self.is_indicator:
            return [self.column]
        return [f"{self.column}={label_of(value)}" for value in self.values[1:]]

    @property
    def columns(self) -> list[str]:
        return [name for name in self.forecast.columns if name != self.column]

    def scenarios(self, frame: pd.DataFrame) -> Iterator[Scenario]:
        rows = UsableRows.of(frame, self.columns)
        for value in self.values:
            yield self.forecast.predictors(self._with(rows, value)), 1.0

    def check(self, rows: UsableRows) -> None:
        example = rows.whole[self.columns].iloc[np.full(len(self.values), rows.kept.argmax())]
        tried = example.assign(**{self.column: self.values}).reset_index(drop=True)
        self.forecast.predictors(self._with(rows, self.values[0]))
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", f"`(?!{re.escape(self.column)}`).* new level")
                self.forecast.predictors(UsableRows.of(tried, self.forecast.columns))
        except DataError as error:
            raise DataError(f"With a row for each of the values: {error}") from error

    def _with(self, rows: UsableRows, value: Any) -> UsableRows:
        same = pd.Categorical.from_codes(np.zeros(len(rows), np.int8), pd.Index([value]))
        return replace(rows, columns=rows.columns | {self.column: pd.Series(same)})


@dataclass(frozen=True)
class Slope(Effect):
    """The derivative in a numeric column, by central differences (one-sided at the ends)."""

    low: float
    high: float
    sd: float

    @property
    def names(self) -> list[str]:
        return [self.column]

    def scenarios(self, frame: pd.DataFrame) -> Iterator[Scenario]:
        rows = UsableRows.of(frame, self.columns)
        x = _numbers(self.forecast, rows, self.column)
        scale = abs(x).clip(self.sd * SMALLEST_STEP / STEP, self.sd) if self.low > 0 else self.sd
        step = np.maximum(STEP * scale, 16 * np.spacing(abs(x)))
        below = np.where(x >= self.low, np.maximum(x - step, self.low), x)
        above = np.where(x <= self.high, np.minimum(x + step, self.high), x + step)
        above = np.where(above > below, above, x + step)
        for values in (below, above):
            scope = partial(NudgedEvaluator, column=self.column, values=values)
            yield self.forecast.predictors(rows, scope), 1 / (above - below)


def effect_of(
    fit: FittedRegression, forecast: Forecast, column: str, table: Any, values: Any
) -> Effect:
    """`Contrasts` for a factor, an indicator or given `values`, and otherwise a `Slope`.

    The fitted rows decide which, or `table` if the fit does not have them.
    """
    column, state = predictor_named(forecast, column), forecast.specification.state
    if values is not None:
        return Contrasts(forecast, column, _values(values))
    variables = [x for x in forecast.formula.predictors if column in x.columns]
    if not (state.numeric.get(column) or is_read_as_days(forecast, column)):
        return Contrasts(forecast, column, _values(levels_of(forecast, column), column))
    table = None if fit._has_fitted_rows else table
    x = _numbers(forecast, rows_of(fit, forecast, table, [column]).rows, column)
    if first(lambda part: (part != 0) & (part != 1), x) is None:
        return Contrasts(forecast, column, [0, 1], is_indicator=True)
    _require_movable(forecast.formula, column)
    if variables and not any(has_slope(variable.tree, column) for variable in variables):
        raise SettingError(
            f"`{column}` has no slope, since `{variables[0].text}` changes only in steps. "
            + NAME_VALUES
        )
    ends = np.array([*each(lambda part: (part.min(), part.max()), x)], float)
    mean = summed(lambda part: part.sum(), x) / len(x)
    sd = np.sqrt(summed(lambda part: ((part - mean) ** 2).sum(), x) / len(x))
    return Slope(forecast, column, ends.min(), ends.max(), sd or abs(mean))


def _require_movable(formula: Formula, column: str) -> None:
    """Refuse a slope in a column that counts trials or bounds the response."""
    if formula.planned_trials and column in formula.planned_trials.columns:
        role, other = "counts the trials", " For a success's probability, give probabilities=True."
    elif any(column in x.columns for key, x in formula.added.items() if key in ("lb", "ub")):
        role, other = "is a bound in trunc()", ""
    else:
        return
    raise SettingError(f"`{column}` has no slope, since it {role}. {NAME_VALUES}{other}")


def is_read_as_days(forecast: Forecast, column: str) -> bool:
    """Whether the column holds times, which a smooth or as.numeric() turns into numbers."""
    formula, levels = forecast.formula, forecast.specification.state.levels.get(column)
    smoothed = [x.text for side in formula.sides for one in side.smooths for x in one.variables]
    converted = any(f"as_numeric({column})" in x.text for x in formula.predictors)
    return bool(levels and time_of(levels[0])) and (converted or column in smoothed)


def _numbers(forecast: Forecast, rows: UsableRows, column: str) -> np.ndarray:
    scope = Evaluator(rows, forecast.specification.state, fitting=False)
    return scope.numbers(as_numeric(Variable.column(column).tree))


def predictor_named(forecast: Forecast, name: Any) -> str:
    """The formula's spelling of a column that the expected response depends on."""
    columns = forecast.columns
    if not isinstance(name, str):
        raise SettingError(f"The column's name comes first. The predictors are {listed(columns)}.")
    if loosely(name.strip("`")) in map(loosely, columns):
        return columns[find_column(name.strip("`"), columns)]
    if name in forecast.specification.formula.predictor_columns:
        raise SettingError(
            f"`{name}` has no effect with groups=False or probabilities=True. Leave that out."
        )
    raise SettingError(
        f"`{name}` is not a column on the formula's right side, which has "
        f"{listed(columns, 30) or 'none'}. Name a column, such as x for log(x)."
    )


def levels_of(forecast: Forecast, column: str) -> list[str]:
    """A factor's levels in the order that the formula gives them, with the baseline first."""
    known = forecast.specification.state.levels
    for variable in forecast.formula.predictors:
        order = known.get(variable.text, [])
        if variable.name == column and {*order} == {*known[column]}:
            return order
    return known[column]


def _values(values: Any, factor: str | None = None) -> list[Any]:
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    values = pd.Series(list(values) if is_list else [], dtype=object)
    if factor and len(values) < 2:
        raise SettingError(f"`{factor}` has only one level, and so no effect.")
    if factor and len(values) > MOST_VALUES:
        raise SettingError(
            f"`{factor}` has {len(values):,} levels, and up to {MOST_VALUES:,} can be compared. "
            "Name those that you want, as in values=[baseline, other]."
        )
    if not 2 <= len(values) <= MOST_VALUES or values.isna().any():
        raise SettingError(
            f"values is a list of 2 to {MOST_VALUES:,} of the column's values, with the baseline "
            "first, as in values=[20, 40, 60]."
        )
    return values.tolist()
