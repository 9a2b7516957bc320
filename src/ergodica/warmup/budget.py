"""The bound on the work of one draw, from which those on pilots, trials and repairs follow.

It is counted in gradients and rows, never in seconds, so that a run repeats exactly.
"""

import math

import numpy as np

from ergodica.chains.setup import Draws
from ergodica.posterior.batches import Batches
from ergodica.posterior.protocol import Posterior
from ergodica.warmup.strategy import Request, Stage

DRAW_ROWS = 2**23
FEWEST_DRAW_GRADIENTS, MOST_DRAW_GRADIENTS = 32, 512  # bounds on DRAW_ROWS ÷ a gradient's rows


def most_gradients(posterior: Posterior, batches: Batches | None = None) -> int:
    """How many gradients one draw may cost, on these batches or on all rows."""
    rows = batches.size if batches else posterior.pass_cost
    return int(np.clip(DRAW_ROWS // rows, FEWEST_DRAW_GRADIENTS, MOST_DRAW_GRADIENTS))


def gradients_a_step(stage: Stage, draws: Draws, spacing: int) -> float:
    """The mean number of gradients that a step took, from draws `spacing` steps apart."""
    passes = draws.stats.get("passes", np.zeros(0))
    return stage.setup.sampler.batches_per_step + passes.sum() / max(1, passes.size * spacing)


def first_thin(request: Request, stage: Stage, draws: Draws, spacing: int, lag: float) -> int:
    """The first attempt's `thin`: the user's, or else the pilot's `lag`, within the budget."""
    most = most_gradients(request.posterior, stage.setup.batches) / 2
    affordable = most // gradients_a_step(stage, draws, spacing)
    return request.thin or int(np.clip(affordable, 1, math.ceil(lag)))
