"""A CPU's cores as separate JAX devices, which share their compiled code.

JAX's own CPU devices, however many, hand every product to one pool of threads. At the size of a
batch the handing over takes longer than the product, and calls from several threads queue for that
pool. Here each device has a runtime of its own, which stays on its cores.

JAX has no public way to make one. Whatever is not public is in this file, and imported only when
used. Under a JAX that lacks any of it, `own_devices` gives none, and JAX's own device does it all.
"""

import logging
import math
import os
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import jax
import numpy as np

logger = logging.getLogger("ergodica")

# Each core's copy of one takes dozens of the 65,530 memory maps that Linux allows a process.
MOST_PROGRAMS = 32
_THREADS = "PJRT_NPROC"  # XLA sizes a runtime's pool by this variable, and in no other way
_CHANGED = (ImportError, AttributeError, TypeError, ValueError, RuntimeError)
_making = threading.RLock()


def allowed_cores() -> tuple[int, ...]:
    if hasattr(os, "sched_getaffinity"):
        return tuple(sorted(os.sched_getaffinity(0)))
    return tuple(range(os.cpu_count() or 1))


def usable(cores: tuple[int, ...]) -> int:
    """How many of them can be busy at once, under a container's quota and XLA's own setting."""
    count = len(cores)
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        count = min(count, math.ceil(int(quota) / int(period)))
    with _making, suppress(KeyError, ValueError):
        count = min(count, int(os.environ[_THREADS]))
    return max(1, count)


@contextmanager
def pinned(cores: tuple[int, ...]) -> Iterator[None]:
    """Left to itself, Linux puts a thread on the core of the one that woke it."""
    before = allowed_cores() if cores else ()
    try:
        _keep_to(cores)
        yield
    finally:
        _keep_to(before)


def _keep_to(cores: tuple[int, ...]) -> None:
    if cores and hasattr(os, "sched_setaffinity"):
        with suppress(OSError):  # a sandbox may forbid it
            os.sched_setaffinity(0, cores)


class _QuietNumPy:
    """Holds NumPy's products to one thread, for as long as anybody is inside.

    After each product, BLAS's other threads spin for a while on the cores that chains need.
    """

    _users = 0

    def __enter__(self) -> None:
        from threadpoolctl import threadpool_limits

        with _making:
            if not self._users:
                self._limits = threadpool_limits(1, "blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with _making:
            self._users -= 1
            if not self._users:
                self._limits.restore_original_limits()


quiet_numpy = _QuietNumPy()


def own_devices(sets: Sequence[tuple[int, ...]], threads: int) -> list[Any]:
    """For each set of cores, a device that works in its caller's thread and so many more there."""
    trial = jax.jit(lambda _, x: x, static_argnums=0)
    trial(None, 0)  # XLA's compiling threads start now, or they would inherit a pinning
    try:
        devices = [_own_device(cores, threads) for cores in sets]
        for device in devices[:2]:
            call_on(device, (), trial, None, jax.device_put(0))
    except _CHANGED as error:
        logger.info("This JAX cannot give each core a device, so chains share one: %r", error)
        return []
    return devices


def _own_device(cores: tuple[int, ...], threads: int) -> Any:
    from jaxlib.xla_client import make_cpu_client

    with _making, pinned(cores):
        before, os.environ[_THREADS] = os.environ.get(_THREADS), str(threads)
        try:
            client: Any = make_cpu_client(asynchronous=False, num_devices=1)
            return client.devices()[0]
        finally:
            del os.environ[_THREADS]
            os.environ.update({} if before is None else {_THREADS: before})


def call_on(device: Any, context: tuple, jitted: Any, static: Any, *arguments: Any) -> Any:
    """`jitted(static, *arguments)` on one of `own_devices`. A `context` compiles it once."""
    structure: Any
    leaves, structure = jax.tree.flatten(arguments)
    kinds: tuple = tuple((x.shape, x.dtype) if hasattr(x, "dtype") else type(x) for x in leaves)
    with _making:
        program = _program(jitted, static, structure, kinds, context)
    # Another runtime's array is read where it lies.
    arguments = structure.unflatten(
        np.asarray(x) if isinstance(x, jax.Array) and x.device != device else x for x in leaves
    )

    def build() -> jax.stages.Compiled:
        return jitted.lower(static, *jax.device_put(arguments, device)).compile()

    return program.run(device, build, arguments)


class _Program:
    """Code that the first device to need it compiles, and that the others load."""

    def __init__(self) -> None:
        self._loaded: dict[Any, jax.stages.Compiled] = {}
        self._lock = threading.Lock()

    def run(self, device: Any, build: Callable[[], jax.stages.Compiled], arguments: tuple) -> Any:
        if device not in self._loaded:
            with self._lock:
                if not self._loaded:
                    self._loaded[device] = build()
                first = next(iter(self._loaded.values()))
        if device not in self._loaded and (copy := _copied(first, device)):
            # Code from JAX's cache on disk loses its kernels in a copy. A real error recurs below.
            with suppress(jax.errors.JaxRuntimeError):
                results = jax.block_until_ready(copy(*arguments))
                self._loaded[device] = copy
                return results
        if device not in self._loaded:
            self._loaded[device] = build()
        return self._loaded[device](*arguments)


def _copied(code: jax.stages.Compiled, device: Any) -> jax.stages.Compiled | None:
    """None for code that holds Python objects, as a callback into the user's own functions does."""
    from jax.experimental.serialize_executable import deserialize_and_load, serialize

    try:
        text, arguments, results = serialize(code)
        return deserialize_and_load(text, arguments, results, device.client, [device])
    except (pickle.PicklingError, *_CHANGED):
        return None


@lru_cache(maxsize=MOST_PROGRAMS)
def _program(*key: Any) -> _Program:
    return _Program()
