"""Effective sample sizes and R-hat (Vehtari et al. 2021), for axes (chain, draw, column).

They equal ArviZ's, which works one column at a time and takes longer to import than a small fit.
"""

from collections.abc import Callable

import numpy as np

from ergodica.backend.resources import Backend
from ergodica.diagnostics.columns import column_blocks
from ergodica.diagnostics.ranks import normal_scores, quantiles, ranked

FEWEST_DRAWS = 8
FIRST_LAGS = 15  # which are enough for most columns, and cost less than a Fourier transform


def effective_size(
    values: np.ndarray, weights: np.ndarray | None = None, method: str = "bulk"
) -> np.ndarray:
    """The "bulk", "tail" or "mean" ESS, times Kish's factor where draws have unequal weights."""

    def of_block(block: np.ndarray) -> np.ndarray:
        if method == "tail":
            edges = quantiles(block.reshape(len(block), -1), [0.05, 0.95])[..., None, None]
            size = np.minimum(*(_ess(_halves(block <= edge)) for edge in edges))
        else:
            size = _ess(ranked(_halves(block)).scores if method == "bulk" else _halves(block))
        return _unless_frozen(block, size)

    return _by_column(of_block, values) * _kish(weights)


def bulk_mixing(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The bulk ESS and rank-normalised split R-hat. A single chain is compared with itself."""

    def of_block(block: np.ndarray) -> np.ndarray:
        scores = compared = normal_scores(_halves(block))
        if len(values) == 1:
            even = block[..., : block.shape[-1] // 2 * 2]
            compared = normal_scores(_halves(_halves(even)))
        size = _unless_frozen(block, _ess(scores[0])) * _kish(weights)
        return np.stack([size, np.maximum(*map(_r_hat, compared))])

    return np.broadcast_to(_by_column(of_block, values), (2, values.shape[-1]))


def walker_mixing(
    values: np.ndarray, walkers: np.ndarray | None, weights: np.ndarray | None, backend: Backend
) -> tuple[np.ndarray, np.ndarray]:
    """The bulk ESS and R-hat of chains whose draws were made by several `walkers` each.

    The ESS is that of the walkers' own series. R-hat is the chains', or if larger the walkers'
    with its excess over 1 divided by their number in a chain. For stationary series that excess
    is about their number ÷ ESS, so both then ask for the same precision.
    """
    order = None if walkers is None else _draws_by_walker(walkers)
    if order is None or len(order) < 2:
        return tuple(bulk_mixing(values, weights))
    draws = values.shape[1]

    def of_block(block: np.ndarray) -> np.ndarray:
        def by_walker(x: np.ndarray) -> np.ndarray:
            return _halves(x[:, :, order].reshape(len(x), -1, order.shape[1]))

        bulk, folded = normal_scores(block)
        excesses = [(_r_hat(by_walker(x)) - 1) / len(order) for x in (bulk, folded)]
        excesses += [_r_hat(_halves(x)) - 1 for x in (bulk, folded)]
        size = _ess(by_walker(bulk)) * draws / order.size
        return np.stack([size * _kish(weights), 1 + np.max(excesses, axis=0)])

    size, r_hat = _by_column(of_block, values, backend)
    return size, r_hat


def _draws_by_walker(walkers: np.ndarray) -> np.ndarray:
    """Indices with axes (walker, draw): equally many draws of each walker that has enough."""
    own = [np.flatnonzero(walkers == walker) for walker in np.unique(walkers)]
    own = [draws for draws in own if len(draws) >= max(FEWEST_DRAWS, len(own[0]) // 2)]
    return np.array([draws[: min(map(len, own))] for draws in own])


def _unless_frozen(block: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.where((np.ptp(block, axis=2) == 0).any(1), np.nan, size)


def _kish(weights: np.ndarray | None) -> float:
    """Kish's factor: the share of the ESS that unequal weights leave."""
    return 1.0 if weights is None else weights.mean() ** 2 / np.mean(weights**2)


def _by_column(
    statistic: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    backend: Backend | None = None,
) -> np.ndarray:
    """`statistic` of each column. It is given blocks with axes (column, chain, draw)."""
    if values.shape[1] < FEWEST_DRAWS // 2:
        return np.full(values.shape[-1], np.nan)
    blocks = column_blocks(values)

    def of_block(number: int) -> np.ndarray:
        block = np.ascontiguousarray(np.moveaxis(blocks[number], -1, 0))
        return np.where(np.isnan(block).any((1, 2)), np.nan, statistic(block))

    with np.errstate(all="ignore"):
        return np.hstack(list((backend or Backend()).map(of_block, len(blocks))))


def _halves(block: np.ndarray) -> np.ndarray:
    """Each chain split into two."""
    half = block.shape[-1] // 2
    return np.concatenate([block[..., :half], block[..., -half:]], axis=1)


def _r_hat(block: np.ndarray) -> np.ndarray:
    """R-hat of normal scores."""
    draws = block.shape[2]
    means = block @ np.full(draws, 1 / draws)
    within = (np.vecdot(block, block) - draws * means**2).mean(1) / (draws - 1)
    within[within < 1e-12] = 0  # by rounding, in frozen chains
    return np.sqrt(means.var(1, ddof=1) / within + 1 - 1 / draws)


def _ess(block: np.ndarray) -> np.ndarray:
    """Each column's ESS, by Geyer's initial monotone sequence with chains pooled."""
    _, chains, draws = block.shape
    means = block.mean(2, keepdims=True, dtype=float)
    padded = np.zeros((len(block), chains, draws + FIRST_LAGS))
    np.subtract(block, means, out=padded[..., :draws])
    flat, between = padded.reshape(len(block), -1), means.var(1, ddof=1)
    products = [np.vecdot(flat[:, lag:], flat[:, : -lag or None]) for lag in range(FIRST_LAGS)]
    time, has_ended = _geyer(np.transpose(products)[:, :draws] / (chains * draws), between, draws)
    if (slow := ~has_ended).any():
        length = 2 ** (2 * draws - 1).bit_length()
        spectrum = np.fft.rfft(padded[slow, :, :draws], length)
        power = (spectrum.real**2 + spectrum.imag**2).mean(1) / draws
        time[slow], _ = _geyer(np.fft.irfft(power, length)[:, :draws], between[slow], draws)
    total = chains * draws
    varies = products[0] + between[:, 0] > 0
    return np.where(varies, total / np.maximum(time, 1 / np.log10(total)), total)


def _geyer(
    covariances: np.ndarray, between: np.ndarray, draws: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's autocorrelation time, and whether its sequence ended within these lags."""
    variance = covariances[:, :1] + between
    correlations = 1 - (covariances[:, :1] * draws / (draws - 1) - covariances) / variance
    correlations[:, 0] = 1
    last = max(0, (covariances.shape[1] - 3) // 2)
    even = correlations[:, : 2 * last + 1 : 2]
    pairs = even + correlations[:, 1 : 2 * last + 2 : 2]
    counted = np.minimum.accumulate(pairs[:, :last], axis=1)
    stop = np.arange(len(pairs)), (counted > 0).sum(1)
    leftover = np.where(pairs[stop] >= 0, even[stop], np.maximum(even[stop], 0))
    return 2 * counted.sum(1, where=counted > 0) - 1 + leftover, stop[1] < last
