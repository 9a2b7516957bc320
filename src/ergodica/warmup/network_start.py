"""Where a network's weights start, and how fast the warm start moves them."""

import math

import numpy as np

from ergodica.errors import ModelError
from ergodica.posterior.autodiff import AutodiffPosterior
from ergodica.posterior.protocol import Posterior
from ergodica.target.layers import Layers
from ergodica.target.snapshot import FREEZE_STATISTICS, snapshot
from ergodica.target.space import Space

JITTER = 0.1  # of their own spread, for weights that are given
WIDEST_START = 0.3
RATE, SLOWEST, FASTEST = 0.05, 1e-3, 1e-2


def scattered(
    space: Space, layers: Layers, start: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One chain's own start. Equal weights are drawn apart, or their units would stay copies."""
    pieces = []
    for number, (support, piece) in enumerate(zip(space.supports, space.split(start), strict=True)):
        spread = JITTER * piece.std()
        if np.ptp(piece) == 0 and number in layers.read:
            spread = min(_fan_in(support.free_shape) ** -0.5, WIDEST_START)
        pieces.append(piece + spread * rng.standard_normal(piece.size, np.float32))
    return np.concatenate(pieces)


def learning_rates(space: Space, layers: Layers) -> np.ndarray:
    """Adam's step for each coordinate.

    Parameters of the prior alone are nearly held, since the density grows without bound as a scale
    and its weights shrink together.
    """
    shapes = [support.free_shape for support in space.supports]
    rates = [
        np.clip(RATE / _fan_in(shape) ** 0.5, SLOWEST, FASTEST) if number in layers.read else 1e-6
        for number, shape in enumerate(shapes)
    ]
    return np.repeat(rates, [math.prod(shape) for shape in shapes])


def _fan_in(shape: tuple[int, ...]) -> int:
    """Libraries put a layer's outputs first or last. The shorter axis is taken for them."""
    return max(1, math.prod(shape) // (min(shape[0], shape[-1]) if len(shape) > 1 else 1))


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
    if idle := [space.names[leaf] for leaf in sorted(layers.matrices) if not slopes[leaf].any()]:
        raise ModelError(
            f"No row's log_likelihood changes with the weights `{idle[0]}`. It sees one row at a "
            f"time, so batch normalisation in training mode erases its input. {FREEZE_STATISTICS} "
            "If there is none, every unit after those weights is saturated: scale the inputs to "
            "about 1."
        )
