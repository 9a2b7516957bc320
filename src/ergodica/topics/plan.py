"""How large the batches are, and how many steps of what length are taken.

Lengths are times of the CIR process, in which θ forgets its past at rate 1 whatever the corpus.
Work is counted in nominal seconds, never by the clock, so that a seed gives the same draws.
"""

from typing import Any, NamedTuple

import numpy as np

from ergodica.errors import DataError, SettingError
from ergodica.recipe.arguments import require_count, require_positive
from ergodica.topics.blocks import Blocks, CorpusTotals
from ergodica.topics.chain import CHUNK

MOST_PARAMETERS = 2**25
"""Topics × words."""
MOST_GIBBS_NUMBERS = 2**24
"""Topics × the tokens of a batch, and so of a document."""
MOST_TOPICS, MOST_PASSES = 2000, 100_000
PRIOR_RANGE = (1e-4, 1e3)
DRAWN_NUMBERS, MOST_DRAWN_NUMBERS = 2**23, 2**29
SEARCH_SECONDS, DRAWING_SECONDS = 3.0, 2.0
CLIMBING_PASSES, DRAWING_PASSES = 5, 3
LEAST_STEPS, MOST_STEPS = 96, 4000
TRIAL_BATCHES = 16
LONGEST_TIME = 0.1  # at which Euler steps add 2.5% to a standard deviation


class SearchPlan(NamedTuple):
    """The search for a mode: how many trials, on how many batches, and the steps' lengths in a
    trial and in the final climb."""

    trials: int
    trial_batches: int
    trial: np.ndarray
    climb: np.ndarray


class BatchPlan(NamedTuple):
    """How many batches make a pass, and the nominal seconds of a step."""

    batches: int
    seconds: float

    @classmethod
    def of(cls, blocks: Blocks, totals: CorpusTotals, topics: int) -> "BatchPlan":
        """Batches large enough to outweigh the update of θ, with a few documents for each topic."""
        words, slots = len(totals.frequencies), blocks.size * blocks.rows * blocks.width
        documents = np.count_nonzero(totals.tokens)
        batches = min(slots / (8 * words), documents / max(64, 2 * topics))
        batches = max(min(batches, 200), batches / 4)
        if blocks.width == 1:
            batches = max(batches, slots * topics / MOST_GIBBS_NUMBERS)
        batches = int(np.clip(batches, 1, blocks.size))
        batches = batches - batches % CHUNK if batches >= CHUNK else min(batches, 2)
        slot_seconds = 3e-9 * (topics + 8) if blocks.width > 1 else 6e-8 * (topics + 4)
        return cls(batches, 1e-4 + slots / batches * slot_seconds + 8e-9 * words * topics)

    def rounded_up(self, steps: float) -> int:
        """At least that many steps, in whole passes and whole chunks."""
        unit = max(self.batches, CHUNK)
        return int(-(-steps // unit) * unit)

    def decaying_times(self, passes: int | None = None) -> np.ndarray:
        """The step times of a climb at temperature 0, which decay further for smaller batches."""
        steps = max(CLIMBING_PASSES, passes or 0) * self.batches
        steps = self.rounded_up(np.clip(steps, LEAST_STEPS, max(MOST_STEPS, 2 * self.batches)))
        return np.maximum(0.5 * (1 + np.arange(steps) / 30) ** -0.55, min(1, 4 / self.batches))

    def warmup(self, topics: int, passes: int | None) -> SearchPlan:
        """The plan of the mode search, with trial starts only if three or more are quick."""
        few = self._replace(batches=min(self.batches, TRIAL_BATCHES))
        trials = min(int(SEARCH_SECONDS / (len(few.decaying_times()) * self.seconds)), 10 + topics)
        trials = trials if trials >= 3 and topics > 1 else 0
        return SearchPlan(trials, few.batches, few.decaying_times(), self.decaying_times(passes))

    def drawing(self, parameters: int, passes: int | None, draws: int | None) -> np.ndarray:
        """The times of the steps at temperature 1, with axes (draw, step).

        Over a pass the batches' errors cancel, so a pass lasts no longer than θ remembers. In a
        long run it is shorter still, and the bias of the steps goes to zero.
        """
        steps = np.clip(DRAWING_SECONDS / self.seconds, LEAST_STEPS, MOST_STEPS)
        steps = passes * self.batches if passes else max(steps, DRAWING_PASSES * self.batches)
        chunks = self.rounded_up(steps) // CHUNK
        affordable = np.clip(DRAWN_NUMBERS // parameters, 10, 1000)
        draws = draws or max(8, chunks // int(-(-chunks // affordable)))
        thin = CHUNK * max(1, round(chunks / draws))
        passes_made = draws * thin / self.batches
        time = min(LONGEST_TIME, min(1, 4 / passes_made**0.5) / self.batches)
        return np.broadcast_to(time, (draws, thin))


def word_prior_for(totals: CorpusTotals, topics: int) -> float:
    """The default word prior: 2/K, or a hundredth of a topic's mean count of a word if more."""
    mean_count = totals.tokens.sum() / (topics * len(totals.frequencies))
    return float(np.clip(max(2 / topics, mean_count / 100), 0.01, 0.3))


def check_options(
    topics: Any, holdout: Any, word_prior: Any, prior: Any, passes: Any, draws: Any, seed: Any
) -> None:
    require_count("topics", topics)
    require_count("holdout", holdout, minimum=0)
    require_count("passes", 1 if passes is None else passes)
    require_count("draws", 2 if draws is None else draws, minimum=2)
    require_count("seed", seed, minimum=0)
    limits = ("topics", topics, MOST_TOPICS), ("passes", passes or 1, MOST_PASSES)
    for name, count, most in limits:
        if count > most:
            raise SettingError(f"{name} is {count:,}, and the limit is {most:,}. Ask for fewer.")
    low, high = PRIOR_RANGE
    given = {"word_prior": 1 if word_prior is None else word_prior, "document_prior": prior}
    for name, value in given.items():
        require_positive(name, value)
        if not low <= value <= high:
            raise SettingError(f"{name} must be from {low:g} to {high:g}, but is {value:g}.")


def check_sizes(totals: CorpusTotals, topics: int, draws: int | None, gibbs: bool) -> None:
    if not totals.tokens.any():
        raise DataError("The documents to train on are all empty, or have only unknown words.")
    if (draws or 0) > (most := MOST_DRAWN_NUMBERS // (topics * len(totals.frequencies))):
        raise SettingError(f"{draws:,} draws would take more than 2 GB. Keep {most:,} or fewer.")
    if gibbs and totals.tokens.max() > (most := MOST_GIBBS_NUMBERS // topics):
        raise DataError(
            f"Document {totals.tokens.argmax() + 1:,} has {totals.tokens.max():,} tokens, and with "
            f"this many topics the Gibbs local step takes {most:,}. Use the default sampler."
        )
