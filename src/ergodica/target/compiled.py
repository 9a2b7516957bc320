"""How functions of a user's model are compiled. On a CPU that takes longer than sampling does."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from ergodica.target.cores import allowed_cores
from ergodica.target.team import called

_PASSES = "xla_disable_hlo_passes"
# A quarter less time to compile, for code that is about as fast, and barriers that stop fusion.
_ALWAYS = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_parallel_codegen_split_count": min(2, len(allowed_cores())),
    _PASSES: "cse_barrier_expander",
}
# Half the time again, for code that can be twice as slow. Short sums need no tree, and no library.
_BRIEF = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    _PASSES: f"{_ALWAYS[_PASSES]},tree_reduction_rewriter",
}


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
            options = dict(wanted if _apply(*wanted) else filter(_apply, wanted))
            jitted = jax.jit(self.function, static_argnums=0, compiler_options=options)
            self._jitted.setdefault(brief, jitted)  # another thread may have been quicker
        return called(self._jitted[brief], *arguments)


@functools.cache
def _apply(*options: tuple[str, Any]) -> bool:
    """XLA drops options from one release to the next, and refuses those it does not know."""
    try:
        jax.jit(lambda: None).lower().compile(dict(options))
    except jax.errors.JaxRuntimeError:
        return False
    return jax.default_backend() == "cpu"
