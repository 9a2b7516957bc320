"""The cores, devices and processes that share a run, as one value."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ergodica.backend.forks import refuse_if_forked
from ergodica.backend.lazy import is_jax_in_use, jax
from ergodica.backend.processes import DistributedProcesses, Processes
from ergodica.backend.threads import in_threads, single_threaded_blas, usable_cores
from ergodica.errors import SettingError

T = TypeVar("T")


@dataclass(frozen=True)
class Backend:
    """Where a run's work is done. The default is the calling thread, on JAX's default device.

    Attributes:
        devices: this process's part of the mesh, if one is set.
    """

    threads: int = 1
    devices: tuple[Any, ...] = ()
    processes: Processes = field(default_factory=Processes)

    @property
    def is_cpu(self) -> bool:
        if not is_jax_in_use():
            return True
        device = self.devices[0] if self.devices else jax.default_device.value
        return getattr(device, "platform", device or jax.default_backend()) == "cpu"

    def map(self, work: Callable[[int], T], count: int) -> Iterator[T]:
        """`work(i)` for each i below `count`, in order. The devices take the tasks in turn.

        Callers cut their work in a way that does not depend on `threads`, so nor do the results.
        """
        if count == 1 or self.threads == 1:
            return map(work, range(count))

        def on_a_device(number: int) -> T:
            with jax.default_device(self.devices[number % len(self.devices)]):
                return work(number)

        return in_threads(on_a_device if self.devices else work, count, self.threads)


@contextmanager
def available_backend() -> Iterator[Backend]:
    """The CPU's cores, and the devices and processes of any mesh that `jax.set_mesh` has set.

    The mesh's shape and names do not matter. Each device runs programs of its own, so the mesh is
    unset meanwhile, and the model needs no sharding annotations.
    """
    refuse_if_forked()
    mesh = jax.sharding.get_mesh() if is_jax_in_use() else None
    with single_threaded_blas(), ExitStack() as stack:
        if mesh is None or mesh.empty:
            yield Backend(usable_cores())
            return
        if not (devices := tuple(mesh.local_devices)):
            raise SettingError(
                f"The mesh has no device of process {jax.process_index()}. Make it from "
                "jax.devices(), or fit only in the processes that it holds."
            )
        stack.enter_context(jax.set_mesh(None))
        stack.enter_context(jax.default_device(devices[0]))
        processes = Processes()
        firsts = {device.process_index: device for device in mesh.devices.flat[::-1]}
        if len(firsts) > 1:
            processes = DistributedProcesses([firsts[index] for index in sorted(firsts)])
            stack.enter_context(processes.together())
        yield Backend(max(usable_cores(), len(devices)), devices, processes)
