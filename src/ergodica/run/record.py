"""The draws of a stage, as they come in."""

import math
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from ergodica.backend.compiling import compiled
from ergodica.chains.chains import Draws
from ergodica.diagnostics.moments import Moments
from ergodica.target.model import Target
from ergodica.target.space import PyTree
from ergodica.target.supports import Real

SAMPLE_DRAWS, SAMPLE_NUMBERS = 2000, 2**24  # the most that a record of summaries holds


class Record(NamedTuple):
    """Every `stride`-th of `seen` draws. With running `moments`, the stride grows to bound them."""

    parts: tuple[Draws, ...]
    flags: dict[str, int]
    """How many of all the draws seen had each flag, such as `diverging`, raised."""
    moments: Moments | None = None
    seen: int = 0
    stride: int = 1

    @classmethod
    def empty(cls, target: Target, nothing: Draws, keep: bool) -> "Record":
        return cls((nothing,), {}, None if keep else _moments(target, nothing))

    def draws(self) -> Draws:
        return jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *self.parts)

    def extended(self, target: Target, new: Draws) -> "Record":
        chains, count, dimension = new.theta.shape
        if not count:
            return self
        kept = new.at(slice(-self.seen % self.stride, None, self.stride))
        raised = {name: int(stat.sum()) for name, stat in new.stats.items() if stat.dtype == bool}
        flags = {name: self.flags.get(name, 0) + total for name, total in raised.items()}
        record = self._replace(parts=(*self.parts, kept), flags=flags, seen=self.seen + count)
        if self.moments is None:
            return record
        most = np.clip(SAMPLE_NUMBERS // (chains * dimension), 16, SAMPLE_DRAWS)
        draws, stride = record.draws(), self.stride
        while record.seen > most * stride:
            draws, stride = draws.at(slice(None, None, 2)), 2 * stride
        return Record(
            (draws,), flags, self.moments.merged(_moments(target, new)), record.seen, stride
        )


def reported(target: Target, theta: np.ndarray) -> PyTree:
    """Draws as users see them, for theta with axes (chain, draw, coordinate)."""
    space = target._space
    if all(isinstance(support, Real) for support in space.supports):  # views, with no copy
        pieces = zip(space.split(theta), space.supports, strict=True)
        leaves = [piece.reshape(*theta.shape[:2], *support.shape) for piece, support in pieces]
        return target._report(space.structure.unflatten(leaves))
    flat = theta.reshape(-1, theta.shape[-1])
    size = int(np.clip(2**20 // flat.shape[1], 1, 1024))  # one shape, so one compilation
    blocks = np.resize(flat, (max(1, -(-len(flat) // size)), size, flat.shape[1]))

    def joined(*parts: Array) -> np.ndarray:
        return np.concatenate(parts)[: len(flat)].reshape(*theta.shape[:2], *parts[0].shape[1:])

    return target._report(
        jax.tree.map(joined, *(_constrain(target, block, brief=True) for block in blocks))
    )


def _moments(target: Target, draws: Draws) -> Moments:
    leaves = jax.tree.leaves(reported(target, draws.theta))
    columns = [leaf.reshape(*leaf.shape[:2], math.prod(leaf.shape[2:])) for leaf in leaves]
    return Moments.of(np.concatenate(columns, axis=-1), draws.stats["step_size"])


@compiled
def _constrain(target: Target, thetas: Array) -> PyTree:
    return jax.vmap(target._space.constrain)(thetas)[0]
