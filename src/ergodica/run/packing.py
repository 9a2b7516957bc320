"""Which variable of an xarray dataset holds each leaf of a fit's draws.

A regression has a scalar leaf for each coefficient. Thousands of variables would be slow to write
and awkward to use, so scalars named `g[level]` share a variable `g`, with the levels as labels.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

POOL = "coefficients"
BLOCK = 256  # leaves that are stacked at a time, to stay in the processor's cache

Place = str | tuple[str, int]
"""A variable's name, and with it a position on the last axis if the variable is shared."""

_INDEXED = re.compile(r"([^\[]+)\[(.*)\]", re.DOTALL)


class NetcdfVariable(NamedTuple):
    name: str
    leaves: list[int]
    labels: list[str] | None = None
    """One for each leaf, if the variable is shared."""

    def values(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        first = arrays[self.leaves[0]]
        if self.labels is None:
            return first
        stacked = np.empty((*first.shape, len(self.leaves)), first.dtype)
        for start in range(0, len(self.leaves), BLOCK):
            block = np.stack([arrays[leaf] for leaf in self.leaves[start : start + BLOCK]])
            stacked[..., start : start + BLOCK] = np.moveaxis(block, 0, -1)
        return stacked


def group_and_level(name: str) -> tuple[str, str] | None:
    """`g[a]` is level `a` of `g`. The columns of a basis, as in `poly(x, 2)[1]`, are no group, and
    nor is a factor's level with brackets in it."""
    match = _INDEXED.fullmatch(name)
    if not match or (match[1].endswith(")") and match[2].isdigit()):
        return None
    return None if "=" in match[1].rpartition("|")[2] else (match[1], match[2])


def arrange(names: Sequence[str], arrays: Sequence[np.ndarray], most: int) -> list[NetcdfVariable]:
    """The variables, in the order of their first leaves, under names that netCDF allows.

    If scalars would take more than `most` variables, all but the large groups share one.
    """
    alone, groups = [], defaultdict(list)
    for leaf, (name, array) in enumerate(zip(names, arrays, strict=True)):
        if array.ndim == 2 and (parts := group_and_level(name)):
            groups[parts[0], array.dtype].append((leaf, parts[1]))
        else:
            alone.append(leaf)
    scalars = [leaf for leaf in alone if arrays[leaf].ndim == 2]
    if len(scalars) + len(groups) > most:
        alone = [leaf for leaf in alone if arrays[leaf].ndim > 2]
        for key in [key for key, members in groups.items() if len(members) * most < len(names)]:
            scalars += [leaf for leaf, _ in groups.pop(key)]
        for leaf in sorted(scalars):
            groups[POOL, arrays[leaf].dtype].append((leaf, names[leaf]))
    variables = [NetcdfVariable(names[leaf], [leaf]) for leaf in alone]
    variables += [
        NetcdfVariable(
            name, [leaf for leaf, _ in members], [printable(label) for _, label in members]
        )
        for (name, _), members in groups.items()
    ]
    taken = {"chain", "draw", "."}
    named = [_named(variable, arrays[variable.leaves[0]].ndim, taken) for variable in variables]
    return sorted(named, key=lambda variable: variable.leaves[0])


def places(variables: Sequence[NetcdfVariable]) -> list[Place]:
    """Where each leaf is, in the order of the leaves."""
    found: dict[int, Place] = {
        leaf: name if labels is None else (name, position)
        for name, leaves, labels in variables
        for position, leaf in enumerate(leaves)
    }
    return [found[leaf] for leaf in range(len(found))]


def axis_names(name: str, count: int) -> list[str]:
    return [f"{name}_dim_{axis}" for axis in range(count)]


def netcdf_name(name: str) -> str:
    return printable(name).replace("/", "∕") or "_"


def printable(text: str) -> str:
    """Line breaks and terminal codes in a label are shown, not obeyed."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _named(variable: NetcdfVariable, rank: int, taken: set[str]) -> NetcdfVariable:
    name = netcdf_name(variable.name)
    axes = rank - 2 + (variable.labels is not None)
    while not taken.isdisjoint(needed := [name, *axis_names(name, axes)]):
        name += "_"
    taken.update(needed)
    return variable._replace(name=name)
