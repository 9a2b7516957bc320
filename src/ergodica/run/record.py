"""The draws of a stage, as they come in."""

import math
from typing import NamedTuple

import numpy as np

from ergodica.backend import trees
from ergodica.chains.interleaving import Interleaving
from ergodica.chains.setup import Draws
from ergodica.diagnostics.moments import Moments
from ergodica.target.model import Target

SAMPLE_DRAWS, SAMPLE_NUMBERS = 2000, 2**24  # the most that a record of summaries holds


class Record(NamedTuple):
    """Every `stride`-th of the chains' `seen` draws. With `moments`, the stride bounds them.

    Attributes:
        parts: the chains' draws, in order.
        pending: the walkers' latest draws, some of which no chain has taken yet.
        made: how many draws each walker has made.
        flags: how many of all the draws seen had each flag, such as `diverging`, raised.
    """

    interleaving: Interleaving
    parts: tuple[Draws, ...] = ()
    pending: Draws | None = None
    made: int = 0
    seen: int = 0
    flags: dict[str, int] = {}  # noqa: RUF012
    moments: Moments | None = None
    keeps_draws: bool = True
    stride: int = 1

    def draws(self) -> Draws:
        return _joined(self.parts)

    def in_one_part(self) -> "Record":
        """Its `draws` then need no copy."""
        return self._replace(parts=(self.draws(),))

    def walkers(self) -> np.ndarray:
        """For each of a chain's `draws`, which of its walkers made it."""
        return self.interleaving.sources(np.arange(0, self.seen, self.stride))[0]

    def extended(self, target: Target, new: Draws, most: int) -> "Record":
        """With the walkers' `new` draws, of which the chains take what they can, up to `most`."""
        each, block = self.interleaving.walkers, self.interleaving.block
        pending = new if self.pending is None else _joined((self.pending, new))
        made = self.made + new.theta.shape[1]
        seen = max(self.seen, min(most, self.interleaving.available(made)))
        walkers, places = self.interleaving.sources(np.arange(self.seen, seen))
        oldest = made - pending.theta.shape[1]
        rows = np.arange(0, len(pending.theta), each)[:, None] + walkers
        taken = trees.map(lambda x: x[rows, places - oldest], pending)
        pending = pending.at(slice(seen // (each * block) * block - oldest, None))
        return self._taking(target, taken)._replace(pending=trees.map(np.copy, pending), made=made)

    def _taking(self, target: Target, new: Draws) -> "Record":
        chains, count, dimension = new.theta.shape
        if self.parts and not count:
            return self
        kept = new.at(slice(-self.seen % self.stride, None, self.stride))
        raised = {name: int(stat.sum()) for name, stat in new.stats.items() if stat.dtype == bool}
        flags = {name: self.flags.get(name, 0) + total for name, total in raised.items()}
        record = self._replace(parts=(*self.parts, kept), flags=flags, seen=self.seen + count)
        if self.keeps_draws:
            return record
        most = np.clip(SAMPLE_NUMBERS // (chains * dimension), 16, SAMPLE_DRAWS)
        draws, stride, moments = record.draws(), self.stride, _moments(target, new)
        while record.seen > most * stride:
            draws, stride = draws.at(slice(None, None, 2)), 2 * stride
        moments = self.moments.merged(moments) if self.moments else moments
        return record._replace(parts=(draws,), stride=stride, moments=moments)


def _joined(parts: tuple[Draws, ...]) -> Draws:
    return trees.map(lambda *x: np.concatenate(x, axis=1), *parts) if parts[1:] else parts[0]


def _moments(target: Target, draws: Draws) -> Moments:
    leaves = trees.leaves(target._draws(draws.theta))
    columns = [leaf.reshape(*leaf.shape[:2], math.prod(leaf.shape[2:])) for leaf in leaves]
    return Moments.of(np.concatenate(columns, axis=-1), draws.stats["step_size"])
