"""A thread pool whose tasks run under the caller's settings of JAX and NumPy."""

import contextvars
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from ergodica.backend.containers import core_quota
from ergodica.backend.lazy import is_jax_in_use, jax

T = TypeVar("T")

MOST_THREADS = 16  # between compiled calls each needs Python's lock, for which more would queue
_THREAD_LOCAL = (
    "enable_x64",
    "default_device",
    "numpy_rank_promotion",
    "numpy_dtype_promotion",
    "default_prng_impl",
    "threefry_partitionable",
    "debug_nans",
    "debug_infs",
)

_pool = cache(ThreadPoolExecutor)
if hasattr(os, "register_at_fork"):  # a child would wait for threads that it did not inherit
    os.register_at_fork(after_in_child=_pool.cache_clear)


def usable_cores() -> int:
    """The cores that this process may keep busy, under a container's quota and `PJRT_NPROC`."""
    count = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    count = min(count, core_quota() or count)
    with suppress(KeyError, ValueError):
        count = min(count, int(os.environ["PJRT_NPROC"]))
    return max(1, min(count, MOST_THREADS))


def in_threads(work: Callable[[int], T], count: int, threads: int) -> Iterator[T]:
    """`work(i)` for each i below `count`, in order. An error or Ctrl-C cancels those not begun."""
    settings = [getattr(jax, name) for name in _THREAD_LOCAL] if is_jax_in_use() else []
    is_debugging = settings and jax.config.values["jax_disable_jit"]
    if is_debugging or not threading.main_thread().is_alive():
        return map(work, range(count))  # pools take no work once the main thread has ended
    values, context = [setting.value for setting in settings], contextvars.copy_context()

    def task(number: int) -> T:
        with ExitStack() as stack:
            for setting, value in zip(settings, values, strict=True):
                if setting.value != value:
                    stack.enter_context(setting(value))
            return context.copy().run(work, number)

    return _pool(threads, "ergodica").map(task, range(count))


def interruptibly(work: Callable[[], T]) -> T:
    """`work()`, left to finish in another thread on Ctrl-C, which native code would not notice."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    return next(in_threads(lambda _: work(), 1, MOST_THREADS))


_blas_lock, _blas_users = threading.Lock(), list[Any]()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread. More would change its sums, and spin on the pool's cores."""
    with _blas_lock:  # fits in several threads share one limit, which the last of them lifts
        _blas_users.append(_blas_users[0] if _blas_users else threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_users.pop()
            if not _blas_users:
                limit.restore_original_limits()
