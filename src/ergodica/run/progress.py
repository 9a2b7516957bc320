"""Showing how far a run has got, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Report: TypeAlias = Callable[[str, float | None], None]
"""Takes what is being done, and the share of it that is finished, if that is known."""

LINE_SECONDS = 30


@contextmanager
def reporting(progress: bool | None) -> Iterator[Report]:
    """A bar where one can be drawn. Elsewhere, plain lines: by default only in a long run."""
    if progress is False:
        yield lambda task, share: None
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        with _bar() as report:
            yield report
    else:
        yield _lines(at_each_task=bool(progress))


@contextmanager
def _bar() -> Iterator[Report]:
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns()[:3], progress.TimeElapsedColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        row = bar.add_task("", total=None)
        # Never quite finished: that would stop the clock between tasks.
        yield lambda task, share: bar.update(
            row, description=task, completed=share or 0, total=1.001
        )


def _lines(at_each_task: bool) -> Report:
    began = last_line = time.monotonic()
    last_task = ""

    def report(task: str, share: float | None) -> None:
        nonlocal last_line, last_task
        now = time.monotonic()
        if now - last_line >= LINE_SECONDS or (at_each_task and task != last_task):
            done = "" if share is None else f", {share:.0%}"
            print(f"ergodica: {task}{done} ({now - began:.0f} s)", file=sys.stderr, flush=True)
            last_line, last_task = now, task

    return report
