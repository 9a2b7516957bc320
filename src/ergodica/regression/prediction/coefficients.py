"""The draws of the coefficients as written, with effects for the levels that a fit has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from ergodica.formula.model_frame import RightSide
from ergodica.formula.terms import Group
from ergodica.regression.design.layout import Layout
from ergodica.regression.structure import names

POOL = 2**16  # how many different sequences of effects new groups can have


@dataclass(frozen=True)
class NamedDraws:
    """Some of a fit's draws, by name. `chosen` are their positions, with the chains end to end.

    Attributes:
        prefix: what stands before each name that is asked for.
    """

    named: Mapping[str, np.ndarray]
    chosen: np.ndarray | slice
    count: int
    prefix: str = ""

    def __getitem__(self, name: str) -> np.ndarray:
        return self.named[self.prefix + name].reshape(-1)[self.chosen]

    def stack(self, wanted: list[str]) -> np.ndarray:
        return np.array([self[name] for name in wanted]).reshape(len(wanted), self.count)


@dataclass(frozen=True)
class Coefficients:
    """The draws of one output's coefficients, in the order of `Layout.as_written`.

    Attributes:
        suffix: what this predictor adds to its parameters' names.
        intercept: its draws, if they are not among those reported.
    """

    layout: Layout
    side: RightSide
    draws: NamedDraws
    suffix: str
    intercept: np.ndarray | None
    seed: list[int]

    def fill(self, positions: np.ndarray, table: np.ndarray) -> None:
        """Fill the rows of `table` with the draws of the coefficients at these sorted positions."""
        fixed, spans = self.layout.fixed, self.layout.spans
        cuts = np.searchsorted(positions, [span.start for span in spans[1:]])
        own, rows = np.split(positions, cuts), np.split(table, cuts)
        for position, row in zip(own[0], rows[0], strict=True):
            is_given = position == fixed.intercept and self.intercept is not None
            row[:] = self.intercept if is_given else self.draws[fixed.names[position] + self.suffix]
        first = 1 + len(self.side.groups)
        for i in range(1, first):
            self._fill_effects(i - 1, own[i] - spans[i].start, rows[i])
        for i, smooth in enumerate(self.side.smooths, first):
            every = names.of_basis(smooth)
            rows[i][:] = self.draws.stack([every[j] + self.suffix for j in own[i] - spans[i].start])

    def _fill_effects(self, number: int, positions: np.ndarray, table: np.ndarray) -> None:
        group = self.side.groups[number]
        levels, effects = group.factor.levels, group.effects
        which, codes = np.divmod(positions, len(levels))
        for i in np.flatnonzero(codes < group.factor.known):
            name = names.of_level(effects[which[i]], group.name, levels[codes[i]])
            table[i] = self.draws[name + self.suffix]
        if len(new := np.flatnonzero(codes >= group.factor.known)):
            # A new level's label picks its standard normals, so no other row affects them.
            labels = np.array([levels[code] for code in codes[new]], object)
            rng, root = np.random.default_rng([*self.seed, number]), self._covariance_root(group)
            pool = rng.standard_normal((len(root), POOL + self.draws.count))
            normals = sliding_window_view(pool, self.draws.count, axis=1)
            for i, start in zip(new, pd.util.hash_array(labels) % POOL, strict=True):
                table[i] = (root[:, which[i]] * normals[:, start]).sum(0)

    def _covariance_root(self, group: Group) -> np.ndarray:
        """A root of a level's covariance at each draw, with axes (normal, effect, draw)."""
        effects, draws = group.effects, self.draws
        correlation = np.tile(np.eye(len(effects)), (draws.count, 1, 1))
        for i, j in combinations(range(len(effects)) if group.correlated else (), 2):
            name = names.correlation(effects[i], effects[j], group.name)
            correlation[:, i, j] = correlation[:, j, i] = draws[name + self.suffix]
        values, vectors = np.linalg.eigh(correlation)
        sds = draws.stack([names.sd(effect, group.name) + self.suffix for effect in effects])
        return np.ascontiguousarray((vectors * np.sqrt(values.clip(0))[:, None]).T * sds)
