"""One parameter's linear predictor: the mean's, or that of a formula after a semicolon."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ergodica.backend.arrays import Array, namespace
from ergodica.families.family import Aux, Family
from ergodica.formula.model_frame import RightSide
from ergodica.regression.design.layout import Layout
from ergodica.regression.structure import names
from ergodica.regression.structure.fixed import FixedTerms
from ergodica.regression.structure.groups import GroupTerm
from ergodica.regression.structure.horseshoe import HorseshoeTerm
from ergodica.regression.structure.priors import EVERY_COEFFICIENT, PriorSlot
from ergodica.regression.structure.scaled import ScaledTerm
from ergodica.regression.structure.smooths import SmoothTerm
from ergodica.target.labelled import LabelledArray

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """The terms of one formula.

    The terms do not know which parameter they serve. The predictor prefixes their names, their
    leaves of `params` and their keys in the data.

    Attributes:
        parameter: one of the family's `parameters`, or "" for the mean.
        shift: what each output adds to its terms and offset, on the scale that is sampled.
    """

    parameter: str
    fixed: FixedTerms
    groups: list[GroupTerm]
    shift: np.ndarray
    smooths: Sequence[SmoothTerm] = ()
    horseshoe: HorseshoeTerm | None = None

    @cached_property
    def layout(self) -> Layout:
        groups, smooths = [x.design for x in self.groups], [x.design for x in self.smooths]
        return Layout(self.fixed.design, groups, smooths)

    @cached_property
    def blocks(self) -> list[GroupTerm | ScaledTerm]:
        """Its terms whose variance is learnt: group terms, smooths and any horseshoe."""
        return [*self.groups, *self.smooths, *filter(None, [self.horseshoe])]

    @property
    def spans(self) -> list[Any]:
        """The positions, among its coefficients, of the fixed ones and of each of `blocks`."""
        return [*self.layout.spans, *([self.horseshoe.positions] if self.horseshoe else [])]

    @property
    def prefix(self) -> str:
        return names.prefix(self.parameter)

    def marked(self, own: Mapping[str, T]) -> dict[str, T]:
        """Its leaves or columns of data, with its prefix added to each key."""
        return {self._mark + key: value for key, value in own.items()}

    def own(self, whole: Mapping[str, T]) -> dict[str, T]:
        """The inverse of `marked`. The mean has no prefix, so it gets every entry."""
        mark = self._mark
        return {key.removeprefix(mark): x for key, x in whole.items() if key.startswith(mark)}

    def params(self, hyper: list[np.ndarray]) -> dict[str, Any]:
        params = self.fixed.params
        for term, own in zip(self.blocks, hyper, strict=True):
            params |= term.params(own)
        return self.marked(params)

    def coordinate_names(self) -> dict[str, list[str]]:
        """The names of its coordinates, by leaf of `params`."""
        leaves = self.fixed.coordinate_names()
        for term in self.blocks:
            leaves |= term.coordinate_names()
        return self.marked({leaf: self._named(own) for leaf, own in leaves.items()})

    def data(self, side: RightSide, dtype: DTypeLike, has_offset: bool) -> dict[str, np.ndarray]:
        """Its codes, numbers and any offset, for a block of rows."""
        offset = {"offset": side.offset.astype(dtype)} if has_offset else {}
        return self.marked(self.layout.data(side, dtype) | offset)

    def slots(self, term: FixedTerms | GroupTerm | ScaledTerm) -> list[PriorSlot]:
        """A term's slots for priors, under prefixed names.

        The key "every coefficient" covers only the mean's. For zi it is `zi_*`, and so on.
        """
        if not self.parameter:
            return term.slots()
        return [
            slot._replace(
                keys=(*self._named("*" if k == EVERY_COEFFICIENT else k for k in slot.keys),),
                label=self.prefix + slot.label,
            )
            for slot in term.slots()
        ]

    def reported(self, arrays: Iterable[LabelledArray]) -> list[LabelledArray]:
        """Its terms' arrays, under their names in the fit."""
        return [
            replace(
                array,
                name=self.prefix + array.name,
                labels=self._named(array.labels) if array.kind == "named" else array.labels,
            )
            for array in arrays
        ]

    @property
    def _mark(self) -> str:
        return self.parameter and f"{self.parameter}."

    def _named(self, own: Iterable[str]) -> list[str]:
        prefix = self.prefix
        return [prefix + name for name in own]


def with_horseshoe(predictor: LinearPredictor, weights: np.ndarray) -> LinearPredictor:
    """The predictor, with a block for any slopes whose prior is a horseshoe."""
    if not predictor.fixed.shrunk:
        return predictor
    return replace(predictor, horseshoe=HorseshoeTerm("horseshoe", predictor.fixed, weights.sum()))


def aux_of(family: Family, constants: Array, etas: Mapping[str, Array]) -> Aux:
    """The family's `aux`: exp(eta) for each parameter that has a formula, and else its constant."""
    if not etas:
        return constants
    rest, xp = iter(constants), namespace(constants)
    return [xp.exp(etas[name][0]) if name in etas else next(rest) for name in family.parameters]
