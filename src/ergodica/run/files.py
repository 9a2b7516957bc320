"""Writing a file so that it is whole or unchanged, and refusing one that is not ours."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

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


def require_version(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise FileError(
            f"{path} has format version {found}, and this release reads up to {newest}. Upgrade."
        )
