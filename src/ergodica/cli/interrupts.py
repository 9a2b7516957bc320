"""Ctrl-C ends the command at once, with status 130.

A `KeyboardInterrupt` would not do: it waits for XLA to finish compiling, and imports, DuckDB, HDF5
and finalisers swallow it or turn it into other errors. Only the sampler is sent one.
"""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from ergodica.run.progress import ERASE_LINE

INTERRUPTED = 130
PATIENCE = 0.5  # seconds

_clean_ups: list[Callable[[], None]] = []
raised = threading.Event()
"""Set once the sampler has been sent a `KeyboardInterrupt`."""


def listen() -> None:
    """Handle Ctrl-C from now on.

    Python runs a handler only between calls into C, so a thread watches for the signal too.
    """

    def watch() -> None:
        receiver.recv(1)
        if raised.wait(PATIENCE):
            receiver.recv(1)
        time.sleep(PATIENCE)
        stop()

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a shell may have it ignored
        signal.signal(signal.SIGINT, stop)
        receiver, sender = socket.socketpair()
        sender.setblocking(False)
        signal.set_wakeup_fd(sender.detach())
        threading.Thread(target=watch, daemon=True).start()
        usual = sys.unraisablehook
        sys.unraisablehook = lambda lost: stop() if raised.is_set() else usual(lost)


def stop(*_: object) -> NoReturn:
    """Run the clean-ups, and exit at once."""
    for clean_up in _clean_ups:
        clean_up()
    _replace_bar("")
    os._exit(INTERRUPTED)


def interrupt_sampler(*_: object) -> NoReturn:
    """The handler under which a run ends early, with its draws so far."""
    raised.set()
    signal.signal(signal.SIGINT, stop)
    _replace_bar("Stopping, with any draws so far. Press Ctrl-C again to quit at once.\n")
    raise KeyboardInterrupt


def _replace_bar(text: str) -> None:
    """Write in place of the progress bar. It bypasses `sys.stderr`, which may be in mid-write."""
    with suppress(OSError):
        os.write(2, (ERASE_LINE * os.isatty(2) + text).encode())


def postpone(*_: object) -> None:
    """The handler for brief work that must not be cut in two. The watching thread stops later."""


@contextmanager
def ending_with(clean_up: Callable[[], None]) -> Iterator[None]:
    """Call `clean_up` after the block, even on Ctrl-C, which runs no `finally`."""
    _clean_ups.append(clean_up)
    try:
        yield
    finally:
        clean_up()
        _clean_ups.remove(clean_up)


@contextmanager
def handled_by(handler: Callable[..., Any]) -> Iterator[None]:
    """Use this handler in place of `stop`, if the command is listening."""
    if is_listening := signal.getsignal(signal.SIGINT) is stop:
        signal.signal(signal.SIGINT, handler)
    try:
        yield
    except BaseException:
        if raised.is_set():
            stop()
        raise
    finally:
        if is_listening:
            signal.signal(signal.SIGINT, stop)
