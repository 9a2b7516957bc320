"""The bound on the work of one draw, from which those on pilots, trials and repairs follow.

It is counted in gradients and rows, never in seconds, so that a run repeats exactly.
"""

import numpy as np

from ergodica.posterior.batches import Batches
from ergodica.posterior.protocol import Posterior

DRAW_ROWS = 2**23
FEWEST_DRAW_GRADIENTS, MOST_DRAW_GRADIENTS = 32, 512  # whatever that many rows would allow


def most_gradients(posterior: Posterior, batches: Batches | None = None) -> int:
    """That one draw may cost, on these batches or on all rows."""
    rows = batches.size if batches else posterior.pass_cost
    return int(np.clip(DRAW_ROWS // rows, FEWEST_DRAW_GRADIENTS, MOST_DRAW_GRADIENTS))
