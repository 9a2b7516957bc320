"""Quantiles and normal scores (Vehtari et al. 2021) of draws whose first axis is the column."""

from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np


class Ranked(NamedTuple):
    scores: np.ndarray
    """The normal quantile of each draw's rank in its column. Ties share their mean rank."""
    ascending: np.ndarray
    """Each column's draws in order."""


def ranked(block: np.ndarray) -> Ranked:
    order, ascending = _sorted(block.reshape(len(block), -1))
    scores = np.empty(block.size)
    scores[order] = _by_rank(ascending)
    return Ranked(scores.reshape(block.shape), ascending)


def normal_scores(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The normal scores of the draws, and of their distances from the column's median."""
    bulk, ascending = ranked(block)
    count = ascending.shape[1]
    medians = ascending[:, [(count - 1) // 2, count // 2]].mean(1, float)
    return bulk, ranked(abs(block - medians[:, None, None])).scores


def quantiles(rows: np.ndarray, levels: list[float]) -> np.ndarray:
    """`np.quantile` of each row, by a full sort, which NumPy vectorises and so does faster."""
    ascending, places = np.sort(rows), np.multiply(levels, rows.shape[1] - 1)
    below, above = (ascending[:, f(places).astype(int)].astype(float) for f in (np.floor, np.ceil))
    return np.where(np.isnan(ascending[:, -1]), np.nan, (below + places % 1 * (above - below)).T)


def _sorted(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat positions that sort each row, and the rows sorted.

    `argsort` takes three times as long as `sort`, so positions ride in the numbers' last bits.
    """
    count = rows.shape[1]
    starts, last_bits = count * np.arange(len(rows))[:, None], 2 ** count.bit_length() - 1
    keys = rows.astype(float).view(np.int64) & ~last_bits | np.arange(count)
    keys.view(float).sort()
    order = (keys & last_bits) + starts
    ascending = rows.take(order, mode="clip")
    if np.isnan(keys.view(float)[:, -1]).any() or (ascending[:, 1:] < ascending[:, :-1]).any():
        order = rows.argsort() + starts  # those bits mattered
        ascending = rows.take(order)
    return order, ascending


def _by_rank(ascending: np.ndarray) -> np.ndarray:
    count = ascending.shape[1]
    scores = np.tile(_quantiles(count)[::2].copy(), (len(ascending), 1))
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
    """Blom's normal scores for the ranks 1, 1.5, 2 and so on."""
    levels = (np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4)
    return np.fromiter(map(NormalDist().inv_cdf, levels.tolist()), float)
