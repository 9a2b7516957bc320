"""The expected response along one column, with the others at typical values."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ergodica.diagnostics.ranks import quantiles
from ergodica.errors import SettingError
from ergodica.files.blocks import mapped
from ergodica.formula.factors import label_of
from ergodica.formula.rows import UsableRows
from ergodica.formula.times import time_of
from ergodica.regression.answers.average import rows_of
from ergodica.regression.answers.effects import is_read_as_days, levels_of, predictor_named
from ergodica.regression.answers.estimates import require_level
from ergodica.regression.fitted import FittedRegression
from ergodica.regression.prediction.curves import Curves
from ergodica.regression.prediction.forecast import Forecast
from ergodica.regression.rows.fitted_rows import weights_of

SAMPLED_ROWS, MOST_DRAWS = 20_000, 1000  # for typical values; in each chain
GRID, TIMES, MOST_LINES = 60, 200, 8
QUANTILES = 0.1, 0.5, 0.9  # at which a numeric `by` is held


class TypicalValues:
    """The medians, commonest levels and ranges of a table's columns, from a sample of its rows."""

    def __init__(self, fit: FittedRegression, forecast: Forecast, table: Any) -> None:
        self._forecast, self._state = forecast, forecast.specification.state
        self._rows, counts, _ = rows_of(fit, forecast, table, forecast.columns)
        if table is None:
            counts = mapped(np.multiply, counts, weights_of(forecast.specification, self._rows))
        chosen = np.random.default_rng(0).choice(len(counts), min(len(counts), SAMPLED_ROWS), False)
        chosen.sort()
        columns = {name: self._rows.columns[name].take(chosen) for name in forecast.columns}
        self._some, self._weights = replace(self._rows, columns=columns), np.asarray(counts[chosen])
        if table is not None:  # for refusals that name its own rows
            forecast.predictors(self._rows)

    def value(self, column: str) -> Any:
        """The median, or the commonest level."""
        if self._state.numeric.get(column):
            return self.quantiles(column, 0.5)
        labels = self._some.labels(column)
        weights = np.bincount(labels.codes, self._weights)
        if is_read_as_days(self._forecast, column):
            return labels.levels[np.searchsorted(weights.cumsum(), weights.sum() / 2)]
        return labels.levels[weights.argmax()]

    def quantiles(self, column: str, shares: Any) -> np.ndarray:
        """The column's weighted quantiles, each a value that occurs.

        A column of labels has none.
        """
        if not self._state.numeric.get(column):
            return np.zeros(0)
        x = self._some.numbers(column)
        return np.quantile(x, shares, weights=self._weights, method="inverted_cdf")

    def grid(self, column: str) -> np.ndarray | list[str]:
        """A factor's levels, or numbers over the range that are closer where the rows are dense."""
        if is_read_as_days(self._forecast, column):
            times = self._state.levels[column]
            return [times[i] for i in np.unique(np.linspace(0, len(times) - 1, TIMES, dtype=int))]
        if not self._state.numeric.get(column):
            return levels_of(self._forecast, column)
        x = self._rows.numbers(column)
        dense = np.unique([x.min(), *self.quantiles(column, np.linspace(0, 1, GRID)), x.max()])
        if {*dense} <= {0, 1}:
            return ["0", "1"]
        if column in self._state.levels:  # as labels too, between which there is no model
            return dense
        return np.union1d(dense, np.linspace(float(dense[0]), float(dense[-1]), GRID))

    def lines(self, column: str) -> list[Any]:
        """The values of a column `by` that each get a line: its levels, or three quantiles."""
        if not isinstance(grid := self.grid(column), list):
            return np.unique(self.quantiles(column, QUANTILES)).tolist()
        if len(grid) > MOST_LINES:
            raise SettingError(
                f"`{column}` has {len(grid):,} levels, and a plot has room for {MOST_LINES} lines. "
                "Swap it with the column, or use fit.effects, whose `by` may have any number."
            )
        return grid


def curves_of(
    fit: FittedRegression, column: Any, by: Any, table: Any, level: float, probabilities: bool
) -> Iterator[Curves]:
    """The curves of `column`, or with None of each column that the expected response depends on.

    Group effects are zero, unless a column that is asked for has no other part in the model.
    """
    require_level(level)
    draws = min(fit._aligned_shape[1], MOST_DRAWS)
    probabilities = probabilities or fit._specification.family.has_trials
    forecast = fit._forecast(draws=draws, probabilities=probabilities)
    column, by = (None if x is None else predictor_named(forecast, x) for x in (column, by))
    if column is not None and column == by:
        raise SettingError(f"`{by}` is both the column and `by`. Leave out `by`.")
    without_groups = replace(forecast, groups=False)
    forecast = without_groups if {column, by} - {None} <= {*without_groups.columns} else forecast
    names = [column] if column else [x for x in _in_terms(without_groups) if x != by]
    if not names:
        return iter([])
    typical = TypicalValues(fit, forecast, table)
    held = {name: typical.value(name) for name in forecast.columns}
    found = (_curves(forecast, typical, held, name, by, level) for name in names)
    return (one for one in found if column or _varies(one.bands))


def _varies(bands: np.ndarray) -> bool:
    """Whether any curve is not flat. That of a column in sigma's formula alone is flat."""
    return not np.allclose(bands, bands[:, :1], rtol=1e-12, atol=0)


def _in_terms(forecast: Forecast) -> list[str]:
    """The columns that are used in some term, and not only in offsets."""
    formula = forecast.formula
    terms = [x for x in formula.predictors if not any(x is offset for offset in formula.offsets)]
    return list(dict.fromkeys(name for variable in terms for name in variable.columns))


def _curves(
    forecast: Forecast,
    typical: TypicalValues,
    held: dict[str, Any],
    column: str,
    by: str | None,
    level: float,
) -> Curves:
    values, lines = typical.grid(column), typical.lines(by) if by else [""]
    table = held | {column: np.tile(values, len(lines))}
    table |= {by: np.repeat(lines, len(values))} if by else {}
    with warnings.catch_warnings(action="ignore"):  # as of combinations of groups that are new
        predictors = forecast.predictors(UsableRows.of(pd.DataFrame(table), forecast.columns))
    blocks = (np.concatenate(x.swapaxes(0, 1)) for _, x in forecast.expectations(predictors))
    shares = [0.5, (1 - level) / 2, (1 + level) / 2]
    bands = np.concatenate([quantiles(block, shares).T for block in blocks])
    labels = [f"{x:.4g}" if isinstance(x, float) else label_of(x) for x in lines]
    if is_read_as_days(forecast, column):
        values = np.array([time.to_datetime64() for time in map(time_of, values) if time])
    return Curves(
        column,
        by,
        _quantity(forecast),
        values,
        labels,
        forecast.outcomes or [""],
        bands.reshape(len(lines), len(values), -1, 3),
        typical.quantiles(column, np.linspace(0.005, 0.995, 100)),
    )


def _quantity(forecast: Forecast) -> str:
    """What the curves show, in words."""
    specification = forecast.specification
    name, event = specification.formula.response.name, specification.facts.get("event")
    if forecast.outcomes:
        return f"probability of {name}"
    if event or forecast.probabilities:
        return f"P({event})" if event else f"{name} per trial"
    return f"expected {name}"
