"""The bytes of a file or of standard input, unpacked."""

import io
import os
import sys
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from ergodica.errors import DataError, ErgodicaError

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Refuse the file if a library fails on it. Each has exceptions of its own for damage."""
    try:
        yield
    except (ErgodicaError, Warning):
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise DataError(f"Cannot read {path}: {reason.splitlines()[0].rstrip('.')}.") from error


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[str, Any]]:
    """The ending that names a file's format, such as `.csv` for `t.CSV.gz`, and its stream."""
    from xopen import xopen

    with reading(path), ExitStack() as files:
        name = path.name
        if str(path) == "-":
            file: Any = io.BufferedReader(io.BytesIO(sys.stdin.buffer.read()))
        elif path.suffix.lower() == ".zip":
            archive = files.enter_context(zipfile.ZipFile(path))
            file = files.enter_context(archive.open(name := _only_member(archive, path)))
        else:  # With no name, xopen goes by content: a browser may have unpacked `t.csv.gz`.
            file = files.enter_context(os.fdopen(os.open(path, os.O_RDONLY), "rb"))
        endings = [end for end in PurePosixPath(name.lower()).suffixes if end not in _COMPRESSED]
        yield "".join(endings[-1:]), files.enter_context(xopen(file, "rb", threads=0))


def is_litter(name: str) -> bool:
    """Whether it is a file with no data, of those that macOS, Spark and Dask leave about."""
    markers = (".DS_Store", "_SUCCESS", "_metadata", "_common_metadata")
    return name in markers or name.startswith("._") or name.endswith(".crc")


def _only_member(archive: zipfile.ZipFile, path: Path) -> str:
    """The name of the archive's one file that is not hidden."""
    names = {x: x.rpartition("/")[2] for x in archive.namelist() if not x.endswith("/")}
    files = [file for file, name in names.items() if not name.startswith(".")]
    if len(files) != 1:
        raise DataError(f"{path} is a zip archive of {len(files)} files. Unpack the one to read.")
    if hidden := [x for x, name in names.items() if x not in files and not is_litter(name)]:
        warnings.warn(f"Left out {', '.join(hidden)}, hidden in {path}.", stacklevel=1)
    return files[0]
