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
        if method == "tail":  # Sorting is vectorised, and leaves little to the quantile's search.
            ascending = np.sort(block.reshape(len(block), -1)).astype(float)
            edges = np.quantile(ascending, [0.05, 0.95], axis=1)[..., None, None]
            size = np.minimum(*(_size(_halves(block <= edge)) for edge in edges))
        else:
            size = _size(_scores(_halves(block))[0] if method == "bulk" else _halves(block))
        return _unless_frozen(block, size)

    return _by_column(of_block, values) * _kish(weights)


def bulk_mixing(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The bulk ESS and rank-normalised split R-hat. A single chain is compared with itself."""

    def of_block(block: np.ndarray) -> np.ndarray:
        scores = compared = _scores(_halves(block))
        if len(values) == 1:
            even = block[..., : block.shape[-1] // 2 * 2]
            compared = _scores(_halves(_halves(even)))
        size = _unless_frozen(block, _size(scores[0])) * _kish(weights)
        return np.stack([size, np.maximum(*map(_disagreement, compared))])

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

        bulk, folded = _scores(block)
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


def _unless_frozen(block: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.where((np.ptp(block, axis=2) == 0).any(1), np.nan, size)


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


def _scores(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normal quantile of each draw's rank in its column, and of its distance from the median.

    Sorted draws' distances fall and then rise, so a stable sort of those is a single merge.
    """
    count = block[0].size
    starts = count * np.arange(len(block))[:, None]
    order = block.reshape(-1, count).argsort() + starts
    ascending = block.take(order)
    distances = abs(
        ascending - ascending[:, [(count - 1) // 2, count // 2]].mean(1, float)[:, None]
    )
    nearest = distances.argsort(kind="stable") + starts
    bulk, folded = np.empty((2, block.size))
    bulk[order], folded[order.take(nearest)] = map(_by_rank, (ascending, distances.take(nearest)))
    return bulk.reshape(block.shape), folded.reshape(block.shape)


def _by_rank(ascending: np.ndarray) -> np.ndarray:
    """The normal quantiles of sorted rows. Ties share their mean rank."""
    count = ascending.shape[1]
    scores = np.tile(_quantiles(count)[::2], (len(ascending), 1))
    is_tied = np.zeros(ascending.shape, bool)  # with the next
    is_tied[:, :-1] = ascending[:, 1:] == ascending[:, :-1]
    firsts, lasts = np.flatnonzero(np.diff(is_tied.ravel(), prepend=False)).reshape(-1, 2).T
    is_tied.flat[lasts] = True
    scores[is_tied] = np.repeat(
        _quantiles(count)[firsts % count + lasts % count], lasts - firsts + 1
    )
    return scores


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
