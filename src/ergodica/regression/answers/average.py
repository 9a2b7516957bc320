"""The rows that an answer is averaged over, and the average of their expected responses."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from ergodica.errors import SettingError
from ergodica.files.blocks import mapped
from ergodica.formula.rows import UsableRows
from ergodica.regression.answers.estimates import estimates, index_of
from ergodica.regression.answers.strata import Scenario, Strata, column_names, weights_in
from ergodica.regression.fitted import FittedRegression
from ergodica.regression.prediction.forecast import Forecast
from ergodica.regression.rows.fitted_rows import WeightedRows, weights_of


def average(forecast: Forecast, strata: Strata, level: float) -> pd.DataFrame:
    """`RegressionFit.average`."""

    def as_they_are(frame: pd.DataFrame) -> list[Scenario]:
        return [(forecast.predictors(UsableRows.of(frame, forecast.columns)), 1.0)]

    forecast.predictors(strata.rows)  # for refusals and warnings that name the table's own rows
    found = estimates(strata.means(forecast, forecast.columns, as_they_are, 1), level)
    return found.set_axis(index_of(strata.keys, outcome=forecast.outcomes))


def strata_of(
    fit: FittedRegression, forecast: Forecast, table: Any, columns: list[str], by: Any, weights: Any
) -> Strata:
    """The rows to average over, with their weights and their strata under `by`.

    They are the rows of `table` that have the `columns`, or with None the fitted rows.
    """
    by, weighting = column_names("by", by), column_names("weights", weights)
    if weighting[1:]:
        raise SettingError("weights is one column. Put their product in the table.")
    wanted = list(dict.fromkeys([*columns, *by, *weighting]))
    rows, counts, is_sample = rows_of(fit, forecast, table, wanted)
    if is_sample:
        warnings.warn(
            f"The saved fit keeps a random {len(rows):,} of its {fit.rows:,} rows, and this is "
            "the average over those. For all of them, pass the table.",
            stacklevel=4,
        )
    if left_out := rows.dropped if table is not None else fit.rows - round(counts.sum()):
        message = f"The average leaves out {left_out:,} of the rows, for a missing value."
        warnings.warn(message, stacklevel=4)
    if weighting:
        counts = mapped(np.multiply, counts, weights_in(rows, *weighting))
    elif table is None and fit._specification.formula.weights:
        counts = mapped(np.multiply, counts, weights_of(fit._specification, rows))
    return Strata.of(rows, counts, by)


def rows_of(
    fit: FittedRegression, forecast: Forecast, table: Any, columns: list[str]
) -> WeightedRows:
    """The rows of `table` that have the `columns`, or with None the fitted rows.

    There is at least one.
    """
    if table is None:
        found = fit._fitted_rows(columns)
        table = found.rows.whole
    else:
        table = fit._read(table, columns)
        found = WeightedRows.of(forecast.rows(table, columns))
    if not len(found.rows):
        UsableRows.some(table, columns)  # which says why
    return found
