"""Reading the table to fit on a second core, while the first imports JAX."""

import multiprocessing
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ergodica.cli.process import importing
from ergodica.errors import ErgodicaError

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".zip")
FEWEST_BYTES, MOST_BYTES = 2**20, 2**28  # less is read at once, and more is not worth a copy


@contextmanager
def reading_ahead(file: Path, *options: Any) -> Iterator[Callable[[], Any]]:
    """A function that gives `table_to_fit(file, *options)`, which may be under way already.

    A thread would gain nothing, since importing and reading both need Python's lock.
    """
    read = partial(_read, file, *options)
    if not _is_worth_a_process(file):
        yield read
        return
    ours, theirs = multiprocessing.Pipe(duplex=False)
    reader = multiprocessing.Process(target=_send, args=(read, ours, theirs))
    reader.start()
    theirs.close()
    try:
        yield partial(_receive, read, ours)
    finally:
        reader.kill()
        reader.join()
        ours.close()


def _is_worth_a_process(file: Path) -> bool:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if cores == 1 or "jax" in sys.modules or file.suffix.lower() not in TEXT_SUFFIXES:
        return False
    with suppress(OSError):
        return FEWEST_BYTES <= file.stat().st_size <= MOST_BYTES
    return False


def _read(file: Path, *options: Any) -> Any:
    with importing():
        from ergodica.models.regression.tables import table_to_fit

    return table_to_fit(file, *options)


def _send(read: Callable[[], Any], receiver: Connection, sender: Connection) -> None:
    """The table or its refusal, and the warnings. If the command has gone, sending fails."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    receiver.close()
    with suppress(Exception), warnings.catch_warnings(record=True) as caught:
        try:
            result = read()
        except ErgodicaError as refusal:
            result = refusal
        sender.send((result, [warning.message for warning in caught]))


def _receive(read: Callable[[], Any], receiver: Connection) -> Any:
    try:
        result, messages = receiver.recv()
    except (EOFError, OSError):  # Whatever ended the reader will show itself here.
        return read()
    for message in messages:
        warnings.warn(message, stacklevel=1)
    if isinstance(result, ErgodicaError):
        raise result
    return result
