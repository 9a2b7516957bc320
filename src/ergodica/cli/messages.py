"""What a command says: results on standard output, and all else on standard error."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from ergodica.errors import ErgodicaError, FileError

REFUSED = 2
VERDICT_FAILED = 3


@contextmanager
def plain_messages() -> Iterator[None]:
    """Warnings and refusals go to standard error, with no file names or traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
        warnings.filterwarnings("ignore", "Error .* persistent compilation cache")  # harmless
        try:
            yield
        except ErgodicaError as error:
            tell(f"Error: {error}")
            raise typer.Exit(REFUSED) from error


def show(results: str, end: str = "\n") -> bool:
    """Print results. Returns False if the reader has closed the pipe, as `head` does."""
    try:
        print(results, end=end, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        if not isinstance(error, BrokenPipeError):
            raise FileError(f"Could not print the results: {error.strerror}.") from error
        return False
    return True


def with_verdict(lines: list[str], fit: Any, seconds: float, source: str) -> str:
    """A command's text: these lines, then the verdict and the cost in passes over `source`."""
    from ergodica.run.packing import printable

    verdict, passes = fit.verdict, fit.cost.full_gradients
    details = [*verdict.reasons, *(f"Note: {note}" for note in verdict.notes)]
    judged = [f"Verdict: {'ok' if verdict.ok else 'FAILED'}", *(f"  {line}" for line in details)]
    cost = f"Time: {seconds:.1f} s, with {passes:,.0f} passes over the {source}"
    return "\n".join(map(printable, [*lines, "", *judged, cost]))


def tell(message: str) -> None:
    print(message, file=sys.stderr)
