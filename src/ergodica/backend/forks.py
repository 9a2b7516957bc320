"""Noticing a process that was forked from one where JAX had started, since JAX hangs there."""

import os
import sys

from ergodica.errors import ErgodicaError

_inherited_jax = False


def refuse_if_forked() -> None:
    if _inherited_jax:
        raise ErgodicaError(
            "This process was forked after JAX had started, and JAX would hang in it. Start the "
            'workers by spawn, with mp_context=multiprocessing.get_context("spawn").'
        )


def _note_fork() -> None:
    global _inherited_jax
    # JAX has no public way to ask this without starting.
    _inherited_jax = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
