"""JAX, imported on first use. That takes half a second, and a regression on a CPU never uses it."""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib import import_module, util
from typing import TYPE_CHECKING, Any, TypeVar

__all__ = ["Array", "ArrayLike", "DTypeLike", "core", "flatten_util", "jax", "jnp"]

Class = TypeVar("Class", bound=type)

_registering, _unregistered = threading.RLock(), list[Callable[[Any], object]]()


def is_jax_in_use() -> bool:
    """Whether JAX is imported, or would bring 64-bit mode or an accelerator if it were.

    If not, no value is JAX's, the precision is float32, and the only device is the CPU.
    """
    return "jax" in sys.modules or "JAX_ENABLE_X64" in os.environ or _has_accelerator_plugin()


def register(registration: Callable[[Any], object]) -> None:
    """Call `registration(jax)` before this package's next use of JAX, or now if it is imported."""
    _unregistered.append(registration)
    if "jax" in sys.modules:
        import_jax()


def pytree(dataclass: Class) -> Class:
    """Decorates a dataclass whose fields JAX may trace, unless their metadata says `static`."""
    register(lambda jax: jax.tree_util.register_dataclass(dataclass))
    return dataclass


def import_jax() -> None:
    """Import JAX, and register this package's pytrees with it."""
    module = import_module("jax")
    with _registering:
        while _unregistered:
            _unregistered[0](module)
            del _unregistered[0]


class _Module:
    """A module that is imported on first use. Unlike the standard `LazyLoader`, it stays out of
    `sys.modules`, where libraries look."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if _unregistered:
            import_jax()
        return getattr(import_module(self._name), attribute)


@cache
def _has_accelerator_plugin() -> bool:
    return any(map(util.find_spec, ["jax_plugins", "libtpu"]))


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    from jax import Array, flatten_util
    from jax.extend import core
    from jax.typing import ArrayLike, DTypeLike
else:
    Array = ArrayLike = DTypeLike = Any
    jax, jnp = _Module("jax"), _Module("jax.numpy")
    core, flatten_util = _Module("jax.extend.core"), _Module("jax.flatten_util")
