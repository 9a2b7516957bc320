"""The warm-up: the CIR process at temperature 0, which is online EM, looks for a good mode."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from ergodica.models.lda.chain import CHUNK, Chain
from ergodica.run.progress import Report

STARTS = 3
PATIENCE = 4
LEAST_GAIN = 1e-3  # in log likelihood a token


class Mode(NamedTuple):
    """The mean counts and the log likelihood a token, both over a round's last pass."""

    counts: np.ndarray
    fit: float


def find_mode(
    chain: Chain,
    rng: np.random.Generator,
    topics: int,
    times: np.ndarray,
    rounds: int,
    report: Report,
) -> tuple[np.ndarray, int]:
    """The best counts of at most `rounds` rounds, and the steps taken.

    From a random start, about half of all runs on planted topics end with two of them joined and
    another cut in two. So later rounds start from the best mode, with such a fault undone.
    """
    frequencies, done = np.asarray(chain.target.frequencies), 0
    last_pass = max(1, chain.target.batches // CHUNK)

    def climb(counts: np.ndarray) -> Mode:
        nonlocal done
        stretches = chain.run(rng, chain.target.priors.word + counts, times, temperature=0)
        total, fit = np.zeros_like(counts), 0.0
        for left, stretch in zip(range(len(times) // CHUNK)[::-1], stretches, strict=True):
            done += CHUNK
            report("finding topics", done / (rounds * len(times)))
            if left < last_pass:
                total += stretch.counts
                fit += float(np.sum(stretch.log_likelihoods))
        tokens = frequencies.sum() * last_pass * CHUNK / chain.target.batches
        return Mode(np.maximum(total / last_pass, 0), fit / tokens)

    def at_random() -> np.ndarray:
        shares = rng.standard_gamma(100, (len(frequencies), topics), np.float32) / (100 * topics)
        return frequencies[:, None] * shares

    starts = (climb(at_random()) for _ in range(1 if topics == 1 else min(STARTS, -(-rounds // 4))))
    best = max(starts, key=lambda mode: mode.fit)
    while topics > 2 and done < min(rounds, 10 + topics) * len(times):
        left = min(PATIENCE, rounds - done // len(times))
        trials = map(climb, islice(_rearranged(best.counts, rng), left))
        if not (better := next((m for m in trials if m.fit > best.fit + LEAST_GAIN), None)):
            break
        best = better
    return best.counts, done


def _rearranged(counts: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """With two small or like topics joined, and a large and diffuse one split at random."""
    sizes = counts.sum(0) + 1e-6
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
