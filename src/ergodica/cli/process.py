"""The command owns its process, and sets it up to start and end quickly."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

from platformdirs import user_cache_path

CACHE_BYTES = 2**28


def set_up() -> None:
    """Set defaults that libraries read from the environment on import. The user's own win."""
    settings: dict[str, object] = {
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        # Otherwise BLAS's threads spin for 2²⁸ cycles after each call, on cores that XLA needs.
        "OPENBLAS_THREAD_TIMEOUT": 4,
    }
    # With a limit, JAX would evict from a user's cache, or fail to write in one that had none.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        settings["JAX_COMPILATION_CACHE_DIR"] = user_cache_path("ergodica") / "compiled"
        settings["JAX_COMPILATION_CACHE_MAX_SIZE"] = CACHE_BYTES
    for name, value in settings.items():
        os.environ.setdefault(name, str(value))


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector off what is imported here, which makes start and exit quicker."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
