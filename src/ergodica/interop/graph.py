"""A traced computation as a graph of arrays, any part of which can be run or rebuilt."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from ergodica.backend.compiling import full_precision
from ergodica.backend.trees import PyTree

MOST_FOLDED = 2**14  # entries

_CALLS = {"jit", "closed_call", "remat2", "checkpoint"}  # which only wrap other operations
_births = itertools.count()


@dataclass(frozen=True, eq=False)
class Operation:
    """One output of a JAX primitive."""

    primitive: core.Primitive
    params: Mapping[str, Any]
    output: int = 0

    def __call__(self, *values: Any) -> Any:
        if self.primitive.name.startswith("custom_"):
            # A custom derivative, such as `odeint`'s, may index its arguments by a tracer.
            values = tuple(map(jnp.asarray, values))
        result = self.primitive.bind(*values, **self.primitive.get_bind_params(self.params))
        return result[self.output] if self.primitive.multiple_results else result

    def with_params(self, **params: Any) -> "Operation":
        return Operation(self.primitive, {**self.params, **params}, self.output)


@dataclass(eq=False, repr=False)
class Node:
    """An array in the graph: a `function` of other nodes, a constant `value`, or else a variable.

    Attributes:
        varies: whether it depends on a variable.
        extent: the longest axis among the constants that it depends on.
    """

    shape: tuple[int, ...]
    dtype: Any
    function: Any = None
    inputs: tuple["Node", ...] = ()
    value: Any = None
    name: str = ""
    birth: int = field(default_factory=_births.__next__)

    def __post_init__(self) -> None:
        self.varies: bool = self.is_variable or any(node.varies for node in self.inputs)
        own = () if self.varies else self.shape
        self.extent: int = max([0, *own, *(node.extent for node in self.inputs)])

    @property
    def is_variable(self) -> bool:
        return self.function is None and self.value is None

    @property
    def kind(self) -> str:
        """The name of its primitive, if it has one."""
        return self.function.primitive.name if isinstance(self.function, Operation) else ""

    @property
    def params(self) -> Mapping[str, Any]:
        return self.function.params

    def of(self, inputs: Iterable["Node"]) -> "Node":
        """A new node with the same function, on other inputs of the same shapes."""
        return Node(self.shape, self.dtype, self.function, tuple(inputs))


def constant(value: np.ndarray) -> Node:
    return Node(value.shape, value.dtype, value=value)


def outlines(nodes: PyTree) -> PyTree:
    return jax.tree.map(lambda node: jax.ShapeDtypeStruct(node.shape, node.dtype), nodes)


def trace(function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
    """What `function` returns, as nodes, for arguments that are trees of nodes."""
    # Libraries broadcast freely, and a product's precision is fixed when it is traced.
    with jax.numpy_rank_promotion("allow"), jax.default_matmul_precision(full_precision()):
        program, results = jax.make_jaxpr(lambda *xs: function(*xs), return_shape=True)(
            *outlines(arguments)
        )
    return jax.tree.unflatten(
        jax.tree.structure(results), inline(program, jax.tree.leaves(arguments))
    )


def inline(program: Any, arguments: Sequence[Node]) -> list[Node]:
    """The outputs of a jaxpr as nodes, with the functions that it calls inlined."""
    body = getattr(program, "jaxpr", program)
    nodes = dict(zip(body.invars, arguments, strict=True))
    for variable, value in zip(body.constvars, getattr(program, "consts", ()), strict=True):
        own = np.array(value) if isinstance(value, np.ndarray) else value  # see `bridge._traced`
        nodes[variable] = Node(variable.aval.shape, variable.aval.dtype, value=own)

    def read(atom: Any) -> Node:
        is_literal = isinstance(atom, core.Literal)
        return constant(np.array(atom.val, atom.aval.dtype)) if is_literal else nodes[atom]

    for step in body.eqns:
        inputs = tuple(map(read, step.invars))
        if step.primitive.name in _CALLS:
            results = inline(step.params.get("jaxpr") or step.params["call_jaxpr"], inputs)
        elif step.primitive.name == "cond" and not inputs[0].varies:  # as in `jnp.diagonal`
            results = inline(step.params["branches"][value_of(inputs[0])], inputs[1:])
        else:
            results = [
                Node(
                    out.aval.shape,
                    out.aval.dtype,
                    Operation(step.primitive, step.params, n),
                    inputs,
                )
                for n, out in enumerate(step.outvars)
            ]
        nodes.update(zip(step.outvars, results, strict=True))
    return list(map(read, body.outvars))


def ancestors(outputs: PyTree) -> list[Node]:
    """The nodes in a tree and all that they depend on, each after its inputs."""
    found: set[Node] = set()
    waiting = jax.tree.leaves(outputs)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.inputs
    return sorted(found, key=lambda node: node.birth)


def constants(outputs: PyTree) -> list[Node]:
    """The arrays that `outputs` depend on. As arguments, they stay out of a compiled program."""
    return [node for node in ancestors(outputs) if node.value is not None and node.shape]


def evaluate(outputs: PyTree, inputs: PyTree = (), values: PyTree = ()) -> PyTree:
    """The values of a tree of nodes, when the nodes in `inputs` have `values`."""
    known: dict[Node, Any] = {}
    jax.tree.map(known.__setitem__, inputs, values)
    for node in ancestors(outputs):
        if node in known:
            known[node] = _as(node.dtype, known[node])
        elif node.function is None:
            known[node] = node.value
        else:
            known[node] = node.function(*(known[source] for source in node.inputs))
    return jax.tree.map(known.__getitem__, outputs)


def value_of(nodes: PyTree) -> PyTree:
    """The NumPy values of nodes that do not vary, even in the middle of a trace."""
    if all(node.function is None for node in jax.tree.leaves(nodes)):
        return jax.tree.map(lambda node: np.asarray(node.value), nodes)
    arrays = constants(nodes)
    compute = jax.jit(partial(evaluate, nodes, arrays)).lower(outlines(arrays)).compile()
    return jax.device_get(compute([array.value for array in arrays]))


def folded(outputs: PyTree) -> PyTree:
    """The same graph, with small constant subexpressions evaluated.

    That shortens every compilation, and hides from the check of indices those that JAX itself
    lets fall out of range, as `jnp.tril_indices` does.
    """
    varying = [node for node in ancestors(outputs) if node.varies]
    edge = dict.fromkeys([*jax.tree.leaves(outputs), *(x for node in varying for x in node.inputs)])
    small = [
        node
        for node in edge
        if node.function and not node.varies and math.prod(node.shape) <= MOST_FOLDED
        if not jnp.issubdtype(node.dtype, jax.dtypes.extended)
    ]
    new = dict(zip(small, map(constant, value_of(small)), strict=True))
    for node in varying:
        new[node] = node.of(new.get(x, x) for x in node.inputs) if node.function else node
    return jax.tree.map(lambda node: new.get(node, node), outputs)


def _as(dtype: Any, value: Any) -> Any:
    return value if getattr(value, "dtype", None) == dtype else jnp.asarray(value, dtype)
