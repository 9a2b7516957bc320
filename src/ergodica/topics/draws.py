"""Drawing topics around a mode, with each kept under its own label."""

from itertools import islice
from typing import NamedTuple

import numpy as np

from ergodica.run.progress import Report
from ergodica.topics.chain import CHUNK, TopicChain


class TopicDraws(NamedTuple):
    """Topics from the largest to the smallest.

    Attributes:
        topics: with axes (draw, topic, word).
        halves: the mean counts in each half of the run, with axes (half, topic, word).
    """

    topics: np.ndarray
    halves: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.maximum(self.halves.mean(0), 0)


def draw_topics(
    chain: TopicChain, rng: np.random.Generator, mode: np.ndarray, times: np.ndarray, report: Report
) -> TopicDraws:
    """A draw after each row of `times`, starting from θ's law given the counts at the mode."""
    (draws, thin), prior = times.shape, chain.target.priors.word
    theta = np.maximum(rng.standard_gamma(prior + mode, dtype=np.float32), (prior + mode) / 10)
    segments, labels = chain.run(rng, theta, times, temperature=1), _roots(prior + mode)
    topics, halves = np.empty((draws, *mode.T.shape), np.float32), np.zeros((2, *mode.T.shape))
    for draw in range(draws):
        counts = np.zeros(mode.shape)
        for chunk, segment in enumerate(islice(segments, thin // CHUNK)):
            report("drawing topics", (draw * thin + chunk * CHUNK) / times.size)
            counts += np.asarray(segment.counts)
        counts *= CHUNK / thin
        order = _matched(labels, _roots(prior + np.maximum(counts, 0)))
        theta = np.asarray(segment.theta, float)
        topics[draw] = (theta / theta.sum(0)).T[order]
        for half, share in enumerate(np.clip([draws / 2 - draw, draw + 1 - draws / 2], 0, 1)):
            halves[half] += counts.T[order] * (share * 2 / draws)
    order = np.argsort(-halves.sum((0, 2)), kind="stable")
    for topic in topics:
        topic[:] = topic[order]
    return TopicDraws(topics, halves[:, order])


def _roots(theta: np.ndarray) -> np.ndarray:
    """Topics as unit vectors, whose products are Bhattacharyya's overlaps."""
    return np.sqrt(theta / theta.sum(0), dtype=np.float32)


def _matched(labels: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """The order of the topics that best matches `labels`, which undoes label switching."""
    overlaps = np.nan_to_num(labels.T @ roots)
    if (overlaps.argmax(1) == np.arange(len(overlaps))).all():
        return np.arange(len(overlaps))
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(overlaps, maximize=True)[1]
