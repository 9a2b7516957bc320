"""Showing a run's phase, its time so far and the time left, on standard error."""

import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeAlias

Report: TypeAlias = Callable[[str, float | None], None]
"""Takes the name of the phase, and the share of it that is finished, if that is known."""

LINE_SECONDS = 30
ERASE_LINE = "\r\x1b[2K"

_current: ContextVar["Progress | None"] = ContextVar("progress", default=None)


def no_report(phase: str, share: float | None) -> None:
    """The `Report` that shows nothing."""


def announce(note: str) -> None:
    """Log a change of plan, and show it under the bar or before the next line."""
    logging.getLogger("ergodica").info("%s", note)
    if state := _current.get():
        state.notes.append(note)


@contextmanager
def reporting(progress: bool | None) -> Iterator[Report]:
    """Show a bar on a terminal or in a notebook, and elsewhere a line every `LINE_SECONDS`.

    With True there is also a line as each phase begins, and with False nothing is shown. A nested
    call reports to the outer one's display.
    """
    outer = _current.get()
    if progress is False:
        if outer:  # as in a regression, on all but the first of a cluster's processes
            outer.hidden = True
        yield no_report
    elif outer:
        yield outer.report
    else:
        is_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        has_bar = is_terminal or "ipykernel" in sys.modules
        state = Progress(logs_phases=bool(progress) and not has_bar)
        token = _current.set(state)
        try:
            with (_bar if has_bar else _lines)(state):
                yield state.report
        finally:
            _current.reset(token)


class Progress:
    """The latest report. A thread shows it, so the clock runs while the work reports nothing."""

    def __init__(self, logs_phases: bool = False) -> None:
        self.phase, self.hidden, self._logs_phases = "starting", False, logs_phases
        self.share: float | None = None
        self.notes: list[str] = []
        self._began = self._due = time.monotonic()
        self._origin = self._began, 0.0

    def report(self, phase: str, share: float | None) -> None:
        """Set the phase and its share done. Its end is predicted from 1 s or more of its pace."""
        now, is_new = time.monotonic(), phase != self.phase
        if is_new or share is None or self.share is None or share < self.share:
            self._origin, self._due = (now, share or 0.0), now
        elif (seconds := now - self._origin[0]) >= 1 and (done := share - self._origin[1]) > 0:
            self._due = now + seconds * (1 - share) / done
        self.phase, self.share = phase, share
        if is_new and self._logs_phases:
            self.log()

    def log(self) -> None:
        notes, self.notes = self.notes, []
        if not self.hidden:
            lines = "".join(f"ergodica: {line}\n" for line in (*notes, self))
            print(lines, end="", file=sys.stderr, flush=True)

    def __str__(self) -> str:
        now, share = time.monotonic(), self.share
        done = "" if share is None else f", {share:.0%}"
        left = f", about {_duration(math.ceil(self._due - now))} left" if self._due > now else ""
        return f"{self.phase}{done} ({_duration(int(now - self._began))}{left})"


def _duration(seconds: int) -> str:
    return f"{seconds} s" if seconds < 600 else str(timedelta(seconds=seconds))


@contextmanager
def _lines(state: Progress) -> Iterator[None]:
    def log_until_finished() -> None:
        while not finished.wait(LINE_SECONDS):
            state.log()

    finished = threading.Event()
    threading.Thread(target=log_until_finished, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


@contextmanager
def _bar(state: Progress) -> Iterator[None]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Column, Table
    from rich.text import Text

    def line() -> Group:
        row, share = Table.grid(Column(), Column(no_wrap=True), padding=(0, 1)), state.share
        if state.hidden:
            return Group(row)
        row.add_row(ProgressBar(None if share is None else 1, share or 0, 20), str(state))
        return Group(
            row, *(Text(note, no_wrap=False, overflow="fold") for note in state.notes[-1:])
        )

    def make_way(record: Any) -> bool:
        """Erase the bar before a log record, whose handler may write past Rich's redirection."""
        console.file.write(ERASE_LINE * console.is_terminal)
        return True

    console = Console(stderr=True, soft_wrap=True, markup=False, highlight=False, emoji=False)
    logger, shares_screen = logging.getLogger("ergodica"), sys.stdout.isatty()
    with Live(console=console, get_renderable=line, transient=True, redirect_stdout=shares_screen):
        console.show_cursor()  # or a killed process would leave it hidden
        console.print(end="")  # draws the first frame
        logger.addFilter(make_way)
        try:
            yield
        finally:
            logger.removeFilter(make_way)
