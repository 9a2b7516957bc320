"""Effective sample sizes and R-hat (Vehtari et al. 2021), for axes (chain, draw, column).

The results are ArviZ's. It takes columns one by one, and longer to import than a small fit takes.
"""

from collections.abc import Callable
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from ergodica.backend.resources import Backend
from ergodica.diagnostics.columns import column_blocks

FEWEST_DRAWS = 8


def effective_size(
    values: np.ndarray, weights: np.ndarray | None = None, method: str = "bulk"
) -> np.ndarray:
    """The "bulk", "tail" or "mean" ESS, times Kish's factor where draws have unequal weights."""

    def of_block(block: np.ndarray) -> np.ndarray:
        if method == "tail":
            edges = np.quantile(block.astype(float), [0.05, 0.95], axis=(1, 2), keepdims=True)
            size = np.minimum(*(_size(_halves(block <= edge)) for edge in edges))
        else:
            size = _size(_scores(_halves(block)) if method == "bulk" else _halves(block))
        return np.where((np.ptp(block, axis=2) == 0).any(1), np.nan, size)  # a frozen chain

    size = _by_column(of_block, values)
    return size * _kish(weights)


def r_hat(values: np.ndarray) -> np.ndarray:
    """Rank-normalised split R-hat. A single chain is compared with itself, in halves."""
    if len(values) == 1:
        half = values.shape[1] // 2
        values = np.concatenate([values[:, :half], values[:, half : 2 * half]])

    def of_block(block: np.ndarray) -> np.ndarray:
        halves = _halves(block).astype(float)
        folded = abs(halves - np.median(halves, axis=(1, 2), keepdims=True))
        return np.maximum(_disagreement(_scores(halves)), _disagreement(_scores(folded)))

    return _by_column(of_block, values)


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
        return effective_size(values, weights), r_hat(values)
    draws = values.shape[1]

    def of_block(block: np.ndarray) -> np.ndarray:
        def by_walker(x: np.ndarray) -> np.ndarray:
            return _halves(x[:, :, order].reshape(len(x), -1, order.shape[1]))

        bulk, folded = _scores(block), _scores(abs(block - np.median(block, (1, 2), keepdims=True)))
        excesses = [(_disagreement(by_walker(x)) - 1) / len(order) for x in (bulk, folded)]
        excesses += [_disagreement(_halves(x)) - 1 for x in (bulk, folded)]
        size = _size(by_walker(bulk)) * draws / order.size
        return np.stack([size * _kish(weights), 1 + np.max(excesses, axis=0)])

    size, disagreement = _by_column(of_block, values, backend)
    return size, disagreement


def _draws_by_walker(walkers: np.ndarray) -> np.ndarray:
    """Each walker's first draws, equally many, for those that have enough to be judged."""
    own = [np.flatnonzero(walkers == walker) for walker in np.unique(walkers)]
    own = [draws for draws in own if len(draws) >= max(FEWEST_DRAWS, len(own[0]) // 2)]
    return np.array([draws[: min(map(len, own))] for draws in own])


def _kish(weights: np.ndarray | None) -> float:
    return 1.0 if weights is None else weights.mean() ** 2 / np.mean(weights**2)


def _by_column(
    statistic: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    backend: Backend | None = None,
) -> np.ndarray:
    """`statistic` takes blocks with axes (column, chain, draw)."""
    if values.shape[1] < FEWEST_DRAWS // 2:
        return np.full(values.shape[-1], np.nan)
    blocks = column_blocks(values)

    def of_block(number: int) -> np.ndarray:
        block = np.ascontiguousarray(np.moveaxis(blocks[number], -1, 0))
        return np.where(np.isnan(block).any((1, 2)), np.nan, statistic(block))

    with np.errstate(all="ignore"):
        return np.hstack(list((backend or Backend()).map(of_block, len(blocks))))


def _halves(block: np.ndarray) -> np.ndarray:
    half = block.shape[-1] // 2
    return np.concatenate([block[..., :half], block[..., -half:]], axis=1)


def _scores(block: np.ndarray) -> np.ndarray:
    """The normal quantile of each draw's rank in its column. Ties share their mean rank."""
    flat = block.reshape(len(block), -1)
    order = flat.argsort() + flat.shape[1] * np.arange(len(flat))[:, None]
    ascending = flat.take(order)
    is_first = np.ones(flat.shape, bool)
    is_first[:, 1:] = ascending[:, 1:] != ascending[:, :-1]
    firsts = np.flatnonzero(is_first)
    counts = np.diff(firsts, append=flat.size)
    scores = np.empty(flat.size)
    quantiles = _quantiles(flat.shape[1])[2 * (firsts % flat.shape[1]) + counts - 1]
    scores[order.ravel()] = np.repeat(quantiles, counts)
    return scores.reshape(block.shape)


@lru_cache(1)
def _quantiles(size: int) -> np.ndarray:
    """Blom's, for the ranks 1, 1.5, 2 and so on."""
    levels = (np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4)
    return np.fromiter(map(NormalDist().inv_cdf, levels.tolist()), float)


def _disagreement(block: np.ndarray) -> np.ndarray:
    between, within = block.mean(2).var(1, ddof=1), block.var(2, ddof=1).mean(1)
    return np.sqrt(between / within + 1 - 1 / block.shape[2])


def _size(block: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence of autocorrelations, pooled over chains."""
    _, chains, draws = block.shape
    means = block.mean(2, keepdims=True, dtype=float)
    length = 2 ** (2 * draws - 1).bit_length()
    spectrum = np.fft.rfft(block - means, length)
    power = (spectrum.real**2 + spectrum.imag**2).mean(1) / draws
    covariances = np.fft.irfft(power, length)[:, :draws]
    variance = covariances[:, :1] + means.var(1, ddof=1)
    correlations = 1 - (covariances[:, :1] * draws / (draws - 1) - covariances) / variance
    correlations[:, 0] = 1

    last = max(0, (draws - 3) // 2)
    even = correlations[:, : 2 * last + 1 : 2]
    pairs = even + correlations[:, 1 : 2 * last + 2 : 2]
    counted = np.minimum.accumulate(pairs[:, :last], axis=1)
    stop = np.arange(len(block)), (counted > 0).sum(1)
    leftover = np.where(pairs[stop] >= 0, even[stop], np.maximum(even[stop], 0))
    time = 2 * counted.sum(1, where=counted > 0) - 1 + leftover
    total = chains * draws
    return np.where(variance[:, 0] > 0, total / np.maximum(time, 1 / np.log10(total)), total)
