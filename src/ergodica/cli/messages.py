"""What a command says: results on standard output, and all else on standard error."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from ergodica.errors import ErgodicaError, FileError

REFUSED = 2
VERDICT_FAILED = 3
INTERRUPTED = 130


@contextmanager
def plain_messages() -> Iterator[None]:
    """Warnings and refusals go to standard error, with no file names or traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
        warnings.filterwarnings(
            "ignore", "Error .* persistent compilation cache"
        )  # it only costs time
        try:
            yield
        except ErgodicaError as error:
            tell(f"Error: {error}")
            raise typer.Exit(REFUSED) from error
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # as DuckDB reports Ctrl-C
                raise typer.Exit(INTERRUPTED) from error
            raise


def show(results: str) -> None:
    """Print results. A reader that leaves early, as `head` does, is no error."""
    try:
        print(results, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # for the flush at exit
        if not isinstance(error, BrokenPipeError):
            raise FileError(f"Could not print the results: {error.strerror}.") from error


def tell(message: str) -> None:
    print(message, file=sys.stderr)
