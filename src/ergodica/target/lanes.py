"""`jax.vmap` over a last axis of points, which stays last through look-ups.

JAX's rules for a look-up and for a product move the mapped axis to the front. A row's reads of a
table of parameters, and its writes to their gradient, are then scattered over memory. With the
points last they are contiguous, and a factorisation's gradient takes two thirds of the time.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ergodica.backend.lazy import Array, core, jax, jnp
from ergodica.backend.trees import PyTree

LOOKUPS = {"dynamic_slice", "gather"}


class _Value(NamedTuple):
    array: Array
    has_points: bool


def over_points(
    function: Callable[[PyTree, PyTree], Array], mapped: PyTree, shared: PyTree
) -> Array:
    """`function(mapped, shared)` at each point, where the last axis of `mapped` is the point."""
    one = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape[:-1], x.dtype), mapped)
    program = jax.make_jaxpr(function)(one, shared)
    values = [_Value(x, True) for x in jax.tree.leaves(mapped)]
    values += [_Value(x, False) for x in jax.tree.leaves(shared)]
    ((result, has_points),) = _evaluated(program, values)
    count = values[0].array.shape[-1]
    return result if has_points else jnp.stack([result] * count, -1)


def _evaluated(program: Any, inputs: Sequence[_Value]) -> list[_Value]:
    body = program.jaxpr
    if not _looks_up(body):
        return _mapped(core.jaxpr_as_fun(program), inputs)
    known = dict(zip(body.invars, inputs, strict=True))
    known |= {v: _Value(x, False) for v, x in zip(body.constvars, program.consts, strict=True)}

    def read(atom: Any) -> _Value:
        return _Value(atom.val, False) if isinstance(atom, core.Literal) else known[atom]

    for step in body.eqns:
        known |= zip(step.outvars, _applied(step, list(map(read, step.invars))), strict=True)
    return list(map(read, body.outvars))


def _looks_up(body: "core.Jaxpr") -> bool:
    names = {step.primitive.name for step in body.eqns}
    return bool(names & LOOKUPS) or any(map(_looks_up, core.subjaxprs(body)))


def _applied(step: "core.JaxprEqn", inputs: list[_Value]) -> list[_Value]:
    name, arrays = step.primitive.name, [value.array for value in inputs]
    points = [value.has_points for value in inputs]
    result: Any = step.outvars[0].aval if step.outvars else None
    if name == "jit":
        return _evaluated(step.params["jaxpr"], inputs)
    if name in LOOKUPS and points[0] and not any(points[1:]):
        rule = _gather if name == "gather" else _dynamic_slice
        return [_Value(rule(*arrays, **step.params), True)]
    if name == "squeeze":
        return [_Value(jax.lax.squeeze(arrays[0], step.params["dimensions"]), points[0])]
    of_vectors = all(points) and all(jnp.ndim(x) == 2 for x in arrays)
    if name == "dot_general" and of_vectors and not result.shape:
        return [_Value((arrays[0] * arrays[1]).sum(0, result.dtype), True)]
    return _mapped(partial(_bound, step), inputs)


def _bound(step: "core.JaxprEqn", *arrays: Array) -> list[Array]:
    result = step.primitive.bind(*arrays, **step.primitive.get_bind_params(step.params))
    return result if step.primitive.multiple_results else [result]


def _mapped(function: Callable[..., Sequence[Array]], inputs: Sequence[_Value]) -> list[_Value]:
    axes = [-1 if value.has_points else None for value in inputs]
    if has_points := any(axes):
        function = jax.vmap(function, axes, -1)
    return [_Value(x, has_points) for x in function(*(value.array for value in inputs))]


def _gather(
    table: Array, index: Array, *, dimension_numbers: Any, slice_sizes: tuple, **options: Any
) -> Array:
    offsets = dimension_numbers.offset_dims
    numbers = dimension_numbers._replace(offset_dims=(*offsets, len(offsets) + index.ndim - 1))
    return jax.lax.gather(table, index, numbers, (*slice_sizes, table.shape[-1]), **options)


def _dynamic_slice(table: Array, *starts: Array, slice_sizes: tuple) -> Array:
    """As a gather that indexes only the axes that are cut, so that XLA copies the rest whole."""
    cut = tuple(axis for axis, size in enumerate(slice_sizes) if size < table.shape[axis])
    if not cut:
        return table
    numbers = jax.lax.GatherDimensionNumbers(tuple(range(table.ndim)), (), cut)
    index = jnp.stack([starts[axis] for axis in cut])
    return jax.lax.gather(table, index, numbers, (*slice_sizes, table.shape[-1]), mode="clip")
