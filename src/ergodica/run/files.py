"""Atomic writing: a file is either wholly replaced or unchanged, even with several writers."""

import errno
import io
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ergodica.errors import FileError

SCRATCH_NAME = ".ergodica-{}.partial"
ABANDONED_SECONDS = 3600  # since a scratch file last changed

_CURES = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "Free some space"),
    **dict.fromkeys(
        [errno.EACCES, errno.EPERM, errno.EBUSY],
        "Close any program that has it open and check its permissions",
    ),
    errno.ENOENT: "Create its folder",
    errno.EISDIR: "Name a file in that folder",
}


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path, which takes the place of `path` once it is written and on the disk.

    Each writer has its own, so of several at once, the last to finish leaves its whole file.
    """
    scratch = path.parent / SCRATCH_NAME.format(os.urandom(8).hex())
    try:
        if path.is_dir():  # systems differ in what they say when a rename meets one
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        _remove_abandoned(path.parent)
        yield scratch
        flush_to_disk(scratch)
        scratch.replace(path)
    except OSError as error:
        raise FileError(
            f"Could not write {path}: {error.strerror or error}. Any earlier file there is "
            f"unharmed. {advice_for(error, 'path')}"
        ) from error
    finally:
        with suppress(OSError):
            scratch.unlink()


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def advice_for(error: OSError, place: str) -> str:
    """What to do about a failed write. `place` is the user's word for where it went."""
    cure = _CURES.get(error.errno or 0)
    return f"{cure}, or choose another {place}." if cure else f"Choose another {place}."


def _remove_abandoned(folder: Path) -> None:
    """Remove the scratch files of writers that were killed."""
    for scratch in folder.glob(SCRATCH_NAME.format("*")):
        with suppress(OSError):
            if time.time() - scratch.stat().st_mtime > ABANDONED_SECONDS:
                scratch.unlink()


class DeferredErrorFile(io.RawIOBase):
    """A file that, should a write fail, carries on in memory and raises only when it is left.

    HDF5 crashes the process if a write fails under it, as on a full disk.
    """

    def __init__(self, path: Path) -> None:
        self._file: io.FileIO | io.BytesIO = io.FileIO(path, "w+")
        self._error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        while rest:
            rest = rest[self._attempt(lambda file, part=rest: file.write(part)) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        return self._attempt(lambda file: file.truncate(size))

    def readinto(self, buffer: Any) -> int:
        return self._file.readinto(buffer)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def __exit__(self, *_: object) -> None:
        self._file.close()
        if self._error:
            raise self._error

    def _attempt(self, change: Callable[..., int]) -> int:
        try:
            return change(self._file)
        except OSError as error:
            with self._file as failed:
                position = failed.tell()
                failed.seek(0)
                self._file, self._error = io.BytesIO(failed.read()), error
            self._file.seek(position)
            return change(self._file)
