"""How functions of a user's model are compiled. On a CPU that takes longer than sampling does."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from ergodica.target.cores import allowed_cores
from ergodica.target.team import called

# A quarter less time to compile, for code that is about as fast.
_ALWAYS = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_parallel_codegen_split_count": min(2, len(allowed_cores())),
}
# Half the time again, for code that can be twice as slow. Short sums need no tree, and no library.
_BRIEF = {
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
}


class compiled:
    """`jax.jit` with a static first argument, and full-precision matrix products.

    A GPU would otherwise round the factors of the user's `x @ b` to ten bits. A call may say that
    the function is `brief`: that it will run for less time in all than it takes to compile.

    On a CPU, XLA drops optimisation barriers before it fuses, unless a call asks for `barriers`.
    One that is kept in a loop over less than a kilobyte then aborts the process.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        @functools.wraps(function)
        def precise(*arguments: Any) -> Any:
            with jax.default_matmul_precision("highest"):
                return function(*arguments)

        self.function, self._options = precise, _ALWAYS | options
        self._jitted: dict[tuple[bool, bool], Callable[..., Any]] = {}

    def __call__(self, *arguments: Any, brief: bool = False, barriers: bool = False) -> Any:
        manner = (brief, barriers)
        if manner not in self._jitted:  # not at import, which must leave the backend unstarted
            skipped = ["tree_reduction_rewriter"] * brief + ["cse_barrier_expander"] * barriers
            wanted = self._options | (_BRIEF if brief else {})
            options = dict(wanted if _apply(*wanted.items()) else filter(_apply, wanted.items()))
            if options and skipped:
                options["xla_disable_hlo_passes"] = ",".join(skipped)
            jitted = jax.jit(self.function, static_argnums=0, compiler_options=options)
            self._jitted.setdefault(manner, jitted)  # another thread may have been quicker
        return called(self._jitted[manner], *arguments)


@functools.cache
def _apply(*options: tuple[str, Any]) -> bool:
    """XLA drops options from one release to the next, and refuses those it does not know."""
    try:
        jax.jit(lambda: None).lower().compile(dict(options))
    except jax.errors.JaxRuntimeError:
        return False
    return jax.default_backend() == "cpu"
