"""Arrays with an entry for each row of a table: in memory if they are small, or else on disk."""

import errno
import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate
from typing import IO, TypeVar

import numpy as np

from ergodica.errors import FileError

HELD_ROWS, HELD_BYTES = 2**20, 2**28  # past either, arrays are memory maps
_ALIGNMENT = 64

Key = TypeVar("Key")


def empty_columns(rows: int, examples: Mapping[Key, np.ndarray]) -> dict[Key, np.ndarray]:
    """For each example, an array of its type that has this many `rows` of its rows' shape.

    Large ones share a file, whose space is given back when the last view of them goes.
    """
    shapes = {key: (rows, *example.shape[1:]) for key, example in examples.items()}
    sizes = [math.prod(shapes[key]) * example.itemsize for key, example in examples.items()]
    if not sum(sizes) or (rows <= HELD_ROWS and sum(sizes) <= HELD_BYTES):
        return {key: np.empty(shapes[key], example.dtype) for key, example in examples.items()}
    starts = [0, *accumulate(size + -size % _ALIGNMENT for size in sizes)]
    with scratch_file() as file:
        space = reserve(file, starts[-1])
    return {
        key: space[start : start + size].view(example.dtype).reshape(shapes[key])
        for (key, example), start, size in zip(examples.items(), starts, sizes, strict=False)
    }


def is_mapped(array: object) -> bool:
    """Whether it is a view of a file."""
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def scratch_file() -> IO[bytes]:
    """A file with no name, which even a killed process does not leave behind."""
    with explaining_the_disk():
        return tempfile.TemporaryFile(prefix="ergodica-", dir=_folder())


def reserve(file: IO[bytes], size: int) -> np.memmap:
    """A map of `size` bytes of the file, allocated now, since a full disk would kill it later."""
    with explaining_the_disk():
        if size > (free := shutil.disk_usage(_folder()).free):
            need = f"{size / 1e6:,.0f} MB more is needed, and {free / 1e6:,.0f} MB is free"
            raise OSError(errno.ENOSPC, need)
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        return np.memmap(file, np.uint8, "w+", shape=size)


@contextmanager
def explaining_the_disk() -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        raise FileError(
            f"Could not keep scratch files in {_folder()}: {error.strerror}. {_advice(error)}"
        ) from error


def _advice(error: OSError) -> str:
    if error.errno in (errno.EMFILE, errno.ENFILE):
        return (
            "Each factor or computed term of a large table keeps one open for as long as its fit "
            "lives. Delete the fits that you no longer need, or raise the limit on open files "
            "before you start, as with `ulimit -n 4096`."
        )
    if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.EROFS):
        return "Set TMPDIR to a folder that you can write in."
    return "Free some space there, or set TMPDIR to a folder on a disk with more."


def _folder() -> str:
    """TMPDIR, or else /var/tmp, since many systems keep /tmp in memory."""
    default = "/var/tmp" if os.access("/var/tmp", os.W_OK) else tempfile.gettempdir()
    return os.environ.get("TMPDIR") or default
