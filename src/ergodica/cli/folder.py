"""The folder named by `--out`: checked before the work begins, and filled after it."""

import os
import stat
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from ergodica.cli import interrupts
from ergodica.errors import FileError


@dataclass(frozen=True)
class Folder:
    path: Path
    overwrite: bool = False

    def check(self, names: Iterable[str]) -> None:
        """Raise if these files exist and may not be replaced, or could not be written."""
        try:
            for file in (self.path / name for name in names):
                try:
                    mode = file.stat().st_mode  # from Python 3.14, `exists` hides every error
                except FileNotFoundError:
                    continue
                if stat.S_ISDIR(mode):
                    raise FileError(f"{file} is a folder. Move it, or choose another --out.")
                if not self.overwrite:
                    raise FileError(f"{file} exists. Choose another --out, or add --overwrite.")
            places = (self.path, *self.path.absolute().parents)
            TemporaryFile(dir=next(filter(os.path.lexists, places))).close()
        except FileError:
            raise
        except OSError as error:
            raise FileError(
                f"Cannot write in {self.path}: {error.strerror}. Choose another --out."
            ) from error

    def write(self, writers: Mapping[str, Callable[[Path], object]]) -> None:
        """Have each writer fill the file of its name, in order.

        Earlier results are replaced only once all the new files are on the disk. Where there are
        none, each file is kept as soon as it is whole.
        """
        self.check(writers)
        replacing = any((self.path / name).exists() for name in writers)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=".partial-", dir=self.path) as scratch:
                interrupts.scratch_folders.append(scratch)
                for batch in [list(writers)] if replacing else [[name] for name in writers]:
                    for name in batch:
                        writers[name](Path(scratch, name))
                        with Path(scratch, name).open("rb+") as file:
                            os.fsync(file.fileno())
                    with interrupts.handled_by(interrupts.postpone):
                        for name in batch:
                            Path(scratch, name).replace(self.path / name)
        except OSError as error:
            reason = getattr(error.__cause__ or error, "strerror", None) or error
            raise FileError(
                f"Could not write everything in {self.path}: {reason}. Any earlier files there are "
                "unharmed. Free some space, or choose another --out."
            ) from error
