"""How the draws of many walkers are laid out as those of a few chains."""

from typing import NamedTuple

import numpy as np

BLOCK = 25  # consecutive draws of one walker


class Interleaving(NamedTuple):
    """A chain takes a block of draws from each of its walkers in turn.

    So a longer run begins with a shorter one's draws, and neighbouring draws of a chain are
    correlated as its walkers' are. Chain c has the walkers from c·`walkers` on.
    """

    walkers: int = 1
    """How many each chain has."""

    @property
    def block(self) -> int:
        return BLOCK if self.walkers > 1 else 1

    def sources(self, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of a chain's `draws`: the walker that made it, and its index there."""
        turn, place = np.divmod(draws, self.block)
        return turn % self.walkers, turn // self.walkers * self.block + place

    def needed(self, draws: int) -> int:
        """How many draws every walker must make for a chain to have so many."""
        rounds, rest = divmod(draws, self.walkers * self.block)
        return rounds * self.block + min(rest, self.block)

    def available(self, made: int) -> int:
        """How many draws a chain has once every walker has made so many."""
        rounds, rest = divmod(made, self.block)
        return rounds * self.block * self.walkers + rest
