"""Where a network's weights start, and how the warm start moves them."""

import math

import numpy as np

from ergodica.diagnostics.predictions import row_log_likelihoods
from ergodica.errors import ModelError
from ergodica.geometry.metrics import LowRank
from ergodica.geometry.transforms import Preconditioner
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.posterior.protocol import Posterior
from ergodica.target.layers import Layers
from ergodica.target.snapshot import FREEZE_STATISTICS, snapshot
from ergodica.target.space import Space

JITTER = 0.1  # of their own spread, for weights that are given
WIDEST_START = 0.3
RATE, RATE_BY_FAN_IN, WEIGHT_DECAY = 0.01, 0.3, 0.1  # of AdamW, for two layers
SLOWEST, FINE_TUNING = 0.1, 0.1  # shares of those rates: in the deepest network, and if trained
HELD = 1e-6  # the rate of a parameter that only the prior reads
SHUFFLES, LEAST_FIT = 4, 0.1  # the second in nats a row
STRUCTURE, FEWEST_SIDE, LONGEST_SIDE = 1.25, 32, 256


def scattered(
    space: Space, layers: Layers, start: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One chain's own start. Equal weights are drawn apart, or their units would stay copies.

    Beside weights that were given, equal ones are likely meant, as an adapter's zeros are.
    """
    pieces, scattered = space.split(start), []
    share = JITTER if any(map(np.ptp, pieces)) else 1
    for leaf, piece in enumerate(pieces):
        spread = JITTER * piece.std()
        if np.ptp(piece) == 0 and leaf in layers.read:
            spread = share * min(_fan_in(space, layers, leaf) ** -0.5, WIDEST_START)
        scattered.append(piece + spread * rng.standard_normal(piece.size, np.float32))
    return np.concatenate(scattered)


def fits_already(posterior: Posterior, layers: Layers, theta: np.ndarray) -> bool:
    """Whether the rows are fitted better than with the matrices shuffled or at zero.

    They must also be fitted more evenly, since random weights may happen to suit their mean.
    """
    others, rng = np.tile(theta, (SHUFFLES + 1, 1)), np.random.default_rng(0)
    for leaf, piece in enumerate(posterior.target._space.split(others)):
        if leaf in layers.fan_ins:
            piece[0], piece[1:] = 0, rng.permuted(piece[1:], axis=1)
    values = row_log_likelihoods(posterior, np.vstack([theta, others])[None])[0]
    with np.errstate(invalid="ignore"):
        (mean, *means), (sd, _, *sds) = values.mean(1), values.std(1)
        return bool(mean > np.max(means) + LEAST_FIT and sd < np.median(sds) / 2)


def is_pretrained(space: Space, layers: Layers, theta: np.ndarray) -> bool:
    """Whether these weights are adapters, or have structure that no initialiser gives.

    Training raises a matrix's largest singular value above that of its shuffled entries.
    """
    pieces, rng = space.pieces(theta), np.random.default_rng(0)

    def has_structure(weights: np.ndarray, fan_in: int) -> bool:
        is_first = math.prod(weights.shape[1:]) == fan_in  # the axis of the outputs
        matrix = weights.reshape((len(weights), -1) if is_first else (-1, weights.shape[-1]))
        part = matrix[tuple(slice(None, None, -(-side // LONGEST_SIDE)) for side in matrix.shape)]
        if min(part.shape) < FEWEST_SIDE:
            return False
        shuffled = rng.permuted(part)
        return bool(np.linalg.norm(part, 2) > STRUCTURE * np.linalg.norm(shuffled, 2))

    matrices = ((pieces[leaf], n) for leaf, n in layers.fan_ins.items() if pieces[leaf].ndim > 1)
    return layers.has_adapters or any(has_structure(*matrix) for matrix in matrices)


def adam_coordinates(
    space: Space, layers: Layers, theta: np.ndarray, trained: bool
) -> Preconditioner:
    """Those in which AdamW's step is 1, and whose origin is where the weights decay to.

    An untrained matrix decays to 0, and everything else to its value in theta. Parameters of the
    prior alone are nearly held, since the density grows without bound as a scale and its weights
    shrink together.
    """
    origin, rates = theta.copy(), np.full_like(theta, HELD)
    share = _share_by_depth(layers) * (FINE_TUNING if trained else 1)
    for leaf, (centre, rate) in enumerate(
        zip(space.split(origin), space.split(rates), strict=True)
    ):
        if leaf in layers.read:
            rate[:] = share * min(RATE, RATE_BY_FAN_IN * _fan_in(space, layers, leaf) ** -0.5)
        if leaf in layers.fan_ins and not trained:
            centre[:] = 0
    return Preconditioner(origin, LowRank.of_diagonal(rates))


def adam_decay(layers: Layers) -> float:
    """The share of the weights that AdamW takes away in its first step."""
    return WEIGHT_DECAY * RATE * _share_by_depth(layers)


def _share_by_depth(layers: Layers) -> float:
    """The changes that a step makes to the layers add up, so a deeper network's must be smaller."""
    return max(2 / max(len(layers.fan_ins), 2), SLOWEST)


def _fan_in(space: Space, layers: Layers, leaf: int) -> int:
    """For a bias, or a table that rows look up, the length of its last axis."""
    return layers.fan_ins.get(leaf) or math.prod(space.supports[leaf].free_shape[-1:])


def check_layers(
    posterior: Posterior, layers: Layers, theta: np.ndarray, rng: np.random.Generator
) -> None:
    """Refuse a network left in training mode, whose rows have no likelihood of their own."""
    if not isinstance(posterior, AutodiffPosterior):  # a PyTorch module has checks of its own
        return
    target, table, space = posterior.target, posterior.table, posterior.target._space
    if layers.random or snapshot(target, table) != snapshot(target, table):
        raise ModelError(
            "log_likelihood draws random numbers, as dropout does, so every row would get the same "
            "mask. Turn dropout off (deterministic=True in Flax, eqx.nn.inference_mode in Equinox)"
            ", and make any fixed random arrays outside the function."
        )
    index = rng.integers(table.size, size=table.block_size)
    _, gradient = posterior.evaluate(theta, posterior.select(index, np.ones(len(index))), False)
    slopes = space.split(gradient)
    if idle := [space.names[leaf] for leaf in sorted(layers.fan_ins) if not slopes[leaf].any()]:
        raise ModelError(
            f"No row's log_likelihood changes with the weights `{idle[0]}`. It sees one row at a "
            f"time, so batch normalisation in training mode erases its input. {FREEZE_STATISTICS} "
            "If there is none, every unit after those weights is saturated: scale the inputs to "
            "about 1."
        )
