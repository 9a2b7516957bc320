"""How functions of a user's model are compiled."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from ergodica.backend.lazy import Array, core, jax, jnp
from ergodica.backend.threads import interruptibly

CPU_OPTIONS = {"xla_backend_optimization_level": 1}  # compiles a fifth sooner, and runs as fast


def full_precision() -> str | None:
    """The `precision` at which a matrix product keeps all the digits of its factors.

    A GPU's default rounds them to ten bits. A CPU's does not, and there JAX 0.12 answers "highest"
    with batched products that take about ten times as long.
    """
    return None if jax.default_backend() == "cpu" else "highest"


class compiled:
    """`jax.jit` with a static first argument, and full-precision matrix products.

    Ctrl-C is answered while the function compiles. `cpu_options` are XLA's, for a CPU.
    """

    def __init__(self, function: Callable[..., Any], **cpu_options: Any) -> None:
        @functools.wraps(function)
        def precise(*arguments: Any) -> Any:
            with jax.default_matmul_precision(full_precision()):
                return function(*arguments)

        self.function, self._cpu_options = precise, CPU_OPTIONS | cpu_options
        self._signatures: set[int] = set()

    @functools.cached_property
    def jitted(self) -> Any:  # not at import, which must leave JAX's backend unstarted
        options = self._cpu_options if jax.default_backend() == "cpu" else None
        return jax.jit(self.function, static_argnums=0, compiler_options=options)

    def __call__(self, static: Any, *arguments: Any) -> Any:
        shapes = [getattr(leaf, "shape", ()) for leaf in jax.tree.leaves(arguments)]
        signature = hash((static, jax.enable_x64.value, *shapes))
        if signature in self._signatures:
            return self.jitted(static, *arguments)
        result = interruptibly(functools.partial(self.jitted, static, *arguments))
        self._signatures.add(signature)
        return result


def intermediates(program: "core.Jaxpr") -> Iterator[Any]:
    """The shape and dtype of each array that a program computes, in the functions it calls too."""
    yield from (out.aval for step in program.eqns for out in step.outvars)
    for inner in core.subjaxprs(program):
        yield from intermediates(inner)


def without_stale_traces(traced: "core.ClosedJaxpr") -> AbstractContextManager[None]:
    """A context for running a traced function in another precision than the caller's.

    While any trace holds a NumPy array, JAX gives it that trace's precision in every other. So if
    the function captures one of floats, JAX's caches are cleared on entry and on exit.
    """
    arrays = (x for x in _constants(traced) if not isinstance(x, jax.Array))
    return _caches_cleared() if any(x.dtype.kind == "f" for x in arrays) else nullcontext()


def _constants(traced: "core.ClosedJaxpr") -> Iterator[Any]:
    """Its own constants, and those of the compiled functions that it calls."""
    yield from traced.consts
    for step in traced.jaxpr.eqns:
        for value in step.params.values():
            if isinstance(value, core.ClosedJaxpr):
                yield from _constants(value)


@contextmanager
def _caches_cleared() -> Iterator[None]:
    jax.clear_caches()
    try:
        yield
    finally:
        jax.clear_caches()


def unfused(compute: Callable[[], Array], integer: Array) -> Array:
    """`compute()`, forced into memory. XLA would otherwise fuse it and not vectorise it.

    XLA does not fuse across a branch. `integer` is any whole number known only at run time.
    """
    result = jax.eval_shape(compute)
    return jax.lax.cond(integer | 1 != 0, compute, lambda: jnp.zeros_like(result))
