"""The cores or devices that share a run's chains and passes, each driven by a thread."""

import contextvars
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import jax

from ergodica.backend.processes import Peers
from ergodica.target.cores import allowed_cores, call_on, own_devices, pinned, usable

T = TypeVar("T")

MOST_CORES = 16  # between calls each needs Python's lock, for which more would only queue
_SETTINGS: tuple[Any, ...] = (  # those that belong to a thread
    jax.enable_x64,
    jax.numpy_rank_promotion,
    jax.numpy_dtype_promotion,
    jax.default_prng_impl,
    jax.threefry_partitionable,
    jax.debug_nans,
    jax.debug_infs,
)


class Member(NamedTuple):
    device: Any
    cores: tuple[int, ...] = ()
    """Those that it keeps to, if it is one of `own_devices`."""


class _Shift(NamedTuple):
    """The member whose work a thread is doing."""

    member: Member
    context: tuple
    called_off: threading.Event


_shift: contextvars.ContextVar[_Shift | None] = contextvars.ContextVar("shift", default=None)
_splits_cores = contextvars.ContextVar("splits_cores", default=True)
_devices: contextvars.ContextVar[tuple] = contextvars.ContextVar("devices", default=())


class Team:
    """With no members, the caller works alone on JAX's default device."""

    def __init__(self, members: Sequence[Member] = ()) -> None:
        self._members = members
        self._threads = [ThreadPoolExecutor(1, "ergodica") for _ in members[1:]]

    def __len__(self) -> int:
        return max(1, len(self._members))

    @property
    def is_of_cores(self) -> bool:
        return any(member.cores for member in self._members)

    def spread(self, work: Callable[[range], T], count: int) -> list[T]:
        """`work` on consecutive parts of range(count), a part a member, with results in order.

        The caller does the first part, and any that a busy core has not begun by then. Which
        core does a part changes nothing in its result. After an error or an interrupt, the others
        stop at their next compiled call.
        """
        if _shift.get() or not self._members:
            return [work(range(count))]
        settings, called_off = [setting.value for setting in _SETTINGS], threading.Event()

        def do(member: Member, part: range) -> T:
            with ExitStack() as stack:
                for setting, value in zip(_SETTINGS, settings, strict=True):
                    if setting.value != value:
                        stack.enter_context(setting(value))
                stack.enter_context(pinned(member.cores))
                _shift.set(_Shift(member, (self, *settings), called_off))
                return work(part)

        def here(member: Member, part: range) -> T:
            return contextvars.copy_context().run(do, member, part)

        (first, *others), (own, *parts) = self._members, divided(count, len(self))
        futures = [
            _submitted(thread, contextvars.copy_context().run, do, member, part)
            for thread, member, part in zip(self._threads, others, parts, strict=False)
        ]
        try:
            results = [here(first, own)]
            for future, member, part in zip(futures, others, parts, strict=False):
                taker = first if member.cores else member  # a core can read another's arrays
                results.append(here(taker, part) if future.cancel() else future.result())
            return results
        finally:
            called_off.set()
            wait([future for future in futures if not future.cancel()])

    def map(self, work: Callable[[int], T], count: int) -> list[T]:
        parts = self.spread(lambda numbers: [work(number) for number in numbers], count)
        return [result for part in parts for result in part]

    def by_one(self, work: Callable[[], T]) -> T:
        """`work` by the first member, whose compiled code the others share."""
        return self.spread(lambda _: work(), 1)[0]


def _submitted(thread: ThreadPoolExecutor, *call: Any) -> Future:
    try:
        return thread.submit(*call)
    except RuntimeError:  # the main thread has ended, and left this one to finish alone
        return Future()


def divided(count: int, most: int) -> list[range]:
    """range(count) in as many nearly equal parts as it allows."""
    parts = max(1, min(count, most))
    return [range(*ends) for ends in pairwise(-(-count * k // parts) for k in range(parts + 1))]


def share_of(count: int, peers: Peers) -> range:
    """This process's part of range(count), which is empty if there are too few to go round."""
    parts = divided(count, peers.count)
    return parts[peers.index] if peers.index < len(parts) else range(count, count)


def team(tasks: int = MOST_CORES, large: bool = False) -> Team:
    """Those who work now. With fewer `large` tasks than cores, each is worked on by several."""
    if _shift.get() or jax.config.values["jax_disable_jit"]:
        return _ALONE
    if devices := _devices.get():
        return _of_devices(devices)
    if jax.default_backend() != "cpu" or jax.default_device.value or not _splits_cores.get():
        return _ALONE
    cores = allowed_cores()
    size = min(tasks, MOST_CORES, count := _usable(cores))
    return _ALONE if size == 1 else _of_cores(cores, size, count // size if large else 1)


@contextmanager
def working_on(devices: tuple[Any, ...]) -> Iterator[None]:
    """Meanwhile these devices are the team. A process's only device, if a CPU, is its cores."""
    if devices == tuple(jax.local_devices()) and len(devices) == 1:
        yield
        return
    token = _devices.set(devices)
    try:
        with jax.default_device(devices[0]):
            yield
    finally:
        _devices.reset(token)


@contextmanager
def suiting(chains: int) -> Iterator[None]:
    """A single chain runs on JAX's own CPU device, which is twice as slow after pinned work."""
    token = _splits_cores.set(chains > 1)
    try:
        yield
    finally:
        _splits_cores.reset(token)


def called(jitted: Any, static: Any, *arguments: Any) -> Any:
    """A call to a jitted function, on the device whose work this thread is doing."""
    if (shift := _shift.get()) is None:
        return jitted(static, *arguments)
    if shift.called_off.is_set():
        raise CancelledError
    if shift.member.cores:
        return call_on(shift.member.device, shift.context, jitted, static, *arguments)
    return jitted(static, *placed(arguments))


def placed(arrays: T) -> T:
    shift = _shift.get()
    return jax.device_put(arrays, shift and shift.member.device)


_ALONE = Team()
_usable = cache(usable)


@cache
def _of_devices(devices: tuple[Any, ...]) -> Team:
    return Team(list(map(Member, devices)))


@cache
def _of_cores(cores: tuple[int, ...], size: int, threads: int) -> Team:
    sets = [cores[part.start : part.stop] for part in divided(len(cores), size)]
    return Team(list(map(Member, own_devices(sets, threads), sets)))
