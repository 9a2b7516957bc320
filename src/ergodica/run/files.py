"""Writing a file so that it is whole or unchanged, and refusing one that is not ours."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ergodica.errors import FileError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path, which takes the place of `path` once it is written and on the disk."""
    scratch = path.with_name(f".{path.name}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise FileError(
            f"Could not write {path}: {error.strerror or error}. Any earlier file there is "
            "unharmed. Free some space, or choose another path."
        ) from error
    finally:
        if scratch.exists():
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


def require_version(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise FileError(
            f"{path} has format version {found}, and this release reads up to {newest}. Upgrade."
        )
