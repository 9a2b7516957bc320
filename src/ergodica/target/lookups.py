"""Keeping a row's lookups and inner products apart from the arithmetic that follows them.

On a CPU, XLA fuses `effects[row["group"]]` into the loop that goes on to take logarithms, and then
cannot vectorise that loop. It also lays out `row["x"] @ b` with the few chains innermost, where the
many rows should be. Either makes a likelihood up to ten times slower.
"""

from collections.abc import Callable, Iterator
from typing import Any, cast

import jax
from jax import Array
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxpr_as_fun


def with_lookups_apart(function: Callable[..., Array], *arguments: Any) -> Array:
    """`function(*arguments)`, for a function of one row."""
    traced = _rewritten(jax.make_jaxpr(function)(*arguments))
    return jaxpr_as_fun(traced)(*jax.tree.leaves(arguments))[0]


def _rewritten(traced: ClosedJaxpr) -> ClosedJaxpr:
    equations = [new for equation in traced.eqns for new in _in_place_of(equation)]
    return traced.replace(jaxpr=traced.jaxpr.replace(eqns=equations))


def _in_place_of(equation: JaxprEqn) -> Iterator[JaxprEqn]:
    name, results = equation.primitive.name, cast(list[Any], equation.outvars)
    if name == "jit" and equation.params["name"] in ("_take", "take_along_axis"):
        name = "gather"
    if name in ("gather", "dynamic_slice") or (name == "dot_general" and not results[0].aval.shape):
        fence = jax.make_jaxpr(lambda x: _fence(x))(results[0].aval).jaxpr  # with new variables
        yield equation.replace(outvars=fence.invars)
        yield from fence.eqns[:-1]
        yield fence.eqns[-1].replace(outvars=results)
    else:
        yield equation


def _fence(x: Array) -> Array:
    """Under `vmap`, a reshape puts the mapped axis first. An axis of 1 would stop vectorising."""
    flat = jax.lax.reshape(x, (1, *x.shape)).squeeze()
    return jax.lax.optimization_barrier(flat).reshape(x.shape)
