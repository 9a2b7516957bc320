"""What can be checked of a topic model's draws, and what cannot."""

from collections.abc import Iterator

import numpy as np

from ergodica.diagnostics.verdict import Fault, Finding, Verdict
from ergodica.topics.draws import TopicDraws

CHECKED_WORDS = 10
MOST_DRIFT = 0.5
LEAST_SPREAD = 0.5
NOTED_SHORTFALL = 0.02
ROUGH_DRAWS = 25


def judge(drawn: TopicDraws, word_prior: float, time: float, gibbs: bool) -> Verdict:
    """The verdict on a run that lasted `time`, in the units of the CIR process."""
    if not (np.isfinite(drawn.halves).all() and np.isfinite(drawn.topics[-1]).all()):
        text = "The draws are not finite. Use the default sampler and priors."
        return Verdict((Finding(Fault.NOT_FINITE, text),))
    sizes = drawn.counts.sum(1)
    used = np.flatnonzero(sizes > sizes.mean() / 4)
    theta = word_prior + drawn.counts[used]
    top, totals = np.argsort(-theta, axis=1)[:, :CHECKED_WORDS], theta.sum(1, keepdims=True)
    mean, draws = np.take_along_axis(theta, top, 1) / totals, drawn.topics[:, used[:, None], top]
    findings = *_drifting(word_prior, drawn.halves, used), *_narrow(draws, mean, totals)
    shortfall = 1 - draws.mean(0).sum() / mean.sum()
    independent = min(max(1, round(time / 2)), len(draws))
    return Verdict(findings, notes=tuple(_notes(independent, gibbs, shortfall)))


def _drifting(prior: float, counts: np.ndarray, used: np.ndarray) -> Iterator[Finding]:
    halves = prior + np.maximum(counts[:, used], 0)
    halves /= halves.sum(2, keepdims=True)
    drift = abs(halves[0] - halves[1]).sum(1) / 2
    if drift.max() > MOST_DRIFT:
        yield Finding(
            Fault.SLOW,
            f"Topic {used[drift.argmax()]} did not settle: {drift.max():.0%} of its probability "
            "moved to other words between the halves of the run. Ask for fewer topics, or more "
            "passes.",
        )


def _narrow(draws: np.ndarray, mean: np.ndarray, totals: np.ndarray) -> Iterator[Finding]:
    """A finding if the draws spread far less than the Dirichlet law given each token's topic."""
    least = np.sqrt(mean * (1 - mean) / (totals + 1))
    spread = draws.std(0, dtype=float)[least > 0] / least[least > 0]
    if spread.size and np.median(spread) < LEAST_SPREAD:
        yield Finding(
            Fault.SLOW,
            f"The intervals are too narrow: the top words' draws have {np.median(spread):.0%} of "
            "the least spread that the posterior can have. Ask for more passes.",
        )


def _notes(independent: int, gibbs: bool, shortfall: float) -> Iterator[str]:
    yield (
        "The draws explore one mode, with labels matched to it. Another seed finds other topics, "
        "or the same in another order, and the intervals do not cover that."
    )
    if not gibbs:
        yield "The smoothed EM local step is biased. The other samplers use Gibbs sampling."
    elif shortfall > NOTED_SHORTFALL:
        yield (
            "Reflection at zero favours rare words, so in `draws` the top words are "
            f"{shortfall:.0%} below the means that are reported."
        )
    if independent < ROUGH_DRAWS:
        yield (
            f"The intervals are rough: they rest on about {independent} independent draws, or "
            "fewer. More passes improve them."
        )
