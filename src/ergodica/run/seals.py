"""Stored files end in a seal: a line with the SHA-256 of every byte before it.

HDF5 and ZIP readers ignore what follows their own end. The seal is checked before either sees the
file, since HDF5 may hang or crash on damage, and ZIP's own checksums leave out its directory.
"""

import hashlib
import os
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ergodica.errors import FileError
from ergodica.run.files import replacing

MARK = b"\nergodica sha256 "
SEAL_BYTES = len(MARK) + 65
BLOCK_BYTES = 2**18


@dataclass(frozen=True)
class FileFormat:
    """A kind of stored file.

    Attributes:
        version: the one that is written, and the newest that is read.
        sealed_since: a file of this version or a later one is damaged if it has no seal.
        version_of: reads a file's version, and as little else as it can.
        advice: what to do about a damaged file.
    """

    name: str
    version: int
    sealed_since: int
    version_of: Callable[[BinaryIO], int]
    advice: str

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """A scratch path to write, which is then sealed and takes the place of `path`."""
        with replacing(path) as scratch:
            yield scratch
            with scratch.open("rb+") as file:
                file.write(_seal_of(file, scratch.stat().st_size))

    @contextmanager
    def reading(self, path: Path) -> Iterator[BinaryIO]:
        """The open file, checked. It stays the same file if a writer replaces `path` meanwhile."""
        try:
            with _opened(path) as file:
                is_sealed = _verify_seal(file)
                file.seek(0)
                if (version := self.version_of(file)) > self.version:
                    raise FileError(
                        f"{path} has format version {version}, and this release reads up to "
                        f"{self.version}. Upgrade."
                    )
                if version >= self.sealed_since and not is_sealed:
                    raise ValueError("its checksum is gone, as when another program rewrites it")
                file.seek(0)
                yield file
        except (FileError, ImportError, MemoryError):
            raise
        except Exception as error:  # the readers raise a dozen kinds on a file that has no seal
            # h5py's frames hold a handle on our file, which crashes HDF5 if it outlives Python.
            traceback.clear_frames(error.__traceback__)
            raise FileError(
                f"{path} is cut off, damaged or not a {self.name} ({error}). {self.advice}"
            ) from error


def _opened(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except FileNotFoundError as error:
        raise FileError(f"There is no file {path}.") from error
    except OSError as error:
        raise FileError(f"Cannot read {path}: {str(error.strerror).lower()}.") from error


def _verify_seal(file: BinaryIO) -> bool:
    """Whether the file has a seal. Raises if it has one that does not match."""
    size = file.seek(max(0, file.seek(0, os.SEEK_END) - SEAL_BYTES))
    if not (seal := file.read()).startswith(MARK):
        return False
    if seal != _seal_of(file, size):
        raise ValueError("its checksum does not match")
    return True


def _seal_of(file: BinaryIO, size: int) -> bytes:
    """The seal for the first `size` bytes. The file is left just after them."""
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, size, BLOCK_BYTES):
        digest.update(file.read(min(BLOCK_BYTES, size - start)))
    return MARK + digest.hexdigest().encode() + b"\n"
