"""The draws of a stage, as they come in."""

from typing import NamedTuple

import numpy as np

from ergodica.backend import trees
from ergodica.chains.interleaving import Interleaving
from ergodica.chains.setup import Draws
from ergodica.diagnostics.moments import Moments
from ergodica.run.running import Running
from ergodica.target.labelled import LabelledDraws
from ergodica.target.model import Target

SAMPLE_DRAWS, SAMPLE_NUMBERS = 2000, 2**24  # the most that a record of summaries holds
THINNED_NUMBERS = 2**28  # the most that are kept of a model with bulky arrays


class DrawRecord(NamedTuple):
    """A stage's draws so far: every `stride`-th of those `seen`, which is all if memory allows.

    Attributes:
        parts: the chains' draws, in order.
        pending: the walkers' latest draws, some of which no chain has taken yet.
        made: how many draws each walker has made.
        flags: how many of all the draws seen had each flag, such as `diverging`, raised.
        keeps_draws: if not, there are `moments` of all that is reported, and a sample of the draws.
        thins: whether the target has arrays too large to keep, which `running` summarises.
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
    thins: bool = False
    running: Running | None = None

    def draws(self) -> Draws:
        return _joined(self.parts)

    def judged(self) -> Draws:
        """The `draws`, with the stats of every draw that R-hat and ESS are computed from."""
        return self.draws()._replace(stats=self.running.stats) if self.running else self.draws()

    def reported(self, target: Target) -> LabelledDraws | trees.PyTree:
        """The draws as the user sees them."""
        kept = target._draws(self.draws().theta)
        return self.running.completed(kept, self.stride) if self.running else kept

    def in_one_part(self) -> "DrawRecord":
        """The record with its parts joined, so that `draws` needs no copy."""
        return self._replace(parts=(self.draws(),))

    def walkers(self) -> np.ndarray:
        """For each of a chain's `judged` draws, which of its walkers made it."""
        stride = 1 if self.running else self.stride
        return self.interleaving.sources(np.arange(0, self.seen, stride))[0]

    def extended(self, target: Target, new: Draws, most: int) -> "DrawRecord":
        """The record with the walkers' `new` draws, until each chain has `most`."""
        each, block = self.interleaving.walkers, self.interleaving.block
        pending = new if self.pending is None else _joined((self.pending, new))
        made = self.made + new.theta.shape[1]
        seen = max(self.seen, min(most, self.interleaving.available(made)))
        walkers, places = self.interleaving.sources(np.arange(self.seen, seen))
        oldest = made - pending.theta.shape[1]
        rows = np.arange(0, len(pending.theta), each)[:, None] + walkers
        taken = trees.map(lambda x: x[rows, places - oldest], pending)
        if spent := seen // (each * block) * block - oldest:
            pending = _copied(pending.at(slice(spent, None)))
        return self._taking(target, taken)._replace(pending=pending, made=made)

    def _taking(self, target: Target, new: Draws) -> "DrawRecord":
        chains, count, dimension = new.theta.shape
        if self.parts and not count:
            return self
        kept = new.at(slice(-self.seen % self.stride, None, self.stride))
        raised = {name: int(stat.sum()) for name, stat in new.stats.items() if stat.dtype == bool}
        flags = {name: self.flags.get(name, 0) + total for name, total in raised.items()}
        record = self._replace(flags=flags, seen=self.seen + count)
        if kept.theta.shape[1] or not self.parts:
            record = record._replace(
                parts=(*self.parts, _copied(kept) if self.stride > 1 else kept)
            )
        if self.thins and count:
            record = record._replace(running=Running.after(self.running, target, new))
        if not self.keeps_draws:
            moments = _moments(target, new)
            record = record._replace(
                moments=self.moments.merged(moments) if self.moments else moments
            )
        elif not self.thins:
            return record
        numbers = THINNED_NUMBERS if self.keeps_draws else SAMPLE_NUMBERS
        most = np.clip(numbers // (chains * dimension), 16, SAMPLE_DRAWS)
        while record.seen > most * record.stride:
            record = record._halved()
        return record

    def _halved(self) -> "DrawRecord":
        """The record with every other draw dropped."""
        starts = np.cumsum([0, *(part.theta.shape[1] for part in self.parts)])
        parts = [
            x.at(slice(start % 2, None, 2)) for x, start in zip(self.parts, starts, strict=False)
        ]
        return self._replace(parts=(_joined(tuple(parts)),), stride=2 * self.stride)


def _copied(draws: Draws) -> Draws:
    """A copy, since a view would keep the other draws in memory."""
    return trees.map(np.copy, draws)


def _joined(parts: tuple[Draws, ...]) -> Draws:
    return trees.map(lambda *x: np.concatenate(x, axis=1), *parts) if parts[1:] else parts[0]


def _moments(target: Target, draws: Draws) -> Moments:
    columns = [array.flat for array in LabelledDraws.of(target._draws(draws.theta)).arrays]
    return Moments.of(np.concatenate(columns, axis=-1), draws.stats["step_size"])
