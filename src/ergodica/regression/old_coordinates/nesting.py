"""The coordinates in which nested varying intercepts are sampled, such as classes in schools.

The data know the sum of a school's effect and the mean of its classes' effects, but not its split.
So that total is what is sampled for a school, with the prior variance of the sum, and the classes
are sampled as deviations that leave it alone. That frees one direction of their z in each school.
It holds the split, which is standard normal given the total, and which the likelihood never sees.
A fixed intercept is the parent of the coarsest term in the same way.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ergodica.regression.old_coordinates.hierarchy import Effects


class _Families(NamedTuple):
    """What a term passes to its parents, in units of exp(log_unit), which keep it from overflow."""

    log_unit: Array
    variance: Array
    """Of the precision-weighted mean of each parent's children's totals, under the prior."""
    excess: Array
    """That mean of what the likelihood sees of them, which is part of the parent's total."""
    split: Array


def nested_effects(
    z: Sequence[Array],
    log_sds: Sequence[Array],
    information: Sequence[Array],
    parents: Sequence[np.ndarray | None],
) -> list[Effects]:
    """The effects of terms given from the finest to the coarsest.

    `parents` has each level's position in the next term. The coarsest has zeros if a fixed
    intercept takes its mean, and otherwise None.
    """
    zero = jnp.zeros((), z[0].dtype)
    below, climbed = _Families(log_sds[0], zero, zero, zero), list[tuple[Array, ...]]()
    for own_z, log_sd, own_information, parent in zip(
        z, log_sds, information, parents, strict=True
    ):
        log_unit = jnp.maximum(log_sd, below.log_unit)
        sd, ratio = jnp.exp(log_sd - log_unit), jnp.exp(below.log_unit - log_unit)
        inherited = ratio * jnp.sqrt(below.variance) if climbed else zero
        variance = jnp.broadcast_to(sd**2 + inherited**2, own_z.shape)
        precision = own_information * jnp.exp(2 * log_unit) + 1 / variance
        seen, totals, log_density, above = _term(
            own_z, precision, variance, ratio * below.excess, parent, log_unit
        )
        share, leeway = inherited**2 / variance, sd * inherited / jnp.sqrt(variance) * below.split
        climbed.append((jnp.exp(log_unit), seen, totals, share, leeway, log_density))
        below = above

    top = jnp.exp(below.log_unit)
    mean = zero[None] if parents[-1] is None else top * jnp.sqrt(below.variance) * below.split
    shift, effects = mean - top * below.excess, list[Effects]()
    for (unit, seen, totals, share, leeway, log_density), log_sd, parent in reversed(
        list(zip(climbed, log_sds, parents, strict=True))
    ):
        totals = unit * totals + (0 if parent is None else mean[parent])
        mean = share * totals + unit * leeway
        values = (totals - mean)[None]
        effects.insert(0, Effects((unit * seen)[None], shift, values, log_sd[None], log_density))
        shift = zero[None]
    return effects


def _term(
    z: Array,
    precision: Array,
    variance: Array,
    excess: Array,
    parent: np.ndarray | None,
    log_unit: Array,
) -> tuple[Array, Array, Array, _Families]:
    """What the likelihood sees, each total less its parent's mean, and their log density."""
    root = jnp.sqrt(precision)
    log_density = -0.5 * jnp.log(precision * variance).sum()
    if parent is None:
        seen, zero = z / root, jnp.zeros((), z.dtype)
        totals, families = seen + excess, _Families(log_unit, zero, zero, zero)
    else:

        def by_parent(values: Array) -> Array:
            return jax.ops.segment_sum(values, parent, int(parent.max()) + 1)

        length, prior_precision = jnp.sqrt(by_parent(precision)), by_parent(1 / variance)
        split = by_parent(root * z) / length
        seen = z / root - (split / length)[parent]
        mean = by_parent((seen + excess) / variance) / prior_precision
        totals = seen + excess - mean[parent]
        families = _Families(log_unit, 1 / prior_precision, mean, split)
        log_density += jnp.sum(jnp.log(length) - 0.5 * (jnp.log(prior_precision) + split**2))
    return seen, totals, log_density - 0.5 * jnp.sum(totals**2 / variance), families
