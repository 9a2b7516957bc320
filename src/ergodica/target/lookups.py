"""Keeping a row's lookups and inner products apart from the arithmetic that follows them.

On a CPU, XLA fuses `effects[row["group"]]` into the loop that goes on to take logarithms, and then
cannot vectorise that loop. It also lays out `row["x"] @ b` with the few chains innermost, where the
many rows should be. Either makes a likelihood up to ten times slower.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import JaxprEqn, Var, jaxpr_as_fun

from ergodica.target.space import PyTree

FENCED_ROWS = 512  # fewer gain little, and their loop may be too small for a barrier: see compiled


def with_lookups_apart(function: Callable[..., Array], theta: Array, row: PyTree) -> Array:
    """`function(theta, row)`."""
    traced = jax.make_jaxpr(function)(theta, row)
    of_the_row, equations = set(traced.jaxpr.invars[1:]), list[JaxprEqn]()
    for equation in traced.eqns:
        reads_row = any(isinstance(x, Var) and x in of_the_row for x in equation.invars)
        of_the_row.update(equation.outvars if reads_row else ())
        equations += _fenced(equation) if reads_row and _is_lookup(equation) else [equation]
    rewritten = traced.replace(jaxpr=traced.jaxpr.replace(eqns=equations))
    return jaxpr_as_fun(rewritten)(theta, *jax.tree.leaves(row))[0]


def _is_lookup(equation: Any) -> bool:
    name = equation.primitive.name
    is_take = name == "jit" and equation.params["name"] == "_take" and len(equation.outvars) == 1
    if not (is_take or name in ("dot_general", "dynamic_slice", "gather")):
        return False
    result = equation.outvars[0].aval
    fits = result.shape == () if name == "dot_general" else result.size > 0
    return fits and jnp.issubdtype(result.dtype, jnp.floating)


def _fenced(equation: JaxprEqn) -> Iterator[JaxprEqn]:
    fence = jax.make_jaxpr(lambda x: _fence(x))(equation.outvars[0].aval).jaxpr  # new variables
    yield equation.replace(outvars=fence.invars)
    yield from fence.eqns[:-1]
    yield fence.eqns[-1].replace(outvars=equation.outvars)


def _fence(x: Array) -> Array:
    """Under `vmap`, a reshape puts the mapped axis first. An axis of 1 would stop vectorising."""
    flat = jax.lax.reshape(x, (1, *x.shape)).squeeze()
    return jax.lax.optimization_barrier(flat).reshape(x.shape)
