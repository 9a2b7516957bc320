"""Whether a model is a neural network, read from the trace of one row's likelihood.

A network has a hidden layer: weights act on the row, an activation bends the result, and more
weights multiply that. Regressions stop after the first of those steps. Hierarchical models may have
thousands of parameters, but a row looks up only a few.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ergodica.backend.lazy import core, jax, jnp
from ergodica.target.lanes import LOOKUPS
from ergodica.target.model import Target
from ergodica.target.table import Table

FEWEST_WEIGHTS = 100  # that each row meets

_PRODUCTS = {"dot_general", "conv_general_dilated"}
_ARITHMETIC = {"add", "mul", *_PRODUCTS}
_ACTIVATIONS = {"cos", "erf", "erfc", "log1p", "logistic", "max", "select_n", "sin", "tanh"}
_UNMISTAKABLE = {"max", "tanh"}  # a weight times a logistic may be a mere share of a probability
_DENSITIES = {"exp", "log"}  # what comes out of these is a mixture's component, not a hidden unit
_CALLS = {"checkpoint", "custom_jvp_call", "custom_vjp_call", "jit", "remat2", "scan"}
_RANDOM = {"random_bits", "random_gamma", "threefry2x32"}


class _Source(NamedTuple):
    """What an intermediate value was computed from."""

    leaves: frozenset[int] = frozenset()
    row: bool = False
    activated: bool = False
    maker: str = ""

    @property
    def is_weight(self) -> bool:
        return bool(self.leaves) and not self.row

    @classmethod
    def joined(cls, sources: Sequence["_Source"], maker: str = "") -> "_Source":
        leaves = frozenset[int]().union(*(source.leaves for source in sources))
        row, activated = any(s.row for s in sources), any(s.activated for s in sources)
        activated |= maker in _ACTIVATIONS and row and bool(leaves)
        if maker == "stop_gradient":
            leaves = frozenset()
        return cls(leaves, row, activated and maker not in _DENSITIES, maker)


@dataclass
class Layers:
    """What one row's likelihood does with the parameters.

    Attributes:
        hidden: whether weights multiply an activation of other weights and the row.
        weights: how many of them the row meets in sums and products. A table that it looks up
            counts only for the entries that it finds.
        multiplications: in matrix products and convolutions, as a measure of the row's cost.
        fan_ins: for each parameter in those products, by its place among the leaves, the number
            of terms in each entry of its product.
        read: the parameters that the likelihood depends on at all.
        looks_up: whether the row indexes a parameter.
        random: whether it draws random numbers from a fixed key, as dropout does.
        has_adapters: whether the weights are added to a frozen model, by a matrix of zeros.
    """

    hidden: bool = False
    weights: int = 0
    multiplications: int = 0
    fan_ins: dict[int, int] = field(default_factory=dict)
    read: frozenset[int] = frozenset()
    looks_up: bool = False
    random: bool = False
    has_adapters: bool = False

    @classmethod
    def of(cls, target: Target, table: Table) -> "Layers":
        layers, space = cls(), target._space
        if target.log_likelihood is None:
            return layers
        dtype = jnp.result_type(float)
        leaves = [jax.ShapeDtypeStruct(support.shape, dtype) for support in space.supports]
        row = table.take(np.array(0), np.array(1)).values
        traced = jax.make_jaxpr(target.log_likelihood)(space.structure.unflatten(leaves), row)
        inputs = [_Source(frozenset([number])) for number in range(len(leaves))]
        inputs += [_Source(row=True)] * len(jax.tree.leaves(row))
        layers.read = _Source.joined(layers._follow(traced.jaxpr, inputs)).leaves
        layers.weights = min(layers.weights, space.size)
        return layers

    @property
    def is_network(self) -> bool:
        return self.hidden and self.weights >= FEWEST_WEIGHTS

    def _follow(
        self, jaxpr: "core.Jaxpr", inputs: list[_Source], repeats: int = 1
    ) -> list[_Source]:
        known = dict(zip(jaxpr.invars, inputs, strict=True))

        def sources(atoms: Sequence) -> list[_Source]:
            return [
                _Source() if isinstance(a, core.Literal) else known.get(a, _Source()) for a in atoms
            ]

        for equation in jaxpr.eqns:
            results = self._apply(equation, sources(equation.invars), repeats)
            known |= zip(equation.outvars, results, strict=True)
        return sources(jaxpr.outvars)

    def _apply(
        self, equation: "core.JaxprEqn", inputs: list[_Source], repeats: int
    ) -> list[_Source]:
        name, count = equation.primitive.name, len(equation.outvars)
        self._note(equation, inputs, repeats)
        outcomes = []
        for inner in _inner_jaxprs(equation):
            if len(inner.invars) <= len(inputs) and len(inner.outvars) == count:
                given = inputs[len(inputs) - len(inner.invars) :]
                if name == "scan":  # a recurrent layer meets its own activations on the second turn
                    given = _carried(equation, inner, given, Layers()._follow(inner, given))
                turns = repeats * equation.params.get("length", 1)
                outcomes.append(self._follow(inner, given, turns))
        if len(outcomes) == 1 and name in _CALLS:
            return outcomes[0]
        every = [*inputs, *(source for outcome in outcomes for source in outcome)]
        return [_Source.joined(every, name)] * count

    def _note(self, equation: "core.JaxprEqn", inputs: list[_Source], repeats: int) -> None:
        name = equation.primitive.name
        self.random |= name in _RANDOM and not _Source.joined(inputs).row
        if name in LOOKUPS:
            self.looks_up |= inputs[0].is_weight and _Source.joined(inputs).row
        if name in _PRODUCTS:
            self.multiplications += (
                repeats * math.prod(_shape(equation.outvars[0])) * _fan_in(equation)
            )
        if name not in _ARITHMETIC:
            return
        for atom, own, other in zip(equation.invars, inputs, inputs[::-1], strict=True):
            if own.is_weight and other.row:
                self.weights += math.prod(_shape(atom))
                if name in _PRODUCTS:
                    self.fan_ins |= dict.fromkeys(own.leaves, _fan_in(equation))
                    self.hidden |= other.activated
                elif name == "mul" and math.prod(_shape(atom)) > 1:
                    self.hidden |= other.activated and other.maker in _UNMISTAKABLE


def _inner_jaxprs(equation: "core.JaxprEqn") -> Iterator["core.Jaxpr"]:
    for value in jax.tree.leaves(dict(equation.params)):
        if isinstance(inner := getattr(value, "jaxpr", value), core.Jaxpr):
            yield inner


def _carried(
    scan: "core.JaxprEqn", body: "core.Jaxpr", inputs: list[_Source], outputs: list[_Source]
) -> list[_Source]:
    """Constants and carries keep their shapes in the body, where scanned arrays lose an axis."""
    unscanned, count = (
        sum(_shape(outer) == _shape(inner) for outer, inner in zip(*pair, strict=True))
        for pair in ((scan.invars, body.invars), (scan.outvars, body.outvars))
    )
    first = unscanned - count
    carried = zip(inputs[first : first + count], outputs[:count], strict=True)
    return [*inputs[:first], *map(_Source.joined, carried), *inputs[first + count :]]


def _fan_in(product: "core.JaxprEqn") -> int:
    kernel, numbers = _shape(product.invars[1]), product.params["dimension_numbers"]
    axes = numbers[0][1] if product.primitive.name == "dot_general" else numbers.rhs_spec[1:]
    return math.prod(kernel[axis] for axis in axes)


def _shape(atom: object) -> tuple[int, ...]:
    return atom.aval.shape  # type: ignore[attr-defined]
