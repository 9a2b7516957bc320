"""One row's part of a computation on the whole data.

The graph is followed back from a sum over rows. Each operation's rule says which axis of each
input runs along the rows, until only constants are left, which become the table's columns. The
row's axis stays in every array, with length 1, so no axis is renumbered.

Nothing is guessed from the lengths of arrays, and the model is never run on a part of its data.
So `X - X.mean(0)` keeps the mean of all rows, and a plate keeps its size.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ergodica.interop.columns import GatheredColumns
from ergodica.interop.graph import Node, ancestors, constant, evaluate, inline, trace, value_of
from ergodica.interop.rules import RULES, RowAxis, Unsplittable, with_one


class RowSlicer:
    """Rewrites nodes for one row of a table of `size` rows."""

    def __init__(self, size: int, columns: GatheredColumns) -> None:
        self.size = size
        self.variables: dict[str, Node] = {}
        """A variable for each column that is used, which stands for one row of it."""
        self._columns = columns
        self._done: dict[tuple[Node, RowAxis | None], Node] = {}

    def at(self, node: Node, along: RowAxis | None) -> Node:
        """The row's slice of `node` on the axis `along`, or with None the whole node."""
        if (node, along) not in self._done:
            self._done[node, along] = self._slice(node, along) if along else self._share(node)
        return self._done[node, along]

    def column(self, array: np.ndarray, axis: int = 0) -> Node:
        """The row's entry of an array with one for each row, with an axis of 1 put in at `axis`."""
        shape = np.expand_dims(array[0], axis).shape
        if (array[:16] == array[0]).all() and (array == array[0]).all():
            return constant(np.reshape(array[0], shape))
        if (missing := np.isnan(array)).any():
            raise Unsplittable(
                f"its data is NaN at row {np.argwhere(missing)[0, 0]}. Drop or fill such rows"
            )
        stored = self._columns.arrays[name := self._columns.name_of(array.squeeze())]
        variable = Node(stored.shape[1:], jax.dtypes.canonicalize_dtype(stored.dtype), name=name)
        variable = self.variables.setdefault(name, variable)
        return trace(lambda x: x.astype(array.dtype).reshape(shape), variable)

    def _share(self, node: Node) -> Node:
        if node.extent < self.size:
            return node
        if node.varies:
            return node.of(self.at(source, None) for source in node.inputs)
        if max(node.shape, default=0) >= self.size:
            raise Unsplittable(
                "its rows depend on one another through the parameters, as they do with a mean or "
                "a covariance over rows. Centre the data, and not what is computed from parameters"
            )
        return constant(value_of(node))

    def _slice(self, node: Node, along: RowAxis) -> Node:
        if node.is_variable:
            raise Unsplittable(
                f"`{node.name}` has an entry for each row, so a minibatch would leave most of it "
                "unseen. Integrate it out if you can, as a negative binomial or Student's t does"
            )
        try:
            if node.function is not None:
                return self._by_rule(node, along)
        except Unsplittable:
            if node.varies:
                raise
        return self.column(along.take(value_of(node)), along.axis)

    def _by_rule(self, node: Node, along: RowAxis) -> Node:
        rule = _custom_derivative if node.kind == "custom_jvp_call" else RULES.get(node.kind)
        if rule is None or (step := rule(node, along, self.size)) is None:
            raise Unsplittable(f"its rows pass through `{node.kind}`, {_advice(node.kind)}")
        function, needs = step
        inputs = tuple(self.at(*need) for need in needs)
        return Node(with_one(node.shape, along.axis), node.dtype, function, inputs)


def _advice(kind: str) -> str:
    if kind.startswith("scatter"):
        return (
            "which sets some of them apart, as imputing does. Drop or fill rows with missing "
            "values, and otherwise choose between values with `where`"
        )
    if kind in ("cholesky", "triangular_solve"):
        return (
            "which ties them by a covariance, as in a Gaussian process. Use basis functions, such "
            "as pm.gp.HSGP or numpyro.contrib.hsgp"
        )
    if kind.startswith(("bcoo", "bcsr")):
        return "a sparse operation. Make the matrix dense, or index by codes: `effects[group]`"
    return (
        "which may tie them together, as in a time series. If they are independent, give each its "
        "own place on one axis, and use array operations that keep that axis"
    )


class _Body(RowSlicer):
    """Slices the body of a function with a custom derivative. Its caller slices the arguments."""

    def __init__(self, size: int) -> None:
        super().__init__(size, GatheredColumns({}))

    def column(self, array: np.ndarray, axis: int = 0) -> Node:
        if (node := super().column(array, axis)).varies:
            raise Unsplittable("a function with a custom derivative closes over data. Pass it in")
        return node

    def _slice(self, node: Node, along: RowAxis) -> Node:
        if node.is_variable:
            return Node(with_one(node.shape, along.axis), node.dtype)
        return super()._slice(node, along)


class _Sliced(NamedTuple):
    """One row of a function's result, and the variables that stand for its arguments' slices."""

    result: Node
    variables: dict[tuple[Node, RowAxis | None], Node]

    @classmethod
    def of(cls, whole: Node, along: RowAxis, size: int) -> "_Sliced":
        body = _Body(size)
        result = body.at(whole, along)
        used = [node for node in ancestors(result) if node.is_variable]
        origins = {node: need for need, node in body._done.items()}
        return cls(result, {origins.get(node, (node, None)): node for node in used})

    def __call__(self, values: dict[tuple[Node, RowAxis | None], Any]) -> Any:
        if not self.variables.keys() <= values.keys():
            raise Unsplittable("a custom derivative reads more than its function does")
        given = [values[need] for need in self.variables]
        return evaluate(self.result, list(self.variables.values()), given)


def _custom_derivative(node: Node, along: RowAxis, size: int) -> tuple[Callable, list]:
    """The rule for `custom_jvp` functions such as softplus: the derivative is sliced likewise."""
    arguments = [Node(source.shape, source.dtype) for source in node.inputs]
    sliced = _Sliced.of(
        inline(node.params["call_jaxpr"], arguments)[node.function.output], along, size
    )
    own = arguments[node.params["num_consts"] :]
    tangents = {x: Node(x.shape, x.dtype) for x in own if jnp.issubdtype(x.dtype, jnp.inexact)}

    def slope(values: list, directions: list) -> Any:
        given = dict(zip(arguments, values, strict=True))

        def moved(*moving: Any) -> Any:
            return node.function(*(given | dict(zip(tangents, moving, strict=True))).values())

        return jax.jvp(moved, [given[x] for x in tangents], directions)[1]

    @cache  # and not before it is needed, since it may call the function itself
    def sliced_slope() -> _Sliced:
        return _Sliced.of(trace(slope, arguments, list(tangents.values())), along, size)

    @jax.custom_jvp
    def function(*values: Any) -> Any:
        return sliced(dict(zip(sliced.variables, values, strict=True)))

    @function.defjvp
    def _(values: tuple, directions: tuple) -> tuple[Any, Any]:
        given: dict[Any, Any] = {}
        for (x, part), value, direction in zip(sliced.variables, values, directions, strict=True):
            given |= {(x, part): value, (tangents.get(x), part): direction}
        return function(*values), sliced_slope()(given)

    sources = dict(zip(arguments, node.inputs, strict=True))
    return function, [(sources[x], part) for x, part in sliced.variables]
