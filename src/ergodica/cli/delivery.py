"""What `fit` and `topics` share: a check of `--out`, progress, then the files and the results."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import typer

from ergodica.cli.folder import Folder
from ergodica.cli.messages import VERDICT_FAILED, show, tell
from ergodica.run.progress import reporting

Writers = Sequence[Callable[[Path], object]]


class Delivery(ExitStack):
    """A context around a command's work, which shows progress and then delivers the results.

    It is made before the work, so that a bad `--out` is refused first. `names` are the files to
    write there.
    """

    def __init__(self, out: Path | None, overwrite: bool, names: Sequence[str]) -> None:
        super().__init__()
        self._started, self._names = time.perf_counter(), names
        self._folder = out and Folder(out, overwrite)
        if self._folder:
            self._folder.check(names)
        self.report = self.enter_context(reporting(None))

    def finish(
        self,
        ok: bool,
        writers: Writers,
        describe: Callable[[float], str],
        cross_validate: Callable[[], object] | None = None,
    ) -> None:
        """Write the files and cross-validate, then print the results even if those steps failed.

        Args:
            ok: whether the verdict passed.
            describe: returns the text of the results, given the seconds taken.
        """
        try:
            if self._folder:
                self.report("writing", None)
                self._folder.write(dict(zip(self._names, writers, strict=True)))
            if cross_validate:
                self.report("cross-validating", None)
                cross_validate()
        finally:
            self.report("summarising", None)
            results = describe(time.perf_counter() - self._started)
            self.close()  # takes the bar off the screen
            show(results)
        if self._folder:
            tell(f"Wrote {', '.join(self._names)} in {self._folder.path}.")
        if not ok:
            raise typer.Exit(VERDICT_FAILED)
