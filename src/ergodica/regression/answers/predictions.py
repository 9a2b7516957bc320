"""A summary of the prediction for each row of a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ergodica.files.blocks import slices
from ergodica.formula.rows import UsableRows
from ergodica.regression.answers.estimates import require_level
from ergodica.regression.prediction.forecast import Forecast
from ergodica.regression.prediction.predictive import Predictive


def predictions(forecast: Forecast, table: Any, level: float) -> Iterator[pd.DataFrame]:
    """`RegressionFit.predict_table` in blocks. Any refusal comes before the first."""
    require_level(level)
    rows = UsableRows.of(table, forecast.columns)
    predictors = forecast.predictors(rows) if len(rows) else None
    done = 0
    for block in slices(len(rows.kept), predictors.width if predictors else 1):
        kept = np.flatnonzero(rows.kept[block])
        if predictors and len(kept):
            predictive = forecast.predictive(predictors[done : done + len(kept)])
            found = pd.DataFrame(predictive.summarise(float(level)), kept)
        else:
            found = pd.DataFrame(Predictive.no_summary(forecast.specification))
        done, index = done + len(kept), rows.whole.index[block]
        yield found.reindex(range(len(index))).set_axis(index)
