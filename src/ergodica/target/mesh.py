"""Sharing a run over the mesh that `jax.set_mesh` has set."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import jax

from ergodica.backend.forks import refuse_if_forked
from ergodica.backend.processes import Joined
from ergodica.errors import SettingError
from ergodica.target.cores import quiet_numpy
from ergodica.target.team import working_on


@contextmanager
def on_the_mesh() -> Iterator[None]:
    """Meanwhile, chains and passes are spread over the mesh, or with none over the CPU's cores.

    The mesh's shape and names do not matter. Each of its devices runs its own part as a program by
    itself, so JAX's mesh is unset meanwhile, and the model needs no sharding annotations.
    """
    refuse_if_forked()
    mesh = jax.sharding.get_mesh()
    with quiet_numpy, ExitStack() as stack:
        if not mesh.empty:
            if not mesh.local_devices:
                raise SettingError(
                    f"The mesh has no device of process {jax.process_index()}. Make it from "
                    "jax.devices(), or fit only in the processes that it holds."
                )
            stack.enter_context(jax.set_mesh(None))
            stack.enter_context(working_on(tuple(mesh.local_devices)))
            speakers = {device.process_index: device for device in mesh.devices.flat[::-1]}
            if len(speakers) > 1:
                stack.enter_context(Joined([speakers[k] for k in sorted(speakers)]).together())
        yield
