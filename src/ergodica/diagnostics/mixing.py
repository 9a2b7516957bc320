"""Effective sample sizes and R-hat, from ArviZ, for arrays with axes (chain, draw, column)."""

import warnings

import numpy as np

FEWEST_DRAWS = 8


def effective_size(
    values: np.ndarray, weights: np.ndarray | None = None, method: str = "bulk"
) -> np.ndarray:
    """ESS by one of ArviZ's methods, reduced by Kish's factor where draws have unequal weights."""
    options = {"prob": (0.05, 0.95)} if method == "tail" else {}
    size = _array_stat("ess", values, method=method, **options)
    size[(values == values[:, :1]).all(1).any(0)] = np.nan  # ArviZ gives a frozen chain a full ESS
    return size if weights is None else size * weights.mean() ** 2 / np.mean(weights**2)


def r_hat(values: np.ndarray) -> np.ndarray:
    """Rank-normalised split R-hat. A single chain is compared with itself, in halves."""
    if len(values) == 1:
        half = values.shape[1] // 2
        values = np.concatenate([values[:, :half], values[:, half : 2 * half]])
    return _array_stat("rhat", values)


def _array_stat(name: str, values: np.ndarray, **options: object) -> np.ndarray:
    from arviz_stats.base import array_stats

    if values.shape[1] < FEWEST_DRAWS // 2:
        return np.full(values.shape[-1], np.nan)
    by_column = np.ascontiguousarray(np.moveaxis(values, -1, 0), float)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return getattr(array_stats, name)(by_column, chain_axis=1, draw_axis=2, **options)
