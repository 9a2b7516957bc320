"""Keeping compiled code between runs of the command, since compiling is a third of a fit."""

import os

from platformdirs import user_cache_path

MOST_BYTES = 2**28


def keep_compiled_code() -> None:
    """Turn on JAX's own cache. It reads these when imported, and the user's settings come first."""
    settings = {
        "JAX_COMPILATION_CACHE_DIR": user_cache_path("ergodica") / "compiled",
        "JAX_COMPILATION_CACHE_MAX_SIZE": MOST_BYTES,
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
    }
    for name, value in settings.items():
        os.environ.setdefault(name, str(value))
