"""The warm-up: the CIR process at temperature 0, which is online EM, looks for a good mode."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ergodica.run.progress import Report
from ergodica.topics.chain import CHUNK, TopicChain
from ergodica.topics.plan import SearchPlan

STARTS = 3
LEAST_GAIN = 1e-3  # in log likelihood a token


class TopicMode(NamedTuple):
    """The mean counts and the log likelihood a token, both over a climb's last pass."""

    counts: np.ndarray
    log_likelihood: float


def find_mode(
    chain: TopicChain, rng: np.random.Generator, topics: int, warmup: SearchPlan, report: Report
) -> tuple[np.ndarray, int]:
    """The counts at a mode, and the steps taken. Trials on a few batches choose where to start."""
    frequencies, done = np.asarray(chain.target.frequencies), 0
    planned = warmup.trials * len(warmup.trial) + len(warmup.climb)

    def climb(chain: TopicChain, times: np.ndarray, counts: np.ndarray) -> TopicMode:
        nonlocal done
        segments = chain.run(rng, chain.target.priors.word + counts, times, temperature=0)
        last_pass, total, fits = max(1, chain.batches // CHUNK), np.zeros_like(counts), []
        for left, segment in zip(range(len(times) // CHUNK)[::-1], segments, strict=True):
            done += CHUNK
            report("finding topics", done / planned)
            if left < last_pass:
                total += np.asarray(segment.counts)
                fits.append(np.asarray(segment.log_likelihoods, float))
        fit = np.mean(fits) * chain.target.batches / frequencies.sum()
        return TopicMode(np.maximum(total / last_pass, 0), float(fit))

    def at_random() -> np.ndarray:
        shares = rng.standard_gamma(4, (len(frequencies), topics), np.float32) / (4 * topics)
        return frequencies[:, None] * shares

    trial = partial(climb, chain.on_first(warmup.trial_batches), warmup.trial)
    start = _best_of(trial, at_random, warmup.trials, rng) if warmup.trials else at_random()
    return climb(chain, warmup.climb, start).counts, done


def _best_of(
    trial: Callable[[np.ndarray], TopicMode],
    at_random: Callable[[], np.ndarray],
    most: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The best mode's counts, from a few random starts and then merges and splits of its topics.

    On planted topics, about half of all random starts end with two topics joined and another cut
    in two. One rearrangement usually undoes that.
    """
    starts = min(STARTS, -(-most // 4))
    best = max((trial(at_random()) for _ in range(starts)), key=lambda mode: mode.log_likelihood)
    moves = _rearranged(best.counts, rng)
    for _ in range(most - starts):
        if (moved := next(moves, None)) is None:
            break
        if (mode := trial(moved)).log_likelihood > best.log_likelihood + LEAST_GAIN:
            best, moves = mode, _rearranged(mode.counts, rng)
    return best.counts


def _rearranged(counts: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Starts with two small or similar topics merged, and a large, diffuse one split at random."""
    if len(sizes := counts.sum(0) + 1e-6) < 3:
        return
    roots = np.sqrt(counts / sizes)
    loss = (1 - roots.T @ roots) * np.outer(sizes, sizes) / np.add.outer(sizes, sizes)
    pairs = np.transpose(np.triu_indices(len(sizes), 1))
    pairs = pairs[loss[*pairs.T].argsort()]
    widest = (counts * np.log(counts / sizes + 1e-12)).sum(0).argsort()
    for pair, rank in [(0, 0), (0, 1), (1, 0), (0, 2)]:
        kept, freed = pairs[pair]
        others = widest[~np.isin(widest, pairs[pair])]
        split, moved = others[rank % len(others)], counts.copy()
        moved[:, kept] += counts[:, freed]
        moved[:, freed] = counts[:, split] * rng.uniform(0.3, 0.7, len(counts))
        moved[:, split] -= moved[:, freed]
        yield moved
