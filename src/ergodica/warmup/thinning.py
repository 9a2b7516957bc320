"""How far apart draws must be to be nearly independent."""

import numpy as np

from ergodica.diagnostics.columns import column_blocks

TYPICAL, WORST = 0.1, 0.2  # the autocorrelation allowed on average, and for any one parameter


def decorrelation_lag(theta: np.ndarray) -> int:
    """The first lag at which draws with axes (walker, draw, parameter) are nearly uncorrelated.

    Squares count too, since a sampler that overshoots mixes means faster than variances. The worst
    of many noisy estimates is discounted by what noise alone would give.
    """
    walkers, draws, dimension = theta.shape
    last, first = max(1, draws // 2), 1
    while first < last:
        lags = np.arange(first, first := min(4 * first + 1, last))
        totals, largest = zip(*(_correlations(x, lags) for x in column_blocks(theta)), strict=True)
        typical = np.sum(totals, axis=0).max(1) / dimension
        noise = np.sqrt(2 * np.log(2 * dimension) * lags / (walkers * draws))
        if len(found := lags[(typical < TYPICAL) & (np.max(largest, axis=0) < WORST + noise)]):
            return int(found[0])
    return last


def _correlations(theta: np.ndarray, lags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each lag, the summed autocorrelations of parameters and of squares, and the largest."""
    walkers, draws, _ = theta.shape
    centred = theta - theta.mean((0, 1), float)
    series = np.concatenate([centred, centred**2 - centred.var((0, 1))], axis=-1)
    series /= np.maximum(series.std((0, 1)), np.finfo(float).tiny)
    products = np.array([np.einsum("cdp,cdp->p", series[:, k:], series[:, :-k]) for k in lags])
    correlations = products.reshape(len(lags), 2, -1) / (walkers * (draws - lags))[:, None, None]
    return correlations.sum(2), correlations.max((1, 2))
