"""How far apart draws must be to be nearly independent."""

import numpy as np

TYPICAL, WORST = 0.1, 0.2  # the autocorrelation allowed on average, and for any one parameter


def decorrelation_lag(theta: np.ndarray) -> int:
    """The first lag at which every parameter of (walker, draw, parameter) has forgotten itself.

    Squares count too, since a sampler that overshoots mixes means faster than variances. The worst
    of many noisy estimates is discounted by what noise alone would give.
    """
    walkers, draws, dimension = theta.shape
    centred = theta - theta.mean((0, 1))
    series = np.concatenate([centred, centred**2 - centred.var((0, 1))], axis=-1)
    series /= np.maximum(series.std((0, 1)), np.finfo(series.dtype).tiny)
    for lag in range(1, draws // 2):
        correlations = np.einsum("cdp,cdp->p", series[:, lag:], series[:, :-lag])
        correlations /= walkers * (draws - lag)
        noise = np.sqrt(2 * np.log(2 * dimension) * lag / (walkers * draws))
        typical = correlations.reshape(2, dimension).mean(1).max()
        if typical < TYPICAL and correlations.max() < WORST + noise:
            return lag
    return max(1, draws // 2)
