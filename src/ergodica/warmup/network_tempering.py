"""A network's temperature and prior scale, chosen on rows that the warm-up does not train on.

Two targets are tried. One is the posterior. The other is a colder one, of which the warm start's
weights are a typical draw. The posterior stays unless it predicts those rows clearly worse.
"""

from typing import NamedTuple

import numpy as np

from ergodica.diagnostics.bias import Estimate
from ergodica.diagnostics.predictions import row_log_likelihoods
from ergodica.posterior.protocol import Posterior
from ergodica.target.layers import Layers

FEWEST_HELD_OUT, MOST_HELD_OUT, HELD_OUT_SHARE = 100, 3000, 0.1
COLDEST, WARMEST = 0.01, 0.1  # the range of the cold target's temperature
RATIO, MOST_RATIOS = 1.25, 12  # between the factors on a network's outputs that are tried
SHARE = 0.5  # of the likelihood's push: the draws' own spread makes predictions less sure
CLEARLY = 2  # standard errors


class Tempering(NamedTuple):
    """The target (likelihood × prior^`prior_weight`)^(1/`temperature`)."""

    temperature: float = 1.0
    prior_weight: float = 1.0


def held_out_count(rows: int) -> int:
    """How many rows to hold out of a table, or 0 if they would be too few to decide anything."""
    count = min(int(HELD_OUT_SHARE * rows), MOST_HELD_OUT)
    return count if count >= FEWEST_HELD_OUT else 0


def predictive_scores(posterior: Posterior, theta: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each row's log predictive density, under draws with axes (chain, draw, weight)."""
    values = row_log_likelihoods(posterior, theta, rows).reshape(-1, len(rows))
    with np.errstate(invalid="ignore"):
        return np.logaddexp.reduce(values) - np.log(len(values))


def advantage(scores: np.ndarray, others: np.ndarray) -> Estimate:
    """How far the first scores are above the others, on average over the same rows."""
    with np.errstate(invalid="ignore"):
        return Estimate.mean_of(scores - others)


def is_clear(gain: Estimate) -> bool:
    return bool(gain.value > CLEARLY * gain.error)


def rescaled(
    posterior: Posterior, layers: Layers, theta: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """The chains' weights, made larger or smaller if that clearly predicts these rows better."""
    exponents = _in_matrices(posterior, layers) / max(len(layers.fan_ins), 1)
    best, most, plain = theta, 0.0, predictive_scores(posterior, theta[:, None], rows)
    for ratio in (1 / RATIO, RATIO):
        for power in range(1, MOST_RATIOS + 1):
            scaled = (theta * ratio ** (power * exponents)).astype(theta.dtype)
            gain = advantage(predictive_scores(posterior, scaled[:, None], rows), plain)
            if not gain.value > most:
                break
            best, most = scaled if is_clear(gain) else best, float(gain.value)
    return best


def matched_tempering(posterior: Posterior, layers: Layers, theta: np.ndarray) -> Tempering | None:
    """A target under which these d weights would keep about their size.

    The likelihood pushes them outwards by θ·∇ log likelihood, of which V is a `SHARE`. The prior
    pulls them in by P = −θ·∇ log prior, and balances V if its weight is V/P. A temperature of V/d
    then gives the weights that no row informs the same spread as the others. None if P ≤ 0.
    """
    weights = theta * (counted := _in_matrices(posterior, layers))
    push = SHARE * weights @ posterior.evaluate(theta, with_prior=False)[1]
    pull = -weights @ posterior.evaluate(theta, posterior.no_rows())[1]
    if not (pull > 0 and np.isfinite(push + pull)):
        return None
    temperature = float(np.clip(push / counted.sum(), COLDEST, WARMEST))
    return Tempering(temperature, float(max(push, temperature * counted.sum()) / pull))


def choice_note(cold: Tempering, gain: Estimate, rows: int) -> str:
    """What the verdict says of the trial, given the cold target's `gain` over the posterior."""
    trial = (
        f"On {rows:,} held-out rows, temperature {cold.temperature:.2g} with "
        f"{cold.prior_weight**-0.5:.2g} times the prior's scale changed the log predictive density "
        f"by {gain.value:+.2g} ± {gain.error:.1g} a row"
    )
    if is_clear(gain):
        return f"{trial}, and so was chosen. For the posterior itself, pass sampler=eg.sghmc()."
    return f"{trial}, which is no clear gain. So the target is the posterior, at temperature 1."


def _in_matrices(posterior: Posterior, layers: Layers) -> np.ndarray:
    """1 for each coordinate that belongs to a matrix or a convolution's kernel, and otherwise 0."""
    mask = np.zeros(posterior.dimension)
    for leaf, part in enumerate(posterior.target._space.split(mask)):
        part += leaf in layers.fan_ins
    return mask
