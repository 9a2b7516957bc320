"""The commands and their options. What is slow to import waits until a command runs."""

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from ergodica.errors import ErgodicaError

REFUSED = 2
VERDICT_FAILED = 3

app = typer.Typer(
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    """Run the command line."""
    # A label that the terminal cannot show must not cost the user a finished fit.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    app(prog_name="ergodica")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ergodica {version('ergodica')}")
        raise typer.Exit


@app.callback()
def ergodica(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Bayesian inference on tall tables."""


@app.command()
def fit(
    file: Annotated[Path, Argument(help="A table: .csv, .csv.gz or .parquet.")],
    formula: Annotated[str, Argument(help='As in "y ~ x + log(z) + C(month)".')],
    family: Annotated[
        str, Option(metavar="F", help="gaussian, student, bernoulli, poisson or negbinomial.")
    ] = "gaussian",
    prior_scale: Annotated[
        float | None,
        Option(metavar="S", help="Put N(0, S) on every coefficient, in place of scaled priors."),
    ] = None,
    na: Annotated[
        list[str] | None, Option(metavar="VALUE", help="Read VALUE as missing. May be repeated.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="The random seed.")] = 0,
    json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
) -> None:
    """Fit a regression to a table, and say whether to trust it.

    Exit status: 0 done, 2 refused input, 3 done but the verdict failed.
    """
    started = time.perf_counter()
    from ergodica.cli import output
    from ergodica.models.regression.fit import regression

    with _plain_messages():
        table = _read_for(formula, file, na or [])
        result = regression(formula, table, family, prior_scale, seed=seed)
    print(output.as_json(result) if json else output.as_text(result, time.perf_counter() - started))
    if not result.verdict.ok:
        raise typer.Exit(VERDICT_FAILED)


def _read_for(formula: str, file: Path, na: list[str]) -> Any:
    """Only the columns that the formula uses."""
    from ergodica.files.table import read_table
    from ergodica.models.regression.formula import Formula

    parsed = Formula.parse(formula)
    return read_table(file, parsed.columns, rest=parsed.takes_rest, na=na)


@contextmanager
def _plain_messages() -> Iterator[None]:
    """Warnings and refusals go to standard error, with no file names or traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _tell(f"Warning: {message}")
        try:
            yield
        except ErgodicaError as error:
            _tell(f"Error: {error}")
            raise typer.Exit(REFUSED) from error


def _tell(message: str) -> None:
    print(message, file=sys.stderr)
