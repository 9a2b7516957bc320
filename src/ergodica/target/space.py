"""The map between a pytree of parameters and the flat unconstrained vector, theta."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

from ergodica.backend import trees
from ergodica.backend.lazy import Array
from ergodica.backend.trees import PyTree
from ergodica.errors import ModelError
from ergodica.target.supports import Real, Support

Vector = TypeVar("Vector", Array, np.ndarray)


def entry_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """`b[0]`, `b[1]` and so on, in row-major order."""
    if not shape:
        return [name]
    return [f"{name}[{', '.join(map(str, index))}]" for index in np.ndindex(shape)]


@dataclass(frozen=True)
class Space:
    """The parameters' tree and supports. Theta is in `ravel_pytree` order."""

    structure: trees.Structure
    names: tuple[str, ...]
    supports: tuple[Support, ...]

    @classmethod
    def of(cls, params: PyTree) -> "Space":
        leaves, (_, structure) = trees.named(params), trees.flatten(params)
        if not leaves:
            raise ModelError('params is empty. Give a tree of supports: {"b": eg.real(3)}.')
        names = tuple(name for name, _ in leaves)
        supports = tuple(_support_of(name, leaf) for name, leaf in leaves)
        return cls(structure, names, supports)

    @cached_property
    def size(self) -> int:
        return sum(self._sizes)

    @property
    def _sizes(self) -> list[int]:
        return [math.prod(support.free_shape) for support in self.supports]

    def coordinate_names(self) -> list[str]:
        """A name for each entry of theta."""
        leaves = zip(self.names, self.supports, strict=True)
        return [
            entry for name, support in leaves for entry in entry_names(name, support.free_shape)
        ]

    def coordinate_name(self, coordinate: int) -> str:
        """One of `coordinate_names`, without making a network's millions."""
        ends = list(accumulate(self._sizes))
        leaf = bisect_right(ends, coordinate)
        place = coordinate - ends[leaf] + self._sizes[leaf]
        index = np.unravel_index(place, self.supports[leaf].free_shape)
        return self.names[leaf] + (f"[{', '.join(map(str, index))}]" if index else "")

    def split(self, theta: Vector) -> list[Vector]:
        """Each parameter's part of the last axis."""
        return [theta[..., a:b] for a, b in pairwise(accumulate(self._sizes, initial=0))]

    def pieces(self, theta: Vector) -> list[Vector]:
        """Each parameter's unconstrained array, after any leading axes of theta."""
        parts = zip(self.split(theta), self.supports, strict=True)
        return [part.reshape(theta.shape[:-1] + support.free_shape) for part, support in parts]

    def constrain(self, theta: Vector) -> tuple[PyTree, Vector]:
        """The parameters at theta, and the log determinant of the Jacobian."""
        return self.constrain_pieces(self.pieces(theta))

    def constrain_pieces(self, pieces: list[Vector]) -> tuple[PyTree, Vector]:
        mapped = [support.constrain(x) for support, x in zip(self.supports, pieces, strict=True)]
        values, log_jacobians = zip(*mapped, strict=True)
        return self.structure.unflatten(values), sum(log_jacobians[1:], log_jacobians[0])

    def unconstrain(self, values: PyTree, leading: int = 0) -> np.ndarray:
        """Theta in float64, for values with `leading` extra axes. Not finite outside a support."""
        try:
            leaves = [np.asarray(x, np.float64) for x in self.structure.flatten_up_to(values)]
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"Expected one value for each of {list(self.names)}, as numbers laid out like "
                f"`params` or `fit.draws`, but got a {type(values).__name__} that is not."
            ) from error
        pieces = []
        for name, support, value in zip(self.names, self.supports, leaves, strict=True):
            size = math.prod(support.free_shape)
            if value.ndim < leading or value.shape[leading:] != support.shape:
                axes = f" after {leading} leading axes" if leading else ""
                raise ModelError(
                    f"`{name}` must have shape {support.shape}{axes}, but has {value.shape}."
                )
            with np.errstate(all="ignore"):
                pieces.append(support.unconstrain(value).reshape(*value.shape[:leading], size))
        if len(lengths := {piece.shape[:-1] for piece in pieces}) > 1:
            raise ModelError(f"Every parameter needs the same leading axes, but got {lengths}.")
        return np.concatenate(pieces, axis=-1)

    def start(self, params: PyTree, init: PyTree = None) -> np.ndarray:
        """Theta at `init`, or else at the arrays in `params`, with each support at its origin."""
        if init is None:
            pieces = [
                np.zeros(size) if isinstance(leaf, Support) else np.ravel(leaf)
                for leaf, size in zip(trees.leaves(params), self._sizes, strict=True)
            ]
            theta = np.concatenate(pieces, dtype=np.float64)
        else:
            theta = self.unconstrain(init)
        for name, support, piece in zip(self.names, self.supports, self.split(theta), strict=True):
            if not np.isfinite(piece).all():
                raise ModelError(f"The starting value of `{name}` must be {support}.")
        return theta


def _support_of(name: str, leaf: Any) -> Support:
    if isinstance(leaf, Support):
        return leaf
    if np.asarray(leaf).dtype.kind not in "iuf":
        raise ModelError(
            f"params holds {leaf!r} at `{name}`. A leaf is a support, such as eg.real(3) or "
            "eg.positive(), or an array of numbers to start from."
        )
    return Real(np.shape(leaf))
