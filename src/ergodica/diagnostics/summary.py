"""The table that describes each parameter's draws."""

from typing import TYPE_CHECKING

import numpy as np

from ergodica.diagnostics.columns import Columns, column_blocks
from ergodica.diagnostics.mixing import bulk_mixing, effective_size
from ergodica.diagnostics.moments import Moments
from ergodica.diagnostics.ranks import quantiles
from ergodica.target.labelled import RunningSummary

if TYPE_CHECKING:
    import pandas as pd

QUANTILES = {"q5": 0.05, "q50": 0.5, "q95": 0.95}


def summarise(
    columns: Columns, weights: np.ndarray | None, moments: Moments | None = None
) -> "pd.DataFrame":
    """The summary table. If `columns` sample a longer run, `moments` are the whole run's."""
    import pandas as pd

    stride = max(array.stride for array in columns.arrays)

    def describe(values: np.ndarray) -> np.ndarray:
        own = Moments.of(values, weights)
        sizes = [effective_size(values, weights, method) for method in ("mean", "tail")]
        ends = _quantiles(values, weights)
        return np.vstack([own.mean, own.sd, ends, *sizes, bulk_mixing(values, weights)])

    def of_thinned(values: np.ndarray, whole: RunningSummary) -> np.ndarray:
        kept = weights if weights is None else weights[:, ::stride]
        ends, tail = _quantiles(values, kept), effective_size(values, kept, "tail")
        return np.vstack([whole.mean, whole.sd, ends, whole.ess, tail, whole.ess, whole.r_hat])

    mean, sd, *ends, ess_mean, ess_tail, ess_bulk, r_hat = columns.each(describe, of_thinned)
    mean, sd = (moments.mean, moments.sd) if moments else (mean, sd)
    table = {"mean": mean, "sd": sd, **dict(zip(QUANTILES, ends, strict=True))}
    table |= {"mcse_mean": sd / np.sqrt(ess_mean), "ess_bulk": ess_bulk, "ess_tail": ess_tail}
    return pd.DataFrame(table | {"r_hat": r_hat}, pd.Index(columns.names, name="parameter"))


@np.errstate(invalid="ignore")  # between infinite draws, which the verdict reports
def _quantiles(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return np.hstack([_quantiles_of_block(block, weights) for block in column_blocks(values)])


def _quantiles_of_block(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    flat, levels = values.reshape(-1, values.shape[-1]), list(QUANTILES.values())
    if not len(flat):
        return np.full((len(levels), flat.shape[1]), np.nan)
    if weights is None:
        return quantiles(flat.T, levels)
    return np.quantile(
        flat.astype(float), levels, 0, weights=weights.ravel(), method="inverted_cdf"
    )
