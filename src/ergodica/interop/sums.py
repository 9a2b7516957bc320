"""Splitting a log density into a sum over rows, and the rest."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from ergodica.interop.columns import GatheredColumns
from ergodica.interop.graph import Node, constant, trace
from ergodica.interop.rows import RowSlicer
from ergodica.interop.rules import RowAxis, Unsplittable

FEWEST_ROWS = 512  # a shorter sum, beside a longer one, costs less as a part of the prior
MOST_TOTALS = 32  # a sum with more terms is over rows; one with fewer may add up sums over rows

_LINEAR = {
    *("add", "add_any", "broadcast_in_dim", "concatenate", "copy", "neg", "reduce_sum"),
    *("reshape", "slice", "squeeze", "stack", "sub", "transpose"),
}


class SumParts(NamedTuple):
    """A node split so that it equals `rest` plus the sum of `row` over the rows."""

    rest: Node
    row: Node


class RowSums:
    """Finds the sums over rows in some terms, through any linear steps that follow them.

    The longest sum gives the table's length. A shorter one takes its first rows.
    """

    def __init__(self, terms: Mapping[str, Node], columns: GatheredColumns) -> None:
        self._longest: dict[Node, int] = {}
        self._parts: dict[Node, SumParts] = {}
        self.rows = RowSlicer(max(map(self.longest, terms.values()), default=0), columns)

    def longest(self, node: Node) -> int:
        """The length of the longest sum in which `node` is linear."""
        if node not in self._longest:
            own = _summed(node)[0]
            inner = [node.inputs[n] for n in self._linear_in(node)] if own <= MOST_TOTALS else []
            self._longest[node] = max([own, *map(self.longest, inner)])
        return self._longest[node]

    def parts(self, node: Node) -> SumParts:
        if node not in self._parts:
            self._parts[node] = self._divide(node)
        return self._parts[node]

    def _divide(self, node: Node) -> SumParts:
        length, size = self.longest(node), self.rows.size
        if length == _summed(node)[0] > 1 and (
            length >= FEWEST_ROWS or node.extent >= size or length == size
        ):
            try:
                return SumParts(_zeros(node), self._summand(node))
            except Unsplittable:
                if length == size or node.extent >= size:
                    raise
        elif length > _summed(node)[0]:
            linear = self._linear_in(node)
            parts = [
                self.parts(x) if n in linear else self._factor(x) for n, x in enumerate(node.inputs)
            ]
            return SumParts(node.of(x.rest for x in parts), node.of(x.row for x in parts))
        return SumParts(self.rows.at(node, None), _zeros(node))

    def _factor(self, node: Node) -> SumParts:
        shared = self.rows.at(node, None)
        return SumParts(shared, shared)

    def _summand(self, node: Node) -> Node:
        length, axes = _summed(node)
        numbers = np.arange(self.rows.size)
        along = RowAxis.of(0, np.minimum(numbers, length - 1))
        pairs = zip(node.inputs, axes, strict=True)
        term = node.of(self.rows.at(x, along.on(axis)) for x, axis in pairs)
        if length == self.rows.size:
            return term
        return trace(
            lambda x, real: jnp.where(real[0], x, 0), term, self.rows.column(numbers < length)
        )

    def _linear_in(self, node: Node) -> list[int]:
        """The positions of the inputs in which `node` is jointly linear."""
        if not (node.varies and jnp.issubdtype(node.dtype, jnp.floating)):
            return []
        every = list(range(len(node.inputs)))
        match node.kind:
            case "mul" | "dot_general":
                return [max(every, key=lambda n: self.longest(node.inputs[n]))]
            case "div":
                return [0]
            case "select_n":
                return every[1:]
            case "convert_element_type":
                return every * bool(jnp.issubdtype(node.inputs[0].dtype, jnp.floating))
        return every * (node.kind in _LINEAR)


def _summed(node: Node) -> tuple[int, tuple[int, ...]]:
    """The longest axis that `node` sums over: its length, and its place in each input."""
    if not node.varies or node.kind not in ("reduce_sum", "dot_general"):
        return 0, ()
    axes = (
        [node.params["axes"]] if node.kind == "reduce_sum" else node.params["dimension_numbers"][0]
    )
    sums = [(node.inputs[0].shape[places[0]], places) for places in zip(*axes, strict=True)]
    return max(sums, key=lambda found: found[0], default=(0, ()))


def _zeros(node: Node) -> Node:
    return constant(np.zeros(node.shape, node.dtype))
