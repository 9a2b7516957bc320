"""The folder named by `--out`: checked before the work begins, and filled after it."""

import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from ergodica.cli import interrupts
from ergodica.errors import FileError
from ergodica.run.files import SCRATCH_NAME, advice_for, flush_to_disk

LOCK_NAME = ".ergodica.lock"
LOCK_SECONDS = 600  # to wait for another command that is writing


@dataclass(frozen=True)
class Folder:
    path: Path
    overwrite: bool = False

    def check(self, names: Iterable[str]) -> None:
        """Raise if these files exist and may not be replaced, or could not be written."""
        try:
            for name in names:
                self._check_replaceable(self.path / name)
            places = (self.path, *self.path.absolute().parents)
            TemporaryFile(dir=next(filter(os.path.lexists, places))).close()
        except FileError:
            raise
        except OSError as error:
            raise FileError(
                f"Cannot write in {self.path}: {error.strerror}. Choose another --out."
            ) from error

    def write(self, writers: Mapping[str, Callable[[Path], object]]) -> None:
        """Have each writer fill the file of its name, in order, one command at a time.

        Earlier results are replaced only once all the new files are on the disk. Where there are
        none, each file is kept as soon as it is whole.
        """
        with ExitStack() as stack:
            with _explained(f"in {self.path}"):
                self.path.mkdir(parents=True, exist_ok=True)
                scratch = stack.enter_context(self._locked())
            self.check(writers)  # another command may have written meanwhile
            replacing = any((self.path / name).exists() for name in writers)
            for batch in [list(writers)] if replacing else [[name] for name in writers]:
                for name in batch:
                    with _explained(self.path / name):
                        writers[name](scratch / name)
                        flush_to_disk(scratch / name)
                self._move_in(scratch, batch)

    def _check_replaceable(self, file: Path) -> None:
        try:
            mode = file.stat().st_mode  # from Python 3.14, `exists` hides every error
        except FileNotFoundError:
            return
        if stat.S_ISDIR(mode):
            raise FileError(f"{file} is a folder. Move it, or choose another --out.")
        if not self.overwrite:
            raise FileError(f"{file} exists. Choose another --out, or add --overwrite.")
        with _explained(file):
            file.rename(file)  # changes nothing, but fails on Windows if a program has it open

    @contextmanager
    def _locked(self) -> Iterator[Path]:
        """An empty scratch folder, once no other command is writing. A kill frees the lock."""
        from filelock import FileLock

        def remove_scratch() -> None:
            for folder in self.path.glob(SCRATCH_NAME.format("*")):  # a killed command's too
                shutil.rmtree(folder, ignore_errors=True)

        def clean_up() -> None:
            remove_scratch()
            with suppress(OSError):
                (self.path / LOCK_NAME).unlink()

        scratch = self.path / SCRATCH_NAME.format(os.urandom(8).hex())
        with FileLock(self.path / LOCK_NAME, LOCK_SECONDS), interrupts.ending_with(clean_up):
            remove_scratch()
            scratch.mkdir()
            yield scratch

    def _move_in(self, scratch: Path, names: list[str]) -> None:
        """Move all these files into the folder or, should one be locked, none.

        The largest goes last, since only those before it need a copy to put back.
        """
        *firsts, last = sorted(names, key=lambda name: (scratch / name).stat().st_size)
        copies = {name: scratch / f"{name}.old" for name in firsts if (self.path / name).exists()}
        for name, copy in copies.items():
            with _explained(self.path / name):
                shutil.copy2(self.path / name, copy, follow_symlinks=False)
        with interrupts.handled_by(interrupts.postpone), ExitStack() as undo:
            for name in (*firsts, last):
                with _explained(self.path / name):
                    (scratch / name).replace(self.path / name)
                undo.callback(_put_back, copies.get(name), self.path / name)
            undo.pop_all()


def _put_back(copy: Path | None, file: Path) -> None:
    """Make `file` what it was: its `copy`, or absent."""
    try:
        copy.replace(file) if copy else file.unlink()
    except OSError as error:
        raise FileError(
            f"Could not replace every file in {file.parent}, nor put back {file.name}: "
            f"{error.strerror}. The folder holds old and new files. Run the command again."
        ) from error


@contextmanager
def _explained(place: Path | str) -> Iterator[None]:
    """Turn a failed write into a refusal that names `place`, and not the scratch file."""
    try:
        yield
    except OSError as error:
        cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
        raise FileError(
            f"Could not write {place}: {cause.strerror or cause}. Any earlier files in the folder "
            f"are unharmed. {advice_for(cause, '--out')}"
        ) from error
