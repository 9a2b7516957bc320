"""The steps that every fitting command takes around its work."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import typer

from ergodica.cli.folder import Folder
from ergodica.cli.messages import VERDICT_FAILED, show, tell

Writers = Sequence[Callable[[Path], object]]


class Delivery:
    """Made before the work, so that a bad `--out` is refused first. `names` are its files."""

    def __init__(self, out: Path | None, overwrite: bool, names: Sequence[str]) -> None:
        self._started, self._names = time.perf_counter(), names
        self._folder = out and Folder(out, overwrite)
        if self._folder:
            self._folder.check(names)

    def finish(
        self,
        ok: bool,
        writers: Writers,
        describe: Callable[[float], str],
        further: Callable[[], object] | None = None,
    ) -> None:
        """Write the files, do any `further` work, and print the results, whatever failed there.

        Args:
            ok: whether the verdict passed.
            describe: from the seconds taken to the results.
        """
        try:
            if self._folder:
                self._folder.write(dict(zip(self._names, writers, strict=True)))
            if further:
                further()
        finally:
            show(describe(time.perf_counter() - self._started))
        if self._folder:
            tell(f"Wrote {', '.join(self._names)} in {self._folder.path}.")
        if not ok:
            raise typer.Exit(VERDICT_FAILED)
