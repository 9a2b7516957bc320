"""What can be checked of a topic model's draws, and what cannot."""

from collections.abc import Iterator

import numpy as np

from ergodica.diagnostics.verdict import Fault, Finding, Verdict
from ergodica.models.lda.draws import Drawn

CHECKED_WORDS = 10
MOST_DRIFT = 0.5
LEAST_SPREAD = 0.5
ROUGH_TIME = 50


def judge(drawn: Drawn, word_prior: float, time: float, gibbs: bool) -> Verdict:
    """The verdict on a run that lasted `time`, in the units of the CIR process."""
    notes = [
        "The draws explore one mode, with labels matched to it. Another seed finds other topics, "
        "or the same in another order, and the intervals do not cover that."
    ]
    if not gibbs:
        notes.append("The smoothed EM local step is biased. The other samplers use Gibbs sampling.")
    if time < ROUGH_TIME:
        notes.append(
            f"The intervals are rough: they rest on about {max(1, round(time / 2))} independent "
            "draws or fewer. More passes improve them."
        )
    return Verdict(tuple(_findings(drawn, word_prior)), notes=tuple(notes))


def _findings(drawn: Drawn, prior: float) -> Iterator[Finding]:
    if not (np.isfinite(drawn.halves).all() and np.isfinite(drawn.topics[-1]).all()):
        yield Finding(Fault.NOT_FINITE, "The draws are not finite. Use the default sampler.")
        return
    theta = prior + drawn.counts
    sizes = drawn.counts.sum(1)
    used = sizes > sizes.mean() / 4

    halves = prior + np.maximum(drawn.halves, 0)
    halves /= halves.sum(2, keepdims=True)
    drift = np.where(used, abs(halves[0] - halves[1]).sum(1) / 2, 0)
    if drift.max() > MOST_DRIFT:
        yield Finding(
            Fault.SLOW,
            f"Topic {drift.argmax()} did not settle: {drift.max():.0%} of its probability moved to "
            "other words between the halves of the run. Ask for fewer topics, or more passes.",
        )

    # Given every token's topic the law is Dirichlet, and not knowing them can only widen it.
    top = np.argsort(-theta[used], axis=1)[:, :CHECKED_WORDS]
    places, totals = (np.flatnonzero(used)[:, None], top), theta[used].sum(1, keepdims=True)
    mean = theta[places] / totals
    least = np.sqrt(mean * (1 - mean) / (totals + 1))
    spread = drawn.topics[:, *places].std(0, dtype=float)[least > 0] / least[least > 0]
    if spread.size and np.median(spread) < LEAST_SPREAD:
        yield Finding(
            Fault.SLOW,
            f"The intervals are too narrow: the top words' draws have {np.median(spread):.0%} of "
            "the least spread that the posterior can have. Ask for more passes or draws.",
        )
