"""The draws of a stage, as they come in."""

import jax
import numpy as np
from jax import Array

from ergodica.chains.chains import Draws
from ergodica.diagnostics.columns import Columns
from ergodica.diagnostics.moments import Moments
from ergodica.target.compiled import compiled
from ergodica.target.model import Target
from ergodica.target.space import PyTree

SAMPLE_DRAWS, SAMPLE_NUMBERS = 2000, 2**24  # the most that a record of summaries holds


class Record:
    """Every draw, or with `keep=False` running moments and an evenly spaced sample of the draws."""

    def __init__(self, target: Target, empty: Draws, keep: bool) -> None:
        self.count, self.stride = 0, 1
        self.moments = (
            None if keep else Moments.of(Columns.of(reported(target, empty.theta)).values)
        )
        self._target, self._parts = target, [empty]

    @property
    def draws(self) -> Draws:
        if len(self._parts) > 1:
            self._parts = [jax.tree.map(lambda *parts: np.concatenate(parts, 1), *self._parts)]
        return self._parts[0]

    def add(self, new: Draws) -> None:
        chains, count, dimension = new.theta.shape
        if not count:
            return
        self._parts.append(new.at(slice(-self.count % self.stride, None, self.stride)))
        self.count += count
        if self.moments is None:
            return
        values = Columns.of(reported(self._target, new.theta)).values
        self.moments = self.moments.merged(Moments.of(values, new.stats["step_size"]))
        most = np.clip(SAMPLE_NUMBERS // (chains * dimension), 16, SAMPLE_DRAWS)
        while self.count > most * self.stride:
            self._parts, self.stride = [self.draws.at(slice(None, None, 2))], 2 * self.stride


def reported(target: Target, theta: np.ndarray) -> PyTree:
    """Draws as users see them, for theta with axes (chain, draw, coordinate)."""
    flat = theta.reshape(-1, theta.shape[-1])
    size = int(np.clip(2**20 // flat.shape[1], 1, 1024))  # one shape, so one compilation
    blocks = np.resize(flat, (max(1, -(-len(flat) // size)), size, flat.shape[1]))

    def joined(*parts: Array) -> np.ndarray:
        return np.concatenate(parts)[: len(flat)].reshape(*theta.shape[:2], *parts[0].shape[1:])

    return target._report(jax.tree.map(joined, *(_constrain(target, block) for block in blocks)))


@compiled
def _constrain(target: Target, thetas: Array) -> PyTree:
    return jax.vmap(target._space.constrain)(thetas)[0]
