"""Draws as labelled arrays, one for each term of a model."""

import math
import re
from collections import OrderedDict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from ergodica.backend import trees
from ergodica.backend.trees import PyTree
from ergodica.target.space import entry_names

Kind = Literal["array", "named", "indexed", "effects", "basis"]

_INDEXED = re.compile(r"([^\[]+)\[(.*)\]", re.DOTALL)
_SD = re.compile(r"sd\((.*?)\)(\[|$)")


class RunningSummary(NamedTuple):
    """The statistics of each entry of an array, over all its draws, whether kept or not."""

    mean: np.ndarray
    sd: np.ndarray
    ess: np.ndarray
    r_hat: np.ndarray


@dataclass(frozen=True, eq=False)
class LabelledArray:
    """One term's draws. `values` has axes (chain, draw, label), or any shape after the first two.

    Attributes:
        kind: "named" entries are called by their labels. "indexed" ones are called `name[label]`,
            and so are a group term's "effects" and a smooth's coefficients on its "basis", which
            summaries leave out. An "array" has no labels, and is indexed by number.
        stride: how many draws apart those that were kept are.
        summary: of all the draws, if the array is too large to be sure of keeping them.
    """

    name: str
    values: np.ndarray
    labels: Sequence[str] = ()
    kind: Kind = "array"
    stride: int = 1
    summary: RunningSummary | None = None

    @property
    def size(self) -> int:
        return math.prod(self.values.shape[2:])

    @property
    def names(self) -> list[str]:
        if self.kind == "array":
            return entry_names(self.name, self.values.shape[2:])
        if self.kind == "named":
            return list(self.labels)
        return [f"{self.name}[{label}]" for label in self.labels]

    @property
    def flat(self) -> np.ndarray:
        """With axes (chain, draw, entry)."""
        return self.values.reshape(*self.values.shape[:2], self.size)

    def items(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each entry's name, and a view of its draws."""
        return zip(self.names, np.moveaxis(self.flat, -1, 0), strict=True)


@dataclass(frozen=True, eq=False)
class LabelledDraws:
    """What a ready-made model reports in place of a pytree."""

    arrays: Sequence[LabelledArray]

    @classmethod
    def of(cls, draws: "LabelledDraws | PyTree") -> "LabelledDraws":
        """Any draws as labelled arrays: one for each leaf of a pytree."""
        if isinstance(draws, LabelledDraws):
            return draws
        leaves = trees.named(draws)
        groups = {match[1] for name, _ in leaves if (match := _SD.match(name))}
        return cls([of_leaf(name, leaf, groups) for name, leaf in leaves])

    @property
    def stride(self) -> int:
        return max(array.stride for array in self.arrays)

    def aligned(self) -> "LabelledDraws":
        """Only those draws that were kept of every array."""
        stride = self.stride
        kept = [(x, x.values[:, :: stride // x.stride]) for x in self.arrays]
        return LabelledDraws([replace(x, values=values, stride=stride) for x, values in kept])

    def by_name(self) -> OrderedDict[str, np.ndarray]:
        """A view of each entry, with axes (chain, draw)."""
        return OrderedDict(item for array in self.arrays for item in array.items())


def stem_and_label(name: str) -> tuple[str, str] | None:
    """The term and the level in a name such as `g[a]`, or None if it is not of that form.

    A basis's column, as in `poly(x, 2)[1]`, is no level, and nor are brackets within a level.
    """
    if not (match := _INDEXED.fullmatch(name)):
        return None
    stem, label = match.groups()
    is_basis = stem.endswith(")") and label.isdigit()
    return None if is_basis or "=" in stem.rpartition("|")[2] else (stem, label)


def of_leaf(name: str, leaf: np.ndarray, groups: Container[str] = ()) -> LabelledArray:
    """A leaf as a labelled array. A scalar named `g[a]` is of the term `g`, and `f=a` of `f`."""
    if leaf.ndim > 2:
        return LabelledArray(name, leaf)
    if indexed := stem_and_label(name):
        stem, label = indexed
        kind: Kind = "effects" if stem in groups else "indexed"
        return LabelledArray(stem, leaf[..., None], [label], kind)
    stems = (name[: sign.start()] for sign in re.finditer("=", name))
    term = next((stem for stem in stems if stem and stem.count("(") == stem.count(")")), name)
    return LabelledArray(term, leaf[..., None], [name], "named")
