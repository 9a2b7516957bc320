"""Which variable of an xarray dataset holds each part of a fit's draws.

That follows from the parameters' names, so it is the same for a fit of any format: `g[a]` and
`g[b]` share the variable `g`, with their labels as coordinates, and any other scalar has its own.
Thousands of variables would be slow to write and awkward to use, so those are pooled.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ergodica.target.labelled import LabelledArray, LabelledDraws, of_leaf, stem_and_label

POOL = "coefficients"
BLOCK = 256  # parts that are joined at a time, to stay in the processor's cache

Place = str | tuple[str, int]
"""A variable's name, and with it where a part begins on the last axis if the variable is shared."""


class NetcdfVariable(NamedTuple):
    name: str
    parts: dict[int, LabelledArray]
    """By their positions among all the parts."""
    labels: list[str] | None = None
    """One for each entry, if the variable is shared."""

    @property
    def first(self) -> LabelledArray:
        return next(iter(self.parts.values()))

    @property
    def values(self) -> np.ndarray:
        first, parts = self.first.values, [part.values for part in self.parts.values()]
        if self.labels is None and self.first.kind == "named":
            return first[..., 0]
        if self.labels is None or not parts[1:]:
            return first
        joined, start = np.empty((*first.shape[:2], len(self.labels)), first.dtype), 0
        for k in range(0, len(parts), BLOCK):
            block = np.concatenate([np.moveaxis(x, -1, 0) for x in parts[k : k + BLOCK]])
            joined[..., start : (start := start + len(block))] = np.moveaxis(block, 0, -1)
        return joined


def parts_of(array: LabelledArray) -> list[LabelledArray]:
    """The parts that are placed in variables: the whole array if its entries share one, and
    otherwise each entry."""
    if array.kind == "array" or array.summary:
        return [array]
    if array.kind != "named" and stem_and_label(f"{array.name}[0]") == (array.name, "0"):
        return [array]
    return [of_leaf(name, draws) for name, draws in array.items()]


def arrange(draws: LabelledDraws, most: int) -> list[NetcdfVariable]:
    """The variables, in the order of their first parts, under names that netCDF allows.

    If there would be more than `most`, named entries and small terms share one.
    """
    parts = dict(enumerate(part for array in draws.arrays for part in parts_of(array)))
    alone = {i: part for i, part in parts.items() if part.kind == "array"}
    scalars = {i: part for i, part in parts.items() if part.kind == "named"}
    terms = defaultdict[tuple, dict[int, LabelledArray]](dict)
    for i in sorted(parts.keys() - alone.keys() - scalars.keys()):
        terms[parts[i].name, parts[i].values.dtype][i] = parts[i]
    pools = defaultdict[np.dtype, dict[int, LabelledArray]](dict)
    if len(scalars) + len(terms) > most:
        total = len(alone) + sum(len(part.labels) for part in parts.values())
        for key, own in list(terms.items()):
            if sum(x.size for x in own.values()) * most < total and not parts[min(own)].summary:
                scalars |= terms.pop(key)
        for i in sorted(scalars):
            pools[parts[i].values.dtype][i] = scalars.pop(i)
    variables = [NetcdfVariable(part.name, {i: part}) for i, part in alone.items()]
    variables += [NetcdfVariable(part.labels[0], {i: part}) for i, part in scalars.items()]
    variables.sort(key=_position)
    variables += [
        NetcdfVariable(name, own, [printable(label) for x in own.values() for label in x.labels])
        for (name, _), own in terms.items()
    ]
    variables += [
        NetcdfVariable(POOL, own, [printable(name) for x in own.values() for name in x.names])
        for own in pools.values()
    ]
    taken = {"chain", "draw", "."}
    return sorted((_named(variable, taken) for variable in variables), key=_position)


def places(variables: Sequence[NetcdfVariable]) -> list[Place]:
    """Where each part is, in the order of the parts."""
    found: dict[int, Place] = {}
    for name, parts, labels in variables:
        starts = accumulate((part.size for part in parts.values()), initial=0)
        found |= {i: (name, at) if labels else name for i, at in zip(parts, starts, strict=False)}
    return [found[i] for i in range(len(found))]


def axis_names(name: str, count: int) -> list[str]:
    return [f"{name}_dim_{axis}" for axis in range(count)]


def netcdf_name(name: str) -> str:
    """The name with the characters that netCDF forbids replaced."""
    return printable(name).replace("/", "∕") or "_"


def printable(text: str) -> str:
    """The text with line breaks and terminal codes escaped."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _position(variable: NetcdfVariable) -> int:
    return next(iter(variable.parts))


def _named(variable: NetcdfVariable, taken: set[str]) -> NetcdfVariable:
    name, first = netcdf_name(variable.name), variable.first
    axes = first.values.ndim - 2 if first.kind == "array" else int(bool(variable.labels))
    while not taken.isdisjoint(needed := [name, *axis_names(name, axes)]):
        name += "_"
    taken.update(needed)
    return variable._replace(name=name)
