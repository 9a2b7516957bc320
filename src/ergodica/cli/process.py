"""Settings of the command's own process, which make it start and end quickly."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ergodica.backend.containers import core_quota


def set_up() -> None:
    """Set defaults that libraries read from the environment on import. The user's own win."""
    settings: dict[str, object] = {
        # If the user names a cache, it keeps even our programs, which compile quickly.
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        # Otherwise BLAS's threads spin for 2²⁸ cycles after each call, on cores that XLA needs.
        "OPENBLAS_THREAD_TIMEOUT": 4,
    }
    if cores := core_quota():  # XLA would start a thread for each of the host's cores
        settings["PJRT_NPROC"] = cores
    for name, value in settings.items():
        os.environ.setdefault(name, str(value))


def set_encodings() -> None:
    """A file or a pipe gets UTF-8. A terminal keeps its encoding, and escapes what that lacks."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        encoding = None if stream.isatty() else "utf-8"
        stream.reconfigure(encoding=encoding, errors="backslashreplace")  # type: ignore[union-attr]


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector off what is imported here, which makes start and exit quicker."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
