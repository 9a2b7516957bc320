"""How functions of a user's model are compiled. On a CPU that takes longer than sampling does."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from ergodica.target.team import called

# A quarter less time to compile, for code that is about as fast.
_ALWAYS = {"xla_backend_optimization_level": 1, "xla_cpu_parallel_codegen_split_count": 2}
# Half the time again, for code that can be several times slower.
_BRIEF = {"xla_cpu_use_fusion_emitters": False}


class compiled:
    """`jax.jit` with a static first argument, and full-precision matrix products.

    A GPU would otherwise round the factors of the user's `x @ b` to ten bits. A call may say that
    the function is `brief`: that it will run for less time in all than it takes to compile.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        @functools.wraps(function)
        def precise(*arguments: Any) -> Any:
            with jax.default_matmul_precision("highest"):
                return function(*arguments)

        self.function, self._options = precise, _ALWAYS | options
        self._jitted: dict[bool, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any, brief: bool = False) -> Any:
        if brief not in self._jitted:  # not at import, which must leave the backend unstarted
            wanted = (self._options | _BRIEF if brief else self._options).items()
            options = {name: value for name, value in wanted if _applies(name, value)}
            jitted = jax.jit(self.function, static_argnums=0, compiler_options=options)
            self._jitted.setdefault(brief, jitted)  # another thread may have been quicker
        return called(self._jitted[brief], *arguments)


@functools.cache
def _applies(option: str, value: Any) -> bool:
    """XLA drops options from one release to the next, and refuses those it does not know."""
    try:
        jax.jit(lambda: None).lower().compile({option: value})
    except jax.errors.JaxRuntimeError:
        return False
    return jax.default_backend() == "cpu"
