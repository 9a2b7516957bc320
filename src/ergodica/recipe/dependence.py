"""Which inputs each output of a function reads, found by tracing it."""

from collections.abc import Callable

from ergodica.backend.lazy import Array, core, jax
from ergodica.backend.trees import PyTree


def dependence(function: Callable[[dict[str, Array]], PyTree], z: dict[str, Array]) -> PyTree:
    """The output's tree, with each leaf replaced by the set of names in `z` that it may read."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(z)
    inputs = zip(traced.jaxpr.invars, sorted(z), strict=True)
    reads = {variable: frozenset([name]) for variable, name in inputs}

    def read(*atoms: object) -> frozenset[str]:
        variables = (atom for atom in atoms if not isinstance(atom, core.Literal))
        return frozenset().union(*(reads.get(variable, ()) for variable in variables))

    for equation in traced.jaxpr.eqns:
        reads |= dict.fromkeys(equation.outvars, read(*equation.invars))
    return jax.tree.unflatten(jax.tree.structure(shapes), map(read, traced.jaxpr.outvars))
