"""Consecutive stretches of the same chains, run at the same time on several cores.

Chains that share a batch cost little more than one does, so a core gains little by having fewer of
them. But a step's noise and batch depend only on its number, and friction makes a chain forget
where it was. So a copy that starts at the anchor some way ahead soon follows the very path that
the chain will, up to rounding. A core runs each such leg, and the leg is accepted only if the
chain does arrive where it began. Otherwise it is run again from there.

Where legs begin depends only on the number of cores, so a resumed run repeats the same draws.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import jax
import numpy as np

from ergodica.chains.loop import NEVER, Walkers
from ergodica.chains.setup import Setup
from ergodica.samplers.base import Info
from ergodica.target.team import Team

RUN_UP = 64  # steps, after which a copy is typically within 0.005 sd of its chain
NEAR = 0.1  # in sd: the largest jump between two legs, which fades within a few steps of hundreds
SHORTEST_STEP = 0.25  # in posterior sd: with shorter ones, chains forget too slowly
MOST_LEGS = 8


class Chunk(NamedTuple):
    """The chains after `steps` steps, and the draws on the way there, with axes (draw, chain)."""

    walkers: Walkers
    steps: int
    theta: np.ndarray
    stats: Info


Advance: TypeAlias = Callable[[Walkers, int, int, np.ndarray], Iterator[Chunk]]
"""Takes chains, the steps that they have taken and are to reach, and when draws are due."""


def forgets_quickly(setup: Setup, walkers: Walkers) -> bool:
    """Whether long steps are taken in whitened coordinates, with no thermostat, which is slow."""
    sampler, frame, anchor, state = setup.sampler, setup.frame, setup.anchor, walkers.state
    if sampler.exact or callable(sampler.step_size) or frame is None or anchor is None:
        return False
    return (
        float(np.asarray(sampler.step_size)) >= SHORTEST_STEP
        and np.allclose(frame.origin, anchor.theta)
        and all(x.shape == state.position.shape for x in state.auxiliary.values())
    )


def handovers(first: int, last: int, period: int, cores: int) -> list[int]:
    """Where legs begin from `first` up to `last`, if each `period` is shared evenly."""
    legs, origin = min(cores, MOST_LEGS), first - first % period
    places = (origin + RUN_UP + (period - RUN_UP) * leg // legs for leg in range(1, legs))
    return [place for place in places if first <= place < last]


@dataclass(frozen=True)
class Relay:
    """The means to run legs of one set of chains.

    Attributes:
        prepare: does so large a share of the work on the next pool. That is mostly Python, which
            two cores cannot run at once: so the first leg begins with some, and the last ends so.
    """

    members: Team
    advance: Advance
    prepare: Callable[[float], None]
    at_anchor: Walkers
    temperature: float

    def run(self, walkers: Walkers, bounds: list[int], draws_at: np.ndarray) -> Iterator[Chunk]:
        """As `advance` from the first of `bounds` to the last, with a leg between each two."""

        def chunks_of(leg: int, start: Walkers) -> list[Chunk]:
            return list(self.advance(start, bounds[leg], bounds[leg + 1], draws_at))

        def ahead(leg: int) -> tuple[Walkers, list[Chunk]]:
            if leg == 0:
                self.prepare(0.25)
            start = self._run_up(walkers, bounds[0], bounds[leg]) if leg else walkers
            chunks = chunks_of(leg, start)
            if leg == len(bounds) - 2:
                self.prepare(1.0)
            return start, chunks

        for leg, (start, chunks) in enumerate(self.members.map(ahead, len(bounds) - 1)):
            if leg and not _have_met(walkers, start, NEAR * self.temperature**0.5):
                chunks = self.members.by_one(partial(chunks_of, leg, walkers))
            yield from chunks
            walkers = chunks[-1].walkers if chunks else walkers

    def _run_up(self, walkers: Walkers, now: int, handover: int) -> Walkers:
        begin, end = handover - RUN_UP, np.array([handover])
        state = self.at_anchor.state._replace(steps=np.asarray(walkers.state.steps) + (begin - now))
        *_, last = self.advance(self.at_anchor._replace(state=state), begin, handover, end)
        return last.walkers


def _have_met(chains: Walkers, copies: Walkers, near: float) -> bool:
    """Not if the chains carry a flag to their next draw, which the copies would lose."""
    pairs = zip(*map(jax.tree.leaves, (chains.state, copies.state)), strict=True)
    return (
        all(np.allclose(own, copied, rtol=0, atol=near) for own, copied in pairs)
        and not any(flag.any() for flag in chains.info.values() if flag.dtype == bool)
        and bool((copies.failure[:, 0] == NEVER).all())
    )
