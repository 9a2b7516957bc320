"""The processes that share a run. Each makes the same decisions, from results that all have seen.

They communicate only by all-gathers. Each of those opens with a message of one fixed size, so a
process can report its failure whichever all-gather the others are waiting in.
"""

import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np

from ergodica import errors
from ergodica.backend.lazy import jax
from ergodica.errors import ErgodicaError, SettingError

T = TypeVar("T")

OPENING_BYTES, HEADER_BYTES = 2**12, 16  # a header holds the topic and the whole length
_FAILED = -1
_PASSED_ON = {
    kind.__name__: kind
    for kind in (KeyboardInterrupt, *vars(errors).values())
    if isinstance(kind, type)
}


class Processes:
    """The processes of a run: here, just one."""

    index, count = 0, 1

    def listed(self, topic: str, items: list[T], like: T) -> list[T]:
        """All the processes' items, in order. Each is a tree of arrays structured as `like` is.

        The `topic` must be the same in all, which shows that they are at the same point of the run.
        """
        return items

    def gathered(self, topic: str, item: T) -> list[T]:
        """One item from each process."""
        return self.listed(topic, [item], item)

    def share_of(self, count: int) -> range:
        """This process's part of range(count), which may be empty."""
        return range(*(-(-count * end // self.count) for end in (self.index, self.index + 1)))

    def require_same(self, what: str, value: object, advice: str) -> None:
        first, *others = map(str, self.gathered(what, str(value)))
        for number, other in enumerate(others, 1):
            if other != first:
                raise SettingError(
                    f"The processes differ in {what}: process 0 has {first}, and process {number} "
                    f"has {other}. {advice}"
                )


class DistributedProcesses(Processes):
    """Processes of `jax.distributed`, given by one device of each."""

    def __init__(self, devices: Sequence[Any]) -> None:
        self.count = len(devices)
        self.index = [device.process_index for device in devices].index(jax.process_index())
        mesh = jax.sharding.Mesh(np.array(devices), "process")
        self._device, self._apart = (
            devices[self.index],
            jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("process")),
        )
        self._to_all = jax.jit(
            _same, out_shardings=jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())
        )
        self._in_step = True

    def listed(self, topic: str, items: list[T], like: T) -> list[T]:
        file, structure = io.BytesIO(), jax.tree.structure(like)
        for leaf in jax.tree.leaves(items):
            np.save(file, leaf, allow_pickle=False)
        received = b"".join(self._exchanged(zlib.crc32(topic.encode()), file.getvalue()))
        file, found = io.BytesIO(received), []
        while file.tell() < len(received):
            leaves = [np.load(file)[()] for _ in jax.tree.leaves(like)]
            found.append(jax.tree.unflatten(structure, leaves))
        return found

    @contextmanager
    def together(self) -> Iterator[None]:
        """A block that succeeds in every process, or else raises in every one."""
        try:
            yield
            self.gathered("the end", 0)
        except BaseException as error:
            if self._in_step:
                with suppress(ErgodicaError, KeyboardInterrupt):
                    self._exchanged(_FAILED, f"{type(error).__name__}: {error}".encode())
            raise

    def _exchanged(self, topic: int, message: bytes) -> list[bytes]:
        self._in_step = False  # until this exchange is over, no other can begin
        message = np.array([topic, len(message)], "<i8").tobytes() + message
        messages = self._all_gather(message, OPENING_BYTES)
        topics, lengths = messages[:, :HEADER_BYTES].copy().view("<i8").T
        ends = HEADER_BYTES + lengths
        for number in np.flatnonzero(topics == _FAILED):
            text = messages[number, HEADER_BYTES : ends[number]].tobytes().decode(errors="replace")
            name, _, cause = text.partition(": ")
            raise _PASSED_ON.get(name, ErgodicaError)(
                f"In process {number}: {cause if name in _PASSED_ON else text}"
            )
        if (topics != topic).any():
            raise ErgodicaError(
                "The processes have fallen out of step. Make the same calls in each, with the same "
                "model and releases, on machines of one kind."
            )
        if ends.max() > OPENING_BYTES:  # in few sizes, since each is compiled
            messages = self._all_gather(message, 2 ** int(ends.max() - 1).bit_length())
        self._in_step = True
        return [row[HEADER_BYTES:end].tobytes() for row, end in zip(messages, ends, strict=True)]

    def _all_gather(self, message: bytes, size: int) -> np.ndarray:
        own = np.frombuffer(message[:size].ljust(size), np.uint8)[None]
        shape, shards = (self.count, size), [jax.device_put(own, self._device)]
        try:
            whole = self._to_all(
                jax.make_array_from_single_device_arrays(shape, self._apart, shards)
            )
            return np.asarray(whole.addressable_data(0))
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            raise ErgodicaError(
                "Another process has ended, or cannot be reached. Start them all again: with "
                f"checkpoint= the run goes on from where it was saved. JAX said: {error}"
            ) from error


def _same(array: T) -> T:
    return array
