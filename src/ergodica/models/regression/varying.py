"""All of a model's group terms. Those that nest in one another are sampled together."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from ergodica.backend.compiling import compiled
from ergodica.models.regression.factors import Factor
from ergodica.models.regression.groups import GroupTerm
from ergodica.models.regression.hierarchy import Effects
from ergodica.models.regression.nesting import nested_effects

REPORT_NUMBERS = 2**20


def each_output(function: Callable[..., Any], outputs: tuple[int, ...]) -> Callable[..., Any]:
    """The family categorical has a linear predictor for each level but the first."""
    return jax.vmap(function) if outputs else function


class GroupTerms:
    """Nesting is read from the `factors`, so `(1|school) + (1|pupil)` has it as well as `a/b`."""

    def __init__(self, terms: list[GroupTerm], factors: list[Factor]) -> None:
        self.terms = terms
        self._chains: list[list[int]] = []  # positions, from the finest term to the coarsest
        self._parents = [np.zeros(len(t.levels), int) if t.shifted.any() else None for t in terms]
        for i in sorted(range(len(terms)), key=lambda i: -len(terms[i].levels)):
            for chain in self._chains:
                plain = terms[i].only_intercept and terms[chain[-1]].only_intercept
                if plain and (parent := factors[chain[-1]].within(factors[i])) is not None:
                    self._parents[chain[-1]] = parent
                    chain.append(i)
                    break
            else:
                self._chains.append([i])

    def at(self, p: dict[str, Array]) -> list[tuple[GroupTerm, Effects]]:
        effects = {}
        for chain in self._chains:
            first, arguments = self.terms[chain[0]], [self.terms[i].arguments(p) for i in chain]
            if len(chain) == 1:
                effects[chain[0]] = each_output(first.effects_at, first.outputs)(*arguments[0])
            else:
                nested = each_output(partial(self._nested, chain), first.outputs)
                effects.update(zip(chain, nested(arguments), strict=True))
        return [(term, effects[i]) for i, term in enumerate(self.terms)]

    def drawn(self, draws: dict[str, np.ndarray]) -> list[tuple[GroupTerm, Effects]]:
        """`at` for draws along the first axis, in NumPy, and in blocks of one shape.

        The results have their draws last, so that each parameter's are contiguous.
        """
        own = {name: draws[name] for term in self.terms for name in term.params}
        if not own:
            return []
        total, numbers = len(next(iter(own.values()))), sum(t.information.size for t in self.terms)
        size, results = int(np.clip(REPORT_NUMBERS // numbers, 1, 1024)), None
        for start in range(0, max(total, 1), size):
            block = {
                name: np.resize(x[start : start + size], (size, *x.shape[1:]))
                for name, x in own.items()
            }
            found = jax.device_get(_reported(self, block))
            results = results or jax.tree.map(
                lambda x: np.empty((*x.shape[1:], total), x.dtype), found
            )
            for whole, part in zip(jax.tree.leaves(results), jax.tree.leaves(found), strict=True):
                whole[..., start : start + size] = np.moveaxis(part[: total - start], 0, -1)
        return list(zip(self.terms, results or [], strict=True))

    def _nested(self, chain: list[int], arguments: list[tuple]) -> list[Effects]:
        z, scales, _, information = zip(*arguments, strict=True)
        return nested_effects(
            [x[0] for x in z],
            [x[0] for x in scales],
            [x[0, 0] for x in information],
            [self._parents[i] for i in chain],
        )


@compiled
def _reported(terms: GroupTerms, draws: dict[str, Array]) -> list[Effects]:
    def wanted(p: dict[str, Array]) -> list[Effects]:
        return [effects._replace(deviations=None) for _, effects in terms.at(p)]  # type: ignore[arg-type]

    return jax.vmap(wanted)(draws)
