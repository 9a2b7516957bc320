"""The linear predictor of any rows, from the reported draws."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from ergodica.formula.model_frame import Predictors
from ergodica.formula.terms import Group, Term
from ergodica.regression import names

POOL = 2**16  # how many different sequences of effects new groups can have


@dataclass(frozen=True)
class NamedDraws:
    """Some of a fit's draws, by their positions with the chains laid end to end."""

    named: Mapping[str, np.ndarray]
    chosen: np.ndarray | slice
    count: int

    def __getitem__(self, name: str) -> np.ndarray:
        return self.named[name].reshape(-1)[self.chosen]

    def stack(self, wanted: list[str]) -> np.ndarray:
        return np.array([self[name] for name in wanted]).reshape(len(wanted), self.count)


class LinearPredictor:
    """Called with positions in a block of `predictors`, it gives theirs with axes (row, draw).

    Args:
        suffix: what this predictor adds to its parameters' names.
        intercept: its draws, if they are not among those reported.
    """

    def __init__(
        self,
        predictors: Predictors,
        draws: NamedDraws,
        suffix: str,
        intercept: np.ndarray | None,
        seed: list[int],
    ) -> None:
        self._draws, self._suffix = draws, suffix
        columns, coefficients = [predictors.offset], [np.ones(draws.count)]
        self._coded: list[Callable[[Any], np.ndarray]] = []
        for term in predictors.terms:
            if term.is_coded:
                self._coded += self._lookups(term) if term.size else []
                continue
            columns += term.columns()
            if intercept is None or term.parts:
                coefficients += [draws[name + suffix] for name in term.names]
            else:
                coefficients.append(intercept)
        self._matrix, self._coefficients = np.column_stack(columns), np.array(coefficients)
        for i, group in enumerate(predictors.groups):
            self._coded += self._group_lookups(group, np.random.default_rng([*seed, i]))

    def __call__(self, rows: Any) -> np.ndarray:
        total = self._matrix[rows] @ self._coefficients
        for lookup in self._coded:
            total += lookup(rows)
        return total

    def _lookups(self, term: Term) -> list[Callable[[Any], np.ndarray]]:
        every = [None, *term.names]
        return [
            self._lookup(codes, values if term.is_numeric else None, every.__getitem__)
            for codes, values in term.entries()
        ]

    def _group_lookups(
        self, group: Group, rng: np.random.Generator
    ) -> list[Callable[[Any], np.ndarray]]:
        factor, lookups = group.factor, []
        for effect, column in zip(group.effects, group.columns(), strict=True):

            def name_of(code: int, effect: str = effect) -> str | None:
                known = code < factor.known
                return names.of_level(effect, group.name, factor.levels[code]) if known else None

            codes = np.minimum(factor.codes, factor.known)
            lookups.append(self._lookup(codes, None if effect == "Intercept" else column, name_of))
        return [*lookups, self._new_levels(group, rng)] if factor.new else lookups

    def _lookup(
        self, codes: np.ndarray, values: np.ndarray | None, name_of: Callable[[int], str | None]
    ) -> Callable[[Any], np.ndarray]:
        """Only the levels that occur are gathered. One without a name adds nothing."""
        used, positions = np.unique(codes, return_inverse=True)
        nothing = np.zeros(self._draws.count, np.float32)
        wanted = map(name_of, used)
        table = np.array([self._draws[n + self._suffix] if n else nothing for n in wanted])
        if values is None:
            return lambda rows: table[positions[rows]]
        return lambda rows: table[positions[rows]] * values[rows, None]

    def _new_levels(self, group: Group, rng: np.random.Generator) -> Callable[[Any], np.ndarray]:
        """A new level's label picks its standard normals, so no other row or block affects them."""
        factor, root = group.factor, self._covariance_root(group)
        pool = rng.standard_normal((len(root), POOL + self._draws.count))
        windows = sliding_window_view(pool, self._draws.count, axis=1)
        used, positions = np.unique(factor.codes, return_inverse=True)
        labels = np.array([factor.levels[code] for code in used], object)
        starts = (pd.util.hash_array(labels) % POOL)[positions]
        columns = np.column_stack(group.columns()) * (factor.codes >= factor.known)[:, None]

        def lookup(rows: Any) -> np.ndarray:
            normals = windows[:, starts[rows]]
            return ((columns[rows] @ root) * normals).sum(0)

        return lookup

    def _covariance_root(self, group: Group) -> np.ndarray:
        """With axes (normal, effect, draw)."""
        effects, draws = group.effects, self._draws
        correlation = np.tile(np.eye(len(effects)), (draws.count, 1, 1))
        for i, j in combinations(range(len(effects)) if group.correlated else (), 2):
            name = names.correlation(effects[i], effects[j], group.name)
            correlation[:, i, j] = correlation[:, j, i] = draws[name + self._suffix]
        values, vectors = np.linalg.eigh(correlation)
        sds = draws.stack([names.sd(effect, group.name) + self._suffix for effect in effects])
        return np.ascontiguousarray((vectors * np.sqrt(values.clip(0))[:, None]).T * sds)
